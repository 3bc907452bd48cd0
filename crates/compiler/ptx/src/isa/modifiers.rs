//! What an instruction's modifiers say: its types, state spaces, ordering and shape.

use std::fmt;

use crate::Scalar;

/// The type of an operand, or of a matrix's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub name: &'static str,
    pub bits: u32,
    pub class: TypeClass,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeClass {
    Predicate,
    Bits,
    Integer,
    /// A floating-point type that a register can be declared with.
    Float,
    /// Any other format, whose values live in untyped registers.
    Packed,
}

/// The formats that only instructions name, with their bits.
const PACKED_TYPES: [(&str, u32); 21] = [
    ("b1", 1),
    ("u2", 2),
    ("s2", 2),
    ("u4", 4),
    ("s4", 4),
    ("e2m1", 4),
    ("e2m3", 8),
    ("e3m2", 8),
    ("ue8m0", 8),
    ("ue4m3", 8),
    ("e2m1x2", 8),
    ("e2m3x2", 16),
    ("e3m2x2", 16),
    ("ue8m0x2", 16),
    ("e2m1x4", 16),
    ("e2m3x4", 32),
    ("e3m2x4", 32),
    ("e4m3x4", 32),
    ("e5m2x4", 32),
    ("f32x2", 64),
    ("b1024", 1024),
];

impl Type {
    pub fn named(name: &str) -> Option<Self> {
        Scalar::from_name(name).map(Self::from).or_else(|| {
            let (name, bits) = PACKED_TYPES.into_iter().find(|(own, _)| *own == name)?;
            Some(Self { name, bits, class: TypeClass::Packed })
        })
    }

    pub fn bytes(self) -> u32 {
        self.bits.div_ceil(8)
    }

    /// The same kind of number in another width, or else untyped bits.
    pub(super) fn resized(self, bits: u32, keeps_class: bool) -> Self {
        let letter = if keeps_class { &self.name[..1] } else { "b" };
        Self::named(&format!("{letter}{bits}")).unwrap_or(self)
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Self {
        use Scalar::*;
        let class = match scalar {
            Pred => TypeClass::Predicate,
            B8 | B16 | B32 | B64 | B128 => TypeClass::Bits,
            U8 | U16 | U32 | U64 | S8 | S16 | S32 | S64 => TypeClass::Integer,
            F16 | F16x2 | F32 | F64 => TypeClass::Float,
            U16x2 | S16x2 | E4m3 | E5m2 | E4m3x2 | E5m2x2 | Bf16 | Bf16x2 | Tf32 => TypeClass::Packed,
        };
        Self { name: scalar.name(), bits: scalar.bits(), class }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, ".{}", self.name)
    }
}

/// The state space of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Generic,
    Global,
    Shared,
    /// The shared memory of any block in the cluster.
    Cluster,
    Local,
    Const,
    Param,
}

impl Space {
    pub fn named(modifier: &str) -> Option<Self> {
        Some(match modifier {
            "global" => Self::Global,
            "shared" | "shared::cta" => Self::Shared,
            "shared::cluster" => Self::Cluster,
            "local" => Self::Local,
            "const" => Self::Const,
            "param" | "param::entry" | "param::func" => Self::Param,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryOrder {
    Weak,
    Volatile,
    Relaxed,
    Acquire,
    Release,
    AcquireRelease,
    SequentiallyConsistent,
}

impl MemoryOrder {
    pub fn named(modifier: &str) -> Option<Self> {
        Some(match modifier {
            "weak" => Self::Weak,
            "volatile" => Self::Volatile,
            "relaxed" => Self::Relaxed,
            "acquire" => Self::Acquire,
            "release" => Self::Release,
            "acq_rel" => Self::AcquireRelease,
            "sc" => Self::SequentiallyConsistent,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryScope {
    Block,
    Cluster,
    Device,
    System,
}

impl MemoryScope {
    pub fn named(modifier: &str) -> Option<Self> {
        Some(match modifier {
            "cta" => Self::Block,
            "cluster" => Self::Cluster,
            "gpu" => Self::Device,
            "sys" => Self::System,
            _ => return None,
        })
    }
}

/// The path by which an access reaches memory. Accesses by different ones are ordered only by a proxy fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proxy {
    Generic,
    Async,
    /// The read-only path of textures and of `ld.global.nc`.
    Texture,
    Surface,
}

#[derive(Clone, Debug)]
pub struct Modifiers {
    /// Those after the instruction's name.
    pub all: Vec<&'static str>,
    pub types: Vec<Type>,
    pub spaces: Vec<Space>,
    /// The `n` of `.v<n>`, or 1.
    pub lanes: u32,
    pub order: Option<MemoryOrder>,
    pub scope: Option<MemoryScope>,
    /// M, N and K of a matrix product.
    pub shape: Option<[u32; 3]>,
}

impl Modifiers {
    pub(super) fn new(all: Vec<&'static str>) -> Self {
        let names = || all.iter().copied();
        Self {
            types: names().filter_map(Type::named).collect(),
            spaces: names().filter_map(Space::named).collect(),
            lanes: names().find_map(|name| name.strip_prefix('v')?.parse().ok()).unwrap_or(1),
            order: names().find_map(MemoryOrder::named),
            scope: names().find_map(MemoryScope::named),
            shape: names().find_map(shape),
            all,
        }
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.all.contains(&modifier)
    }

    /// The `n` of `.x<n>`, or 1.
    pub fn repeats(&self) -> u32 {
        self.all.iter().find_map(|name| name.strip_prefix('x')?.parse().ok()).unwrap_or(1)
    }

    /// The dimensions of a tensor or an image, which a cube map has three of, and whether it has layers.
    pub(super) fn geometry(&self) -> (u32, bool) {
        let read = |name: &&str| {
            let plain = name.strip_prefix('a').unwrap_or(name);
            let rank =
                if plain == "cube" { 3 } else { plain.trim_end_matches("ms").strip_suffix('d')?.parse().ok()? };
            Some((rank, plain.len() < name.len() || plain.ends_with("ms")))
        };
        self.all.iter().find_map(read).unwrap_or((1, false))
    }
}

/// Reads `m<M>n<N>k<K>`.
pub fn shape(modifier: &str) -> Option<[u32; 3]> {
    let (m, rest) = modifier.strip_prefix('m')?.split_once('n')?;
    let (n, k) = rest.split_once('k')?;
    Some([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?])
}
