//! Follows one block at a time: takes the machine's events and the kernel's probes, and hands each to its check.

mod access;
mod barriers;
mod definedness;
mod heap;
mod races;
mod transfers;

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use softwarp_api_check::Buffer;
use softwarp_findings::Kind;
use softwarp_ir::intrinsic::{SystemOp, TransferOp, WarpOp};
use softwarp_ir::layout::CLUSTER_RANK_SHIFT;
use softwarp_ir::{Intrinsic, Op, Ordering, Scope, Space};
use softwarp_semantics::{
    ALL_LANES, BarrierRelease, BlockMemory, BlockObserver, Call, Completion, LaneMask, Lanes, MbarrierEvent, Transfer,
    each_lane,
};

use crate::launch::LaunchChecker;
use crate::order::{BlockOrder, Knowledge};
use crate::report::BadAccess;
use crate::shadow::{Conflict, PageCache, SharedShadow};
use crate::shape::Thread;
use crate::site::{AccessSite, SiteKind, Tag};
use barriers::Barrier;
use transfers::Copies;

/// Buffers that a block finds without a lock.
const RECENT_BUFFERS: usize = 8;

/// The blocks that can reach each other's shared memory; without clusters, one block.
#[derive(Default)]
pub struct Cluster {
    /// By rank.
    shared: Vec<SharedShadow>,
    started: u32,
    /// What has been released at the cluster's barrier up to now, and up to its last completion.
    arriving: Knowledge,
    completed: Knowledge,
}

impl Cluster {
    fn reset(&mut self, launch: &LaunchChecker) {
        self.shared.resize_with(launch.shape.cluster_blocks() as usize, SharedShadow::default);
        for shared in self.shared.iter_mut() {
            shared.reset(launch.shared_len as usize);
        }
        (self.arriving, self.completed) = Default::default();
    }
}

pub struct BlockChecker {
    block: Block,
    alone: Cluster,
    cluster: Option<Arc<Mutex<Cluster>>>,
}

/// All that belongs to the block alone.
struct Block {
    launch: Arc<LaunchChecker>,
    rank: usize,
    order: BlockOrder,
    /// For each warp, the site and the lanes of an access that was just skipped, and that its probe must ignore.
    skipped: [(u32, LaneMask); 32],
    /// The lanes that may run ahead of the kernel in front.
    early: [LaneMask; 32],
    barriers: Vec<Barrier>,
    copies: Copies,
    pages: PageCache,
    buffers: Vec<Arc<Buffer>>,
    conflicts: Vec<Conflict>,
    /// Room for the bytes that a warp stores.
    stored: Vec<u8>,
    is_shared_defined: bool,
    /// The undefined bytes in local memory, by thread and address.
    local: FxHashMap<(u32, u64), (u8, Tag)>,
    /// Where each site last read memory that was never written: for each thread, and for any.
    blank_reads: FxHashMap<(u32, Option<u32>), (Space, u64)>,
    polled: FxHashSet<u64>,
    activity: u64,
}

impl BlockChecker {
    pub fn new(launch: Arc<LaunchChecker>) -> Self {
        let block = Block {
            launch,
            rank: 0,
            order: BlockOrder::default(),
            skipped: [(0, 0); 32],
            early: [0; 32],
            barriers: Vec::new(),
            copies: Copies::default(),
            pages: PageCache::default(),
            buffers: Vec::new(),
            conflicts: Vec::new(),
            stored: Vec::new(),
            is_shared_defined: false,
            local: FxHashMap::default(),
            blank_reads: FxHashMap::default(),
            polled: FxHashSet::default(),
            activity: 0,
        };
        Self { block, alone: Cluster::default(), cluster: None }
    }

    #[inline]
    fn in_cluster<R>(&mut self, body: impl FnOnce(&mut Block, &mut Cluster) -> R) -> R {
        let mut joint = self.cluster.as_ref().map(|cluster| cluster.lock());
        body(&mut self.block, joint.as_deref_mut().unwrap_or(&mut self.alone))
    }

    #[inline]
    fn review_shared(&mut self) {
        let is_tracked = self.block.launch.kinds.contains(Kind::UninitializedRead) && self.cluster.is_none();
        self.block.is_shared_defined = is_tracked && self.alone.shared[0].is_all_defined();
    }

    /// Whether an access to shared memory has nothing to record, and reads only defined bytes.
    #[inline]
    fn is_dull(&self, access: &AccessSite, active: LaneMask, addresses: &Lanes) -> bool {
        let reads_defined = |shared: &SharedShadow| {
            let size = access.op.size();
            each_lane(active)
                .all(|lane| shared.holds(addresses[lane], size) && shared.is_defined(addresses[lane], size))
        };
        access.op.access.space == Space::Shared
            && access.is_quiet_read()
            && (self.block.is_shared_defined || (self.cluster.is_none() && reads_defined(&self.alone.shared[0])))
    }

