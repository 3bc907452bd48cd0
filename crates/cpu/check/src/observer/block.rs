//! What the checker remembers of one block. The other files of this folder each add one check to it.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use softwarp_api_check::Buffer;
use softwarp_ir::intrinsic::transfer::Group;
use softwarp_ir::layout::CLUSTER_RANK_SHIFT;
use softwarp_ir::{Loc, Space};
use softwarp_semantics::{LaneMask, each_lane};

use crate::launch::LaunchChecker;
use crate::order::{BlockOrder, ThreadClocks};
use crate::report::RefusedAccess;
use crate::shadow::{AsyncRange, ClusterShadow, Conflict, PageCache};
use crate::shape::Thread;
use crate::site::Tag;

/// Buffers that a block finds without a lock.
const RECENT_BUFFERS: usize = 8;

/// All that belongs to the block alone.
pub(super) struct CheckedBlock {
    pub(super) launch: Arc<LaunchChecker>,
    pub(super) rank: usize,
    pub(super) order: BlockOrder,
    /// For each warp, the site and the lanes of an access that was just skipped, and that its probe must ignore.
    pub(super) skipped: [(u32, LaneMask); 32],
    /// The lanes that may run ahead of the kernel in front.
    pub(super) early: [LaneMask; 32],
    pub(super) barriers: Vec<BarrierWaiters>,
    pub(super) copies: AsyncCopies,
    pub(super) pages: PageCache,
    pub(super) buffers: Vec<Arc<Buffer>>,
    pub(super) conflicts: Vec<Conflict>,
    /// Room for the bytes that a warp stores.
    pub(super) stored: Vec<u8>,
    pub(super) is_shared_defined: bool,
    /// The undefined bytes in local memory, by thread and address.
    pub(super) local: FxHashMap<(u32, u64), (u8, Tag)>,
    /// Where each site last read memory that was never written: for each thread, and for any.
    pub(super) unwritten_reads: FxHashMap<(u32, Option<u32>), (Space, u64)>,
    pub(super) polled: FxHashSet<u64>,
    pub(super) activity: u64,
}

impl CheckedBlock {
    pub(super) fn new(launch: Arc<LaunchChecker>) -> Self {
        Self {
            launch,
            rank: 0,
            order: BlockOrder::default(),
            skipped: [(0, 0); 32],
            early: [0; 32],
            barriers: Vec::new(),
            copies: AsyncCopies::default(),
            pages: PageCache::default(),
            buffers: Vec::new(),
            conflicts: Vec::new(),
            stored: Vec::new(),
            is_shared_defined: false,
            local: FxHashMap::default(),
            unwritten_reads: FxHashMap::default(),
            polled: FxHashSet::default(),
            activity: 0,
        }
    }

    #[inline]
    pub(super) fn who(&self, warp: u32, lane: usize) -> Thread {
        Thread { block: self.order.block(), thread: 32 * warp + lane as u32 }
    }

    /// The rank of the block that a shared address belongs to, and the offset there.
    #[inline]
    pub(super) fn locate_shared(&self, cluster: &ClusterShadow, address: u64, len: u64) -> Option<(usize, u64)> {
        let offset = address % (1 << CLUSTER_RANK_SHIFT);
        let rank = ((address >> CLUSTER_RANK_SHIFT) as usize).checked_sub(1).unwrap_or(self.rank);
        cluster.shared.get(rank)?.holds(offset, len).then_some((rank, offset))
    }

    /// The place in `buffers` of the live buffer that holds a byte.
    #[inline]
    pub(super) fn find_buffer(&mut self, address: u64) -> Option<usize> {
        let recent = self.buffers.iter().position(|buffer| buffer.holds(address) && !buffer.is_freed());
        recent.or_else(|| {
            let buffer = self.launch.host.buffers.holding(address).filter(|buffer| !buffer.is_freed())?;
            self.buffers.truncate(RECENT_BUFFERS - 1);
            self.buffers.insert(0, buffer);
            Some(0)
        })
    }

    pub(super) fn report_bad_lanes(
        &self,
        site: u32,
        warp: u32,
        lanes: LaneMask,
        describe: impl Fn(usize) -> RefusedAccess,
    ) {
        for lane in each_lane(lanes) {
            self.launch.report_bad_access(self.launch.code.site(site).loc, self.who(warp, lane), describe(lane));
        }
    }
}

#[derive(Default)]
pub(super) struct BarrierWaiters {
    /// The `__syncthreads` calls at which threads wait, each with the lanes of every warp.
    pub(super) calls: SmallVec<[(Loc, [LaneMask; 32]); 1]>,
    /// What the threads that arrived and went on had to tell.
    pub(super) published: Option<ThreadClocks>,
}

impl BarrierWaiters {
    pub(super) fn reset(&mut self) {
        self.calls.clear();
        self.published = None;
    }
}

/// One thread's copies of one kind that it has not waited for.
#[derive(Default)]
pub(super) struct AsyncGroups {
    /// How many groups it has closed, which is the number of the open one.
    pub(super) closed: u64,
    /// Oldest first, each with the number of its group.
    pub(super) ranges: VecDeque<(u64, AsyncRange)>,
}

#[derive(Default)]
pub(super) struct AsyncCopies {
    pub(super) groups: FxHashMap<(u32, Group), AsyncGroups>,
    /// The undefined bits that a copy has just read, for the write that follows.
    pub(super) carried: Option<(Vec<u8>, Tag)>,
}

impl AsyncCopies {
    pub(super) fn reset(&mut self) {
        self.groups.clear();
        self.carried = None;
    }

    pub(super) fn of(&mut self, who: Thread, group: Group) -> &mut AsyncGroups {
        self.groups.entry((who.thread, group)).or_default()
    }
}
