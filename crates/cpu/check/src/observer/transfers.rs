//! The memory that intrinsics touch, asynchronous copies above all, and the mbarriers that wait for them.
//!
//! A copy uses shared memory from its issue until some thread has waited for it. Its stamps are before nothing in the
//! meantime, and then become that thread's.

use softwarp_api_check::Mode;
use softwarp_findings::Kind;
use softwarp_ir::intrinsic::transfer::Group;
use softwarp_ir::intrinsic::{MatrixOp, SystemOp, TransferOp};
use softwarp_ir::{Intrinsic, Op, Ordering};
use softwarp_semantics::{Call, Completion, LaneMask, MbarrierEvent, Transfer, each_lane};

use super::block::{AsyncGroups, CheckedBlock};
use super::probe::{AccessDetails, LaneRun, Storage, ThreadBytes};
use crate::shadow::{AsyncRange, ClusterShadow, MbarrierShadow};
use crate::shape::Thread;
use crate::site::Usage;

pub(super) fn reaches_memory(op: MatrixOp) -> bool {
    !matches!(op, MatrixOp::Multiply(_) | MatrixOp::MultiplyInQuads { .. } | MatrixOp::Transpose)
}

impl CheckedBlock {
    pub(super) fn commit(&mut self, call: &Call, group: Group) {
        if self.launch.stamps.is_some() {
            for lane in call.lanes() {
                self.copies.of(self.who(call.warp, lane), group).closed += 1;
            }
        }
    }

    pub(super) fn wait_for_groups(&mut self, cluster: &mut ClusterShadow, call: &Call, group: Group, pending: u32) {
        let Some(stamps) = self.stamps() else { return };
        for lane in call.lanes() {
            let who = self.who(call.warp, lane);
            let AsyncGroups { closed, ranges } = self.copies.of(who, group);
            while let Some((_, range)) = ranges.pop_front_if(|(number, _)| *number + u64::from(pending) < *closed) {
                cluster.shared[range.rank].complete(range, &stamps, who, self.order.now());
            }
        }
    }

