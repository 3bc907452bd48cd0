//! The memory that an instruction reads or writes, as far as twins can follow it.

use softwarp_api_check::Mode;
use softwarp_ptx::ast::{Instruction, Operand};
use softwarp_ptx::isa::{self, Decoded, Effect, Extent, MemoryOrder, MemoryScope, Proxy, Synchronization};

/// Bulk copies and the rows of matrices are aligned to this many bytes.
pub const CHUNK_BYTES: u32 = 16;

/// The tiles of tensor copies, and so the operands that they fill for `wgmma`, are aligned to this many.
const TILE_BYTES: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
    Const,
}

impl Space {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Generic => "generic",
            Self::Global => "global",
            Self::Shared => "shared",
            Self::Local => "local",
            Self::Const => "const",
        }
    }

    /// `None` for parameters.
    fn of(space: isa::Space) -> Option<Self> {
        match space {
            isa::Space::Generic => Some(Self::Generic),
            isa::Space::Global => Some(Self::Global),
            isa::Space::Shared | isa::Space::Cluster => Some(Self::Shared),
            isa::Space::Local => Some(Self::Local),
            isa::Space::Const => Some(Self::Const),
            isa::Space::Param => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Load,
    Store,
    Atomic,
    /// The two ends of a copy. The operands of `wgmma` are read asynchronously too.
    CopyFrom,
    CopyTo,
}

/// Which bytes an access reaches from its address. A `usize` is the index of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessShape {
    /// As many as its size.
    Plain,
    /// The source of a `cp.async`, with an operand that asks for fewer or, as a predicate, for none.
    Partial(usize),
    /// Each of the first `lanes` lanes gives one row of a tile.
    Row { lanes: u32 },
    /// A warp's matrix. The stride counts elements.
    Matrix { rows: u32, row_bytes: u32, element_bits: u32, stride: Option<usize> },
    /// One end of a bulk copy, with the operand that has its length.
    Bulk(usize),
    /// The end of a tensor copy that is in shared memory, with the operand that has its map.
    Tile(usize),
    /// An operand of `wgmma`, with a descriptor for its address.
    Described { rows: u32, transposed: bool },
}

#[derive(Clone, Copy, Debug)]
pub struct ThreadAccess<'a> {
    /// The [number](crate::body::Op::number) of its instruction.
    pub instruction: u32,
    pub space: Space,
    /// Whether it may lie in another block of the cluster.
    pub is_remote: bool,
    pub action: Action,
    pub shape: AccessShape,
    /// A register or a variable.
    pub base: &'a str,
    pub offset: i64,
    /// All its bytes, or those of the pieces that a larger shape is made of.
    pub size: u32,
    pub element: u32,
    pub is_volatile: bool,
    /// Whether it is an atomic operation, or a load or store with an order and a scope.
    pub is_atomic: bool,
    pub has_block_scope: bool,
    /// Whether it takes the read-only path.
    pub is_read_only: bool,
    /// Whether it is the source of a copy that completes on an mbarrier.
    pub goes_to_mbarrier: bool,
}

impl<'a> ThreadAccess<'a> {
    /// `None` for an effect that twins cannot follow.
    fn new(instruction: &Instruction<'a>, decoded: &Decoded, effect: isa::Access) -> Option<Self> {
        let (shape, element, size) = shape_of(instruction, decoded, effect)?;
        let operand = &instruction.operands[effect.operand];
        let is_described = matches!(shape, AccessShape::Described { .. });
        let (base, offset) = if is_described { (operand.as_name()?, 0) } else { address(operand)? };
        let action = match (effect.effect, decoded.form.is_asynchronous) {
            (Effect::Read, false) => Action::Load,
            (Effect::Read, true) => Action::CopyFrom,
            (_, true) => Action::CopyTo,
            (Effect::Write, false) => Action::Store,
            _ => Action::Atomic,
        };
        let order = decoded.modifiers.order;
        Some(Self {
            instruction: instruction.span.start,
            space: Space::of(effect.space)?,
            is_remote: effect.space == isa::Space::Cluster,
            action,
            shape,
            base,
            offset,
            size,
            element,
            is_volatile: order == Some(MemoryOrder::Volatile) || decoded.modifiers.has("cv"),
            is_atomic: action == Action::Atomic
                || !matches!(order, None | Some(MemoryOrder::Weak | MemoryOrder::Volatile)),
            has_block_scope: decoded.modifiers.scope == Some(MemoryScope::Block),
            goes_to_mbarrier: action == Action::CopyFrom && decoded.accesses().any(|it| it.effect == Effect::Mbarrier),
            is_read_only: effect.proxy == Proxy::Texture,
        })
    }

    /// Tells it from the other accesses of its kernel, but for the two operands of a `wgmma`.
    pub fn key(&self) -> (u32, bool) {
        (self.instruction, self.writes())
    }

    pub fn writes(&self) -> bool {
        matches!(self.action, Action::Store | Action::Atomic | Action::CopyTo)
    }

    /// Only such an access can carry order from one thread to another.
    pub fn is_strong(&self) -> bool {
        self.is_atomic || self.is_volatile
    }

    pub fn is_asynchronous(&self) -> bool {
        matches!(self.action, Action::CopyFrom | Action::CopyTo)
    }

    /// Whether a bulk copy or a `wgmma` makes it.
    pub fn is_in_async_proxy(&self) -> bool {
        matches!(self.shape, AccessShape::Bulk(_) | AccessShape::Tile(_) | AccessShape::Described { .. })
    }

