//! The order that mbarriers make, the copies that they wait for, and their own initialisation.

use softwarp_ir::Ordering;
use softwarp_ir::intrinsic::transfer::{Group, MbarrierOp};
use softwarp_semantics::{Call, LaneMask, MbarrierEvent, MbarrierStatus, each_lane};

use super::block::{CheckedBlock, GroupKind};
use crate::launch::MbarrierWait;
use crate::shadow::{AsyncRange, ClusterShadow, MbarrierInit, MbarrierShadow, ThreadEvent};

const MBARRIER_BYTES: u64 = 8;

impl CheckedBlock {
    fn mbarrier<'a>(&self, cluster: &'a mut ClusterShadow, address: u32) -> Option<&'a mut MbarrierShadow> {
        let (rank, offset) = self.locate_shared(cluster, address.into(), MBARRIER_BYTES)?;
        Some(cluster.shared[rank].mbarriers.entry(offset).or_default())
    }

    /// Lanes are about to execute an instruction whose first operand is an mbarrier.
    pub(super) fn touch_mbarriers(&mut self, cluster: &mut ClusterShadow, call: &Call, op: MbarrierOp) {
        let (Some(_), Some(&site)) = (self.stamps(), self.launch.code.intrinsics.get(&(call.func, call.inst))) else {
            return;
        };
        let mut last = None;
        for lane in call.lanes() {
            let address = call.args[0][lane];
            // Of the lanes that use one barrier, the first may be its initialiser, and the second stands for the rest.
            let repeats = last.map_or(0, |(at, count)| if at == address { count + 1 } else { 0 });
            last = Some((address, repeats));
            if repeats < 2 {
                self.touch_mbarrier(cluster, self.event(self.who(call.warp, lane), site), address, op);
            }
        }
    }

    fn touch_mbarrier(&mut self, cluster: &mut ClusterShadow, event: ThreadEvent, address: u64, op: MbarrierOp) {
        let Some((rank, offset)) = self.locate_shared(cluster, address, MBARRIER_BYTES) else { return };
        self.note_remote_use(cluster, event.who, event.site, (rank, offset), Some(offset));
        let inits = &mut cluster.shared[rank].mbarrier_inits;
        match (op, inits.get(&offset).copied()) {
            (MbarrierOp::Init, earlier) => {
                if let Some(MbarrierInit::Missing(user)) = earlier {
                    self.launch.report_early_mbarrier(offset, event, user);
                }
                inits.insert(offset, MbarrierInit::Done(event));
            }
            (MbarrierOp::Invalidate, _) => _ = inits.remove(&offset),
            (_, None) => _ = inits.insert(offset, MbarrierInit::Missing(event)),
            (_, Some(MbarrierInit::Done(init))) => {
                if !self.order.happens_before(event.who.thread, init.who.block, init.who.thread, init.time) {
                    self.launch.report_early_mbarrier(offset, init, event);
                }
            }
            (_, Some(MbarrierInit::Missing(_))) => {}
        }
    }

    pub(super) fn use_mbarrier(
        &mut self,
        cluster: &mut ClusterShadow,
        warp: u32,
        lanes: LaneMask,
        address: u32,
        event: MbarrierEvent,
    ) {
        if matches!(event, MbarrierEvent::Pass(_)) {
            self.mbarrier_waits.remove(&warp);
        }
        let (Some(stamps), Some(barrier)) = (self.stamps(), self.mbarrier(cluster, address)) else { return };
        match event {
            MbarrierEvent::Init => *barrier = MbarrierShadow::default(),
            MbarrierEvent::Arrive(ordering) => barrier.arriving.join(&self.arrival(warp, lanes, ordering)),
            MbarrierEvent::ArriveAfterCopies => {
                for lane in each_lane(lanes) {
                    let copies = self.copies.of(self.who(warp, lane), GroupKind::Copies(Group::Copy)).ranges.drain(..);
                    barrier.counted.extend(copies.map(|copy| (copy.range, barrier.phase)));
                }
            }
            MbarrierEvent::Pass(_) => {
                let first = lanes.trailing_zeros() as usize;
                let now = self.order.now();
                let phase = barrier.phase;
                let delivered = std::mem::take(&mut barrier.delivered);
                if !delivered.is_empty() {
                    // The copies become the first waiter's, so the others must follow that thread.
                    barrier.completed.join(&self.arrival(warp, 1 << first, Ordering::Release));
                }
                barrier.was_passed = true;
                self.order.receive(warp, lanes, &barrier.completed);
                for (range, _) in delivered {
                    cluster.shared[range.rank].complete(range, &stamps, self.who(warp, first), now);
                }
                self.settle_remote_uses(cluster, |offset, used| {
                    offset == Some(address.into()) && used.mbarrier_phase < phase
                });
            }
        }
    }

    /// A copy that counts its bytes on the barrier at this address is issued.
    pub(super) fn issue_for_mbarrier(
        &mut self,
        cluster: &mut ClusterShadow,
        site: u32,
        address: u32,
        range: AsyncRange,
    ) {
        self.touch_mbarrier(cluster, self.event(range.issuer, site), address.into(), MbarrierOp::CompleteBytes);
        let Some(barrier) = self.mbarrier(cluster, address) else { return };
        // The machine says when a copy's destination has been written, and nothing of its source.
        let list = if range.writes { &mut barrier.issued } else { &mut barrier.counted };
        list.push((range, barrier.phase));
    }

    /// The bytes of each lane's oldest copy for this barrier have come.
    pub(super) fn count_copies(&mut self, cluster: &mut ClusterShadow, warp: u32, lanes: LaneMask, address: u32) {
        let Some(barrier) = self.mbarrier(cluster, address) else { return };
        for lane in each_lane(lanes) {
            if let Some(index) = barrier.issued.iter().position(|(range, _)| range.issuer == self.who(warp, lane)) {
                barrier.counted.push(barrier.issued.remove(index));
            }
        }
    }

    pub(super) fn complete_phase(&mut self, cluster: &mut ClusterShadow, address: u32) {
        if let Some(barrier) = self.mbarrier(cluster, address) {
            barrier.completed.join(&barrier.arriving);
            barrier.delivered.append(&mut barrier.counted);
            barrier.phase += 1;
        }
    }

    /// Keeps what a failed test found, in case the wait never ends.
    pub(super) fn wait_at_mbarrier(
        &mut self,
        cluster: &mut ClusterShadow,
        call: &Call,
        address: u32,
        status: MbarrierStatus,
    ) {
        let Some((_, offset)) = self.locate_shared(cluster, address.into(), MBARRIER_BYTES) else { return };
        let phase = self.mbarrier(cluster, address).map_or(0, |barrier| barrier.phase);
        let who = self.who(call.warp, 0);
        self.mbarrier_waits.insert(call.warp, MbarrierWait { who, loc: call.data.loc, offset, phase, status });
    }
}
