//! Mistakes that the CPU device finds and no twin can, with the instructions that leave room for each.

use softwarp_findings::Kind;
use softwarp_ptx::isa::{BitFlow, MemoryOrder, MemoryScope, Synchronization};

use crate::access::{AccessShape, Space, ThreadAccess};
use crate::body::{Constants, Op};
use crate::ordering::{MbarrierStep, WorkQueue};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BlindSpot {
    /// A `__syncwarp` counts for the whole warp, whatever its mask.
    NarrowMask,
    /// What a lane acquires counts for its warp, and what comes from another block for its whole block.
    LoneWaiter,
    /// All volatile accesses to a buffer that is polled count as atomic.
    BesideFlag,
    /// A cluster's scope counts as the device's.
    ClusterScope,
    /// Every arrival releases.
    RelaxedArrival,
    MbarrierSetUp,
    /// A wait covers all the bytes that its mbarrier has been told to expect.
    StalePhase,
    AsyncFence,
    AbsentBlock,
    /// Tags do not pass through calls.
    ShuffleAcrossCall,
    Heap,
    Format,
}

impl BlindSpot {
    /// The kinds of finding that it may hide.
    pub fn kinds(self) -> &'static [Kind] {
        match self {
            Self::NarrowMask | Self::LoneWaiter | Self::BesideFlag | Self::ClusterScope | Self::RelaxedArrival => {
                &[Kind::SharedRace, Kind::GlobalRace]
            }
            Self::MbarrierSetUp | Self::StalePhase | Self::AsyncFence => &[Kind::SharedRace],
            Self::AbsentBlock => &[Kind::UseAfterFree, Kind::SharedRace],
            Self::ShuffleAcrossCall => &[Kind::WarpMask],
            Self::Heap => &[Kind::OutOfBounds, Kind::UseAfterFree, Kind::Leak],
            Self::Format => &[Kind::PrintfFormat],
        }
    }

    /// As they follow "not checked:".
    pub fn words(self) -> &'static str {
        match self {
            Self::NarrowMask => "a `__syncwarp` whose mask is too narrow",
            Self::LoneWaiter => "a wait or fence that only other threads of the block make",
            Self::BesideFlag => "a race on volatile data beside a flag",
            Self::ClusterScope => "cluster scope where the device's is needed",
            Self::RelaxedArrival => "an arrival that is relaxed and must release",
            Self::MbarrierSetUp => "an mbarrier used before its initialisation is visible",
            Self::StalePhase => "a wait for the wrong phase of a bulk copy",
            Self::AsyncFence => "a misplaced proxy fence, or a missing `wgmma.fence`",
            Self::AbsentBlock => "use of the shared memory of a block that has ended or not yet started",
            Self::ShuffleAcrossCall => "a value from an absent lane that passes through a call that is not inlined",
            Self::Heap => "misuse of memory from `malloc`",
            Self::Format => "a wrong format for `printf`",
        }
    }

    /// Those that an instruction opens, in a kernel that `has_calls` of its own functions or not.
    pub(crate) fn of(op: &Op, constants: &Constants, has_calls: bool) -> impl Iterator<Item = Self> {
        let modifiers = op.described().map(|decoded| &decoded.modifiers);
        let synchronization = op.synchronization();
        let is_full = || op.sources().last().is_some_and(|mask| constants.is_full_mask(mask));
        let step = op.mbarrier_step();
        let arrives = synchronization == Synchronization::ClusterBarrier
            || matches!(step, Some(MbarrierStep::Signal { releases: true, .. }));
        let may_be_global = |access: &ThreadAccess| access.space != Space::Shared;
        let reaches_far = op.fence().is_some() || op.accesses.iter().any(may_be_global);
        let is_bulk = op.accesses.iter().any(|it| matches!(it.shape, AccessShape::Bulk(_) | AccessShape::Tile(_)));
        let is_bulk_load = is_bulk && op.mbarrier.is_some();
        let opened = [
            (Self::NarrowMask, synchronization == Synchronization::WarpBarrier && !is_full()),
            (Self::LoneWaiter, op.fence().is_some() || matches!(step, Some(MbarrierStep::Wait))),
            (Self::ClusterScope, reaches_far && modifiers.is_some_and(|it| it.scope == Some(MemoryScope::Cluster))),
            (Self::RelaxedArrival, arrives && modifiers.is_some_and(|it| it.order == Some(MemoryOrder::Relaxed))),
            (Self::MbarrierSetUp, op.mbarrier.is_some()),
            (Self::StalePhase, is_bulk_load),
            (Self::AsyncFence, is_bulk || op.queue() == Some(WorkQueue::Products)),
            (Self::AbsentBlock, (is_bulk && !is_bulk_load) || op.names_other_blocks()),
            (Self::ShuffleAcrossCall, has_calls && op.bit_flow() == BitFlow::Shuffles),
            (Self::Heap, op.callee() == Some("malloc")),
            (Self::Format, op.callee() == Some("vprintf")),
        ];
        opened.into_iter().filter_map(|(spot, is_open)| is_open.then_some(spot))
    }
}