    fn join_cluster(&mut self, number: u32) {
        let launch = &self.block.launch;
        let blocks = launch.shape.cluster_blocks();
        if blocks == 1 {
            return self.alone.reset(launch);
        }
        self.block.rank = (number % blocks) as usize;
        let mut forming = launch.clusters.lock();
        let mut cluster = self.cluster.insert(forming.entry(number / blocks).or_default().clone()).lock();
        if cluster.started == 0 {
            cluster.reset(launch);
        }
        cluster.started += 1;
        if cluster.started == blocks {
            forming.remove(&(number / blocks));
        }
    }
}

impl Block {
    #[inline]
    fn who(&self, warp: u32, lane: usize) -> Thread {
        Thread { block: self.order.block(), thread: 32 * warp + lane as u32 }
    }

    /// The rank of the block that a shared address belongs to, and the offset there.
    #[inline]
    fn locate_shared(&self, cluster: &Cluster, address: u64, len: u64) -> Option<(usize, u64)> {
        let offset = address % (1 << CLUSTER_RANK_SHIFT);
        let rank = ((address >> CLUSTER_RANK_SHIFT) as usize).checked_sub(1).unwrap_or(self.rank);
        cluster.shared.get(rank)?.holds(offset, len).then_some((rank, offset))
    }

    /// The place in `buffers` of the live buffer that holds a byte.
    #[inline]
    fn find_buffer(&mut self, address: u64) -> Option<usize> {
        let recent = self.buffers.iter().position(|buffer| buffer.holds(address) && !buffer.is_freed());
        recent.or_else(|| {
            let buffer = self.launch.host.buffers.holding(address).filter(|buffer| !buffer.is_freed())?;
            self.buffers.truncate(RECENT_BUFFERS - 1);
            self.buffers.insert(0, buffer);
            Some(0)
        })
    }

    fn report_bad_lanes(&self, site: u32, warp: u32, lanes: LaneMask, describe: impl Fn(usize) -> BadAccess) {
        for lane in each_lane(lanes) {
            self.launch.report_bad_access(self.launch.code.site(site).loc, self.who(warp, lane), describe(lane));
        }
    }

    /// The probes that need nothing of the cluster.
    #[inline(never)]
    fn probe_aside(&mut self, site: u32, warp: u32, active: LaneMask, args: &[Lanes], results: &mut [Lanes]) {
        match self.launch.code.site(site).kind {
            SiteKind::Lookup { strict } => self.look_up(strict, active, &args[0], results),
            SiteKind::Extent { space, writes } => self.report_bad_lanes(site, warp, active, |lane| {
                let [address, size, start, length] = [0, 1, 2, 3].map(|index| args[index][lane]);
                BadAccess { space, address, size, alignment: 1, writes, bounds: Some((start, length)) }
            }),
            SiteKind::Use(usage) => each_lane(active).for_each(|lane| {
                self.report_use(Tag(args[0][lane] as u32), site, usage, self.who(warp, lane));
            }),
            SiteKind::Mask => each_lane(active).for_each(|lane| {
                self.launch.report_missing_lane(site, self.who(warp, lane), args[0][lane] as LaneMask);
            }),
            SiteKind::Malloc => each_lane(active).for_each(|lane| self.allocate(site, args[0][lane], args[1][lane])),
            SiteKind::Free => each_lane(active).for_each(|lane| {
                results[0][lane] = self.free(site, self.who(warp, lane), args[0][lane]);
            }),
            SiteKind::Access(_) | SiteKind::Observed(_) | SiteKind::Shuffle | SiteKind::Intrinsic => {}
        }
    }
}

impl BlockObserver for BlockChecker {
    fn start(&mut self, index: [u32; 3]) {
        let block = &mut self.block;
        let number = block.launch.shape.block_number(index);
        block.order.start(number, block.launch.shape.threads());
        block.early = [if block.launch.work.starts_early { ALL_LANES } else { 0 }; 32];
        block.is_shared_defined = false;
        block.barriers.iter_mut().for_each(Barrier::reset);
        block.copies.reset();
        block.local.clear();
        block.blank_reads.clear();
        block.polled.clear();
        self.join_cluster(number);
    }