    /// Whether one thread makes it, to no more bytes than its size.
    pub fn is_small(&self) -> bool {
        matches!(self.shape, AccessShape::Plain | AccessShape::Partial(_) | AccessShape::Row { .. })
    }

    /// How it counts towards races between streams, where `volatile` is as good as atomic.
    pub fn mode(&self) -> Mode {
        Mode::new(self.writes(), self.is_strong())
    }

    /// Its rows, the bytes of each and their pitch, as the routines take them after `Op::emit_extent`.
    pub fn rows_arguments(&self) -> String {
        match self.shape {
            AccessShape::Matrix { rows, row_bytes, .. } => format!("{rows}, {row_bytes}, %sw_pitch"),
            AccessShape::Bulk(_) | AccessShape::Tile(_) => "1, %sw_extent, 0".to_owned(),
            _ => format!("1, {}, 0", self.size),
        }
    }

    pub fn alignment(&self) -> u32 {
        if matches!(self.shape, AccessShape::Matrix { .. }) { self.element } else { self.size }
    }
}

/// The shape of an effect, with its element and its size.
fn shape_of(instruction: &Instruction, decoded: &Decoded, effect: isa::Access) -> Option<(AccessShape, u32, u32)> {
    let form = decoded.form;
    let operands = &instruction.operands;
    let is_plain = !form.is_asynchronous && form.synchronization == Synchronization::None;
    Some(match effect.extent {
        Extent::Elements { bytes, lanes } if is_plain || effect.effect == Effect::Mbarrier => {
            (AccessShape::Plain, bytes, bytes * lanes)
        }
        Extent::Elements { .. } => return None,
        Extent::Rows { bytes, lanes } => (AccessShape::Row { lanes }, bytes, bytes),
        Extent::Operand(index) => {
            let size = operands[index].as_int().filter(|size| [4, 8, 16].contains(size))? as u32;
            let end = operands.len() - usize::from(decoded.modifiers.has("L2::cache_hint"));
            let is_partial = effect.effect == Effect::Read && index + 1 < end && operands[index + 1] != operands[index];
            (if is_partial { AccessShape::Partial(index + 1) } else { AccessShape::Plain }, size, size)
        }
        Extent::Irregular if form.is_bulk => {
            match operands.iter().position(|operand| matches!(operand, Operand::Address(parts) if parts.len() > 1)) {
                Some(map) => (AccessShape::Tile(map), TILE_BYTES, TILE_BYTES),
                None => (AccessShape::Bulk(2), CHUNK_BYTES, CHUNK_BYTES),
            }
        }
        Extent::Irregular if form.is_asynchronous => {
            let [m, n, _] = decoded.modifiers.shape.filter(|_| !decoded.modifiers.has("sp"))?;
            // Only operands of 16-bit elements can be transposed. Their flags come last.
            let (rows, flag) = if effect.operand == 1 { (m, operands.len() - 2) } else { (n, operands.len() - 1) };
            let transposed = decoded.element_type()?.bits == 16 && operands[flag].as_int()? != 0;
            (AccessShape::Described { rows, transposed }, TILE_BYTES, TILE_BYTES)
        }
        Extent::Irregular => {
            let [m, n, k] = decoded.modifiers.shape?;
            let has = |modifier| decoded.modifiers.has(modifier);
            let (height, width) = (if has("b") { k } else { m }, if has("a") { k } else { n });
            let (rows, length) = if has("col") { (width, height) } else { (height, width) };
            let ty = decoded.element_type()?;
            let row_bytes = length * ty.bits / 8;
            let stride = (operands.len() > 2).then_some(2);
            let shape = AccessShape::Matrix { rows, row_bytes, element_bits: ty.bits, stride };
            (shape, ty.bytes(), row_bytes.min(CHUNK_BYTES))
        }
    })
}

/// An instruction's effects on memory, sorted by what twins make of them.
#[derive(Default)]
pub struct Effects<'a> {
    /// Those that are checked and counted. A copy's source comes before its target.
    pub accesses: Vec<ThreadAccess<'a>>,
    pub mbarrier: Option<ThreadAccess<'a>>,
    /// The other accesses to data.
    pub unmodelled: Vec<isa::Access>,
}

impl<'a> Effects<'a> {
    /// The row must admit the instruction's modifiers and the number of its operands.
    pub fn of(instruction: &Instruction<'a>, decoded: &Decoded) -> Self {
        let mut effects = Self::default();
        for effect in decoded.accesses().filter(|effect| effect.space != isa::Space::Param) {
            match effect.effect {
                Effect::Read | Effect::Write | Effect::Update => {
                    match ThreadAccess::new(instruction, decoded, effect) {
                        Some(access) => effects.accesses.insert(0, access),
                        None => effects.unmodelled.push(effect),
                    }
                }
                Effect::Mbarrier => {
                    let extent = Extent::Elements { bytes: 8, lanes: 1 };
                    effects.mbarrier = ThreadAccess::new(instruction, decoded, isa::Access { extent, ..effect });
                }
                Effect::TensorMemory => effects.unmodelled.push(effect),
                Effect::Hint | Effect::Texture | Effect::Surface => {}
            }
        }
        effects
    }
}

/// The base and the offset of `[base+offset]`.
fn address<'a>(operand: &Operand<'a>) -> Option<(&'a str, i64)> {
    let Operand::Address(parts) = operand else { return None };
    match parts[..] {
        [Operand::Name(base)] => Some((base, 0)),
        [Operand::Offset(base, offset)] => Some((base, offset)),
        _ => None,
    }
}
