//! An access as the checks see it: the operands of its probe, and the runs of lanes into which it is cut.

use softwarp_api_check::Mode;
use softwarp_ir::Space;
use softwarp_semantics::Lanes;

use crate::shape::Thread;
use crate::site::AccessSite;

/// The widest access of one thread.
pub(super) const MAX_ACCESS: usize = 64;

pub(super) struct AccessProbe<'a> {
    pub(super) site: u32,
    pub(super) access: AccessSite,
    pub(super) warp: u32,
    pub(super) args: &'a [Lanes],
}

impl AccessProbe<'_> {
    #[inline]
    pub(super) fn values(&self) -> &[Lanes] {
        &self.args[1..][..if self.access.values { self.access.op.elements } else { 0 }]
    }

    /// The tag and the undefined bits of what is stored, or nothing.
    #[inline]
    pub(super) fn stored_shadow(&self) -> &[Lanes] {
        &self.args[1 + self.values().len()..]
    }
}

/// Neighbouring lanes with neighbouring addresses.
#[derive(Clone, Copy)]
pub(super) struct LaneRun {
    pub(super) first_lane: usize,
    pub(super) lanes: usize,
    pub(super) place: Storage,
    pub(super) address: u64,
    pub(super) len: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    /// With the rank of the block; the address is then the offset.
    Shared(usize),
    /// With the buffer's place among the block's recent ones.
    Global(usize),
    Local,
}

impl Storage {
    #[inline]
    pub(super) fn space(self) -> Space {
        match self {
            Self::Shared(_) => Space::Shared,
            Self::Global(_) => Space::Global,
            Self::Local => Space::Local,
        }
    }
}

/// What a [`LaneRun`] of lanes does to its bytes.
pub(super) struct AccessDetails<'a> {
    pub(super) site: u32,
    pub(super) warp: u32,
    pub(super) mode: Mode,
    /// Whether it is volatile or atomic, whatever `mode` it has for races.
    pub(super) is_strong: bool,
    /// Whether it takes the read-only path.
    pub(super) read_only: bool,
    pub(super) thread_shift: u32,
    pub(super) time: u64,
    pub(super) races: bool,
    pub(super) footprint: bool,
    pub(super) values: &'a [u8],
}

/// The bytes that one thread accesses.
#[derive(Clone, Copy)]
pub(super) struct ThreadBytes {
    pub(super) who: Thread,
    pub(super) place: Storage,
    pub(super) address: u64,
}