    fn probe(
        &mut self,
        site: u32,
        warp: u32,
        active: LaneMask,
        args: &[Lanes],
        results: &mut [Lanes],
        _: &BlockMemory,
    ) {
        match self.block.launch.code.site(site).kind {
            SiteKind::Access(access) => {
                results.fill([0; 32]);
                self.block.activity += u64::from(access.is_work);
                if !self.is_dull(&access, active, &args[0]) {
                    let probe = access::Probe { site, access, warp, args };
                    self.in_cluster(|block, cluster| block.access(cluster, &probe, active, results));
                }
            }
            SiteKind::Observed(access) => {
                self.in_cluster(|block, cluster| block.observe(cluster, &access, warp, active, &args[0]));
            }
            _ => self.block.probe_aside(site, warp, active, args, results),
        }
    }

    fn bad_access(&mut self, site: u32, warp: u32, lanes: LaneMask, args: &[Lanes]) {
        let block = &mut self.block;
        let (SiteKind::Access(access), [addresses, .., starts, lengths]) = (block.launch.code.site(site).kind, args)
        else {
            return;
        };
        let op = access.op;
        if !op.is_probed_first() {
            block.skipped[warp as usize] = (site, lanes);
        }
        block.report_bad_lanes(site, warp, lanes, |lane| BadAccess {
            space: op.access.space,
            address: addresses[lane],
            size: op.size(),
            alignment: op.size(),
            writes: op.writes(),
            bounds: Some((starts[lane], lengths[lane])),
        });
    }

    fn intrinsic(&mut self, call: &Call) {
        match call.data.op {
            Op::Intrinsic(Intrinsic::Transfer(TransferOp::Commit(group))) => self.block.commit(call, group),
            Op::Intrinsic(Intrinsic::Transfer(TransferOp::Wait { group, pending, .. })) => {
                self.in_cluster(|block, cluster| block.wait_for_groups(cluster, call, group, pending));
            }
            Op::Intrinsic(Intrinsic::System(SystemOp::WaitForPrerequisites)) => {
                self.block.early[call.warp as usize] &= !call.active;
            }
            // The lanes of a warp hand each other data in these, so they must have met.
            Op::Intrinsic(Intrinsic::Matrix(op)) if transfers::reaches_memory(op) => {
                self.block.order.sync_lanes(call.warp, ALL_LANES);
            }
            _ => {}
        }
    }

    fn transfer(&mut self, call: &Call, transfer: &Transfer) {
        self.in_cluster(|block, cluster| block.transfer(cluster, call, transfer, None));
    }

    fn copy_issue(&mut self, call: &Call, transfer: &Transfer, completion: Completion) {
        self.in_cluster(|block, cluster| block.transfer(cluster, call, transfer, Some(completion)));
    }

    fn mbarrier(&mut self, call: &Call, lanes: LaneMask, barrier: u32, event: MbarrierEvent) {
        self.in_cluster(|block, cluster| block.use_mbarrier(cluster, call.warp, lanes, barrier, event));
    }

    fn mbarrier_phase(&mut self, barrier: u32) {
        self.in_cluster(|block, cluster| block.complete_phase(cluster, barrier));
    }

    fn fence(&mut self, call: &Call, ordering: Ordering, scope: Scope) {
        if self.block.launch.stamps.is_some() {
            self.block.order.fence(
                call.warp,
                call.active,
                scope,
                (races::acquires(ordering), races::releases(ordering)),
            );
        }
    }

    fn barrier_arrive(&mut self, call: &Call, barrier: u32, lanes: LaneMask) {
        self.block.arrive(call, barrier, lanes);
    }

    fn barrier_release(&mut self, release: &BarrierRelease) {
        self.block.release_barrier(release);
        self.review_shared();
    }

    fn barrier_pass(&mut self) {
        self.block.pass_barrier();
        self.review_shared();
    }

    fn warp_meet(&mut self, call: &Call, op: WarpOp) {
        if op == WarpOp::Sync {
            self.block.sync_warp(call);
        }
    }

    fn cluster_arrive(&mut self, call: &Call, ordering: Ordering) {
        self.in_cluster(|block, cluster| cluster.arriving.absorb(&block.arrival(call.warp, call.active, ordering)));
    }

    fn cluster_release(&mut self) {
        self.in_cluster(|_, cluster| cluster.completed = cluster.arriving.clone());
    }

    fn cluster_pass(&mut self, warp: u32, lanes: LaneMask) {
        self.in_cluster(|block, cluster| block.order.learn(warp, lanes, &cluster.completed));
    }

    fn exit(&mut self, warp: u32, lanes: LaneMask) {
        if self.block.launch.scopes.cluster_barrier {
            self.in_cluster(|block, cluster| cluster.arriving.absorb(&block.arrival(warp, lanes, Ordering::Release)));
        }
        self.block.order.exit(warp, lanes);
    }

    fn activity(&self) -> u64 {
        self.block.activity
    }
}
