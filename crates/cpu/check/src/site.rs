//! The places in an instrumented kernel that speak to the observer, and what each one passes.

use rustc_hash::FxHashMap;
pub use softwarp_api_check::wording::Usage;
use softwarp_findings::{Frame, Trace};
use softwarp_ir::{Func, Inst, Kernel, Loc, Scope, Space};

use softwarp_analysis::memory_op::MemoryOp;

#[derive(Clone, Debug)]
pub struct Site {
    pub loc: Loc,
    pub kind: SiteKind,
}

#[derive(Clone, Copy, Debug)]
pub enum SiteKind {
    /// The bounds of an access, and its probe if it has one. An access that writes atomically is probed before it
    /// happens, and any other after.
    Access(AccessSite),
    /// `(address)`, after an atomic operation that may have seen another thread's.
    Observed(AccessSite),
    /// `(pointer) -> (start, length)`. A pointer into no allocation gets no bytes if `strict`, and otherwise all.
    Lookup { strict: bool },
    /// `(address, bytes, start, length)`, before an intrinsic that reaches this memory.
    Extent { space: Space, writes: bool },
    /// `(tag)`, reached only by lanes that use an undefined value.
    Use(Usage),
    /// `(mask)`, reached only by lanes that are missing from the mask that they pass.
    Mask,
    /// `(size, pointer)`, after a kernel's `malloc`.
    Malloc,
    /// `(pointer) -> pointer`, before a kernel's `free`, which gets null in place of a pointer that it would refuse.
    Free,
    /// The origin of values that come from lanes outside a shuffle.
    Shuffle,
    /// An intrinsic, whose events come from the machine.
    Intrinsic,
}

/// The probe takes the address, then the stored values if `values`, then a tag and the undefined bits of each
/// element if `stores_shadow`. If `loads_shadow`, it gives a tag and those bits.
#[derive(Clone, Copy, Debug)]
pub struct AccessSite {
    pub op: MemoryOp,
    pub shared_races: bool,
    pub global_races: bool,
    pub footprint: bool,
    /// Whether it may take part in a release or an acquire.
    pub synchronises: bool,
    /// Whether it shows that the thread is not just spinning: a plain store, or an atomic with an unused result.
    pub is_work: bool,
    pub values: bool,
    pub stores_shadow: bool,
    pub loads_shadow: bool,
}

impl AccessSite {
    /// Whether the probe has nothing to do in shared memory that is all defined.
    #[inline]
    pub fn is_race_free_read(&self) -> bool {
        self.op.reads() && !self.shared_races && !self.synchronises
    }
}

/// Says of an undefined value where it came from, and whether it has only been moved since. 0 is a defined value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag(pub u32);

impl Tag {
    pub const DEFINED: Self = Self(0);
    pub const MOVED_BIT: u32 = 1;

    pub fn computed(origin: u32) -> Self {
        Self((origin + 1) << 1)
    }

    pub fn moved(origin: u32) -> Self {
        Self(Self::computed(origin).0 | Self::MOVED_BIT)
    }

    pub fn origin(self) -> u32 {
        (self.0 >> 1) - 1
    }

    pub fn is_computed(self) -> bool {
        self != Self::DEFINED && self.0 & Self::MOVED_BIT == 0
    }
}

/// A kernel with its checks.
pub struct Instrumented {
    pub kernel: std::sync::Arc<Kernel>,
    pub sites: Vec<Site>,
    pub intrinsics: FxHashMap<(Func, Inst), u32>,
    /// Where the bounds of the pointer parameters go: a start and a length for each.
    pub bounds_offset: u32,
}

impl Instrumented {
    #[inline]
    pub fn site(&self, site: u32) -> &Site {
        &self.sites[site as usize]
    }

    /// The threads among which an atomic access at this site is atomic.
    pub fn scope(&self, site: u32) -> Scope {
        match &self.site(site).kind {
            SiteKind::Access(access) if access.op.access.ordering != softwarp_ir::Ordering::Volatile => {
                access.op.access.scope
            }
            _ => Scope::System,
        }
    }

    /// The size in which to count the elements that a site accesses.
    pub fn element_size(&self, site: u32) -> u64 {
        match &self.site(site).kind {
            SiteKind::Access(access) => access.op.element.bytes().into(),
            _ => 1,
        }
    }

    pub fn trace_of(&self, loc: Loc) -> Trace {
        let locations = &self.kernel.locations;
        let chain = std::iter::successors(locations.get(loc), |inner| locations.get(inner.inlined_at?));
        let frames = chain.filter(|location| location.line != 0).filter_map(|location| {
            Some(Frame::new(self.kernel.files.get(location.file? as usize)?.as_str(), location.line))
        });
        Trace::Source(frames.collect())
    }
}

impl softwarp_api_check::Sites for Instrumented {
    fn trace(&self, site: u32) -> Trace {
        self.trace_of(self.site(site).loc)
    }
}