    fn mbarrier<'a>(&self, cluster: &'a mut ClusterShadow, address: u32) -> Option<&'a mut MbarrierShadow> {
        let (rank, offset) = self.locate_shared(cluster, address.into(), 8)?;
        Some(cluster.shared[rank].mbarriers.entry(offset).or_default())
    }

    pub(super) fn use_mbarrier(
        &mut self,
        cluster: &mut ClusterShadow,
        warp: u32,
        lanes: LaneMask,
        address: u32,
        event: MbarrierEvent,
    ) {
        let (Some(stamps), Some(barrier)) = (self.stamps(), self.mbarrier(cluster, address)) else { return };
        match event {
            MbarrierEvent::Init => *barrier = MbarrierShadow::default(),
            MbarrierEvent::Arrive(ordering) => barrier.arriving.join(&self.arrival(warp, lanes, ordering)),
            MbarrierEvent::ArriveAfterCopies => {
                for lane in each_lane(lanes) {
                    let ranges = self.copies.of(self.who(warp, lane), Group::Copy).ranges.drain(..);
                    barrier.expected.extend(ranges.map(|(_, range)| range));
                }
            }
            MbarrierEvent::Pass(_) => {
                let first = lanes.trailing_zeros() as usize;
                let now = self.order.now();
                let delivered = std::mem::take(&mut barrier.delivered);
                if !delivered.is_empty() {
                    // The copies become the first waiter's, so the others must follow that thread.
                    barrier.completed.join(&self.arrival(warp, 1 << first, Ordering::Release));
                }
                self.order.receive(warp, lanes, &barrier.completed);
                for range in delivered {
                    cluster.shared[range.rank].complete(range, &stamps, self.who(warp, first), now);
                }
            }
        }
    }

    pub(super) fn complete_phase(&mut self, cluster: &mut ClusterShadow, address: u32) {
        if let Some(barrier) = self.mbarrier(cluster, address) {
            barrier.completed.join(&barrier.arriving);
            barrier.delivered.append(&mut barrier.expected);
        }
    }

    pub(super) fn transfer(
        &mut self,
        cluster: &mut ClusterShadow,
        call: &Call,
        transfer: &Transfer,
        completion: Option<Completion>,
    ) {
        let Op::Intrinsic(intrinsic) = &call.data.op else { return };
        // The first has probes of its own, and a barrier's word is no data.
        if matches!(
            intrinsic,
            Intrinsic::System(SystemOp::Atomic128(..))
                | Intrinsic::Transfer(TransferOp::Mbarrier(..) | TransferOp::ArriveAfterCopies { .. })
        ) {
            return;
        }
        let Some(&site) = self.launch.code.intrinsics.get(&(call.func, call.inst)) else { return };
        let Some((place, address)) = self.locate(cluster, transfer.space, transfer.address, transfer.len) else {
            return;
        };
        let len = match place {
            Storage::Global(index) => transfer.len.min(self.buffers[index].allocation.range().end - address),
            Storage::Shared(_) | Storage::Local => transfer.len,
        };
        let run = LaneRun { first_lane: transfer.lane, lanes: 1, place, address, len };
        let who = self.who(call.warp, transfer.lane);
        if self.launch.kinds.contains(Kind::UninitializedRead) {
            self.transfer_definedness(cluster, intrinsic, site, who, &run, transfer.writes);
        }

        let time = match (intrinsic, place, completion.zip(self.stamps())) {
            // The warp has just met, and every lane may go on to use what any has written.
            (Intrinsic::Matrix(_), ..) => (self.order.now() - 1).max(1),
            (_, Storage::Shared(rank), Some((completion, stamps))) => {
                self.start_async(cluster, who, AsyncRange { rank, offset: address, len }, completion);
                stamps.in_flight()
            }
            _ => self.order.now(),
        };
        let races = match place {
            Storage::Shared(_) => self.launch.kinds.contains(Kind::SharedRace),
            Storage::Global(_) | Storage::Local => self.launch.checks_global_races,
        };
        let details = AccessDetails {
            site,
            warp: call.warp,
            mode: Mode::new(transfer.writes, transfer.atomic),
            thread_shift: u64::BITS - 1,
            time,
            races,
            footprint: self.launch.takes_footprint,
            values: &[],
        };
        self.record(cluster, &run, &details);
    }

    fn start_async(&mut self, cluster: &mut ClusterShadow, who: Thread, range: AsyncRange, completion: Completion) {
        match completion {
            Completion::Group(group) => {
                let groups = self.copies.of(who, group);
                groups.ranges.push_back((groups.closed, range));
            }
            Completion::Barrier(address) => {
                if let Some(barrier) = self.mbarrier(cluster, address) {
                    barrier.expected.push(range);
                }
            }
        }
    }

    fn transfer_definedness(
        &mut self,
        cluster: &mut ClusterShadow,
        intrinsic: &Intrinsic,
        site: u32,
        who: Thread,
        run: &LaneRun,
        writes: bool,
    ) {
        let target = ThreadBytes { who, place: run.place, address: run.address };
        let carried = self.copies.carried.take();
        if writes {
            self.define(cluster, who.thread / 32, run);
            if let Some((bits, tag)) = carried.filter(|(bits, _)| bits.len() as u64 <= run.len) {
                self.store_undefined(cluster, target, site, &bits, tag);
            }
            return;
        }
        let usage = match (intrinsic, run.place) {
            (Intrinsic::System(SystemOp::Printf), Storage::Local) => Some(Usage::Print),
            (Intrinsic::Matrix(MatrixOp::LoadFragment(_)), Storage::Global(_)) => Some(Usage::Product),
            (Intrinsic::Transfer(TransferOp::Copy { .. } | TransferOp::Bulk { .. }), _) => None,
            _ => return,
        };
        if self.is_defined(cluster, run) {
            return;
        }
        let mut bits = vec![0; run.len as usize];
        match (self.load_undefined(cluster, target, site, &mut bits), usage) {
            (Some(tag), Some(usage)) => self.report_use(tag, site, usage, who),
            (tag, _) => self.copies.carried = tag.map(|tag| (bits, tag)),
        }
    }
}
