//! Follows one block at a time: takes the machine's events and the kernel's probes, and hands each to its check.

mod access;
mod barriers;
mod block;
mod definedness;
mod heap;
mod probe;
mod races;
mod transfers;

use std::sync::Arc;

use parking_lot::Mutex;
use softwarp_findings::Kind;
use softwarp_ir::intrinsic::{SystemOp, TransferOp, WarpOp};
use softwarp_ir::{Intrinsic, Op, Ordering, Scope, Space};
use softwarp_semantics::{
    ALL_LANES, BarrierRelease, BlockMemory, BlockObserver, Call, Completion, Deadlock, LaneMask, Lanes, LaunchObserver,
    MbarrierEvent, Transfer, each_lane,
};

use crate::launch::LaunchChecker;
use crate::report::RefusedAccess;
use crate::shadow::{ClusterShadow, SharedShadow};
use crate::site::{AccessSite, SiteKind, Tag};
use block::CheckedBlock;

/// The launch as the machine sees it.
pub struct CheckedLaunch(pub Arc<LaunchChecker>);

impl LaunchObserver for CheckedLaunch {
    fn block_observer(&self) -> Box<dyn BlockObserver> {
        Box::new(BlockChecker::new(self.0.clone()))
    }

    fn is_deadlock(&self, _stall: &Deadlock) -> bool {
        self.0.is_deadlock()
    }
}

struct BlockChecker {
    block: CheckedBlock,
    alone: ClusterShadow,
    cluster: Option<Arc<Mutex<ClusterShadow>>>,
}

impl BlockChecker {
    fn new(launch: Arc<LaunchChecker>) -> Self {
        let block = CheckedBlock::new(launch);
        Self { block, alone: ClusterShadow::default(), cluster: None }
    }

    #[inline]
    fn in_cluster<R>(&mut self, body: impl FnOnce(&mut CheckedBlock, &mut ClusterShadow) -> R) -> R {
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
    fn has_nothing_to_record(&self, access: &AccessSite, active: LaneMask, addresses: &Lanes) -> bool {
        let reads_defined = |shared: &SharedShadow| {
            let size = access.op.size();
            each_lane(active)
                .all(|lane| shared.holds(addresses[lane], size) && shared.is_defined(addresses[lane], size))
        };
        access.op.access.space == Space::Shared
            && access.is_race_free_read()
            && (self.block.is_shared_defined || (self.cluster.is_none() && reads_defined(&self.alone.shared[0])))
    }

    fn join_cluster(&mut self, number: u32) {
        let launch = &self.block.launch;
        let blocks = launch.shape.cluster_blocks();
        if blocks == 1 {
            return self.alone.reset(1, launch.shared_len);
        }
        self.block.rank = (number % blocks) as usize;
        let mut forming = launch.clusters.lock();
        let mut cluster = self.cluster.insert(forming.entry(number / blocks).or_default().clone()).lock();
        if cluster.started == 0 {
            cluster.reset(blocks, launch.shared_len);
        }
        cluster.started += 1;
        if cluster.started == blocks {
            forming.remove(&(number / blocks));
        }
    }
}

impl CheckedBlock {
    /// The probes that need nothing of the cluster.
    #[inline(never)]
    fn probe_aside(&mut self, site: u32, warp: u32, active: LaneMask, args: &[Lanes], results: &mut [Lanes]) {
        match self.launch.code.site(site).kind {
            SiteKind::Lookup { strict } => self.look_up(strict, active, &args[0], results),
            SiteKind::Extent { space, writes } => self.report_bad_lanes(site, warp, active, |lane| {
                let [address, size, start, length] = [0, 1, 2, 3].map(|index| args[index][lane]);
                RefusedAccess { space, address, size, alignment: 1, writes, bounds: Some((start, length)) }
            }),
            SiteKind::Use(usage) => {
                for lane in each_lane(active) {
                    self.report_use(Tag(args[0][lane] as u32), site, usage, self.who(warp, lane));
                }
            }
            SiteKind::Mask => {
                for lane in each_lane(active) {
                    self.launch.report_missing_lane(site, self.who(warp, lane), args[0][lane] as LaneMask);
                }
            }
            SiteKind::Malloc => {
                for lane in each_lane(active) {
                    self.allocate(site, args[0][lane], args[1][lane]);
                }
            }
            SiteKind::Free => {
                for lane in each_lane(active) {
                    results[0][lane] = self.free(site, self.who(warp, lane), args[0][lane]);
                }
            }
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
        for barrier in &mut block.barriers {
            barrier.reset();
        }
        block.copies.reset();
        block.local.clear();
        block.unwritten_reads.clear();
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
                if !self.has_nothing_to_record(&access, active, &args[0]) {
                    let probe = probe::AccessProbe { site, access, warp, args };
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
        block.report_bad_lanes(site, warp, lanes, |lane| RefusedAccess {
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
        self.in_cluster(|block, cluster| cluster.arriving.join(&block.arrival(call.warp, call.active, ordering)));
    }

    fn cluster_release(&mut self) {
        self.in_cluster(|_, cluster| cluster.completed = cluster.arriving.clone());
    }

    fn cluster_pass(&mut self, warp: u32, lanes: LaneMask) {
        self.in_cluster(|block, cluster| block.order.receive(warp, lanes, &cluster.completed));
    }

    fn exit(&mut self, warp: u32, lanes: LaneMask) {
        if self.block.launch.scopes.cluster_barrier {
            self.in_cluster(|block, cluster| cluster.arriving.join(&block.arrival(warp, lanes, Ordering::Release)));
        }
        self.block.order.exit(warp, lanes);
    }

    fn activity(&self) -> u64 {
        self.block.activity
    }
}
