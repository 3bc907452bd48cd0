//! Copies of a few bytes for each lane. The source is read at once, and the destination written at completion.

use softwarp_ir::Space;
use softwarp_ir::intrinsic::transfer::Group;
use softwarp_ir::layout::WARP_SIZE;

use super::MAX_IN_FLIGHT;
use crate::lanes::groups;
use crate::state::copies::{Arrival, MAX_SIZE, PendingCopy};
use crate::{BlockState, Call, Completion, Fault, FaultKind, LaneMask, MbarrierEvent, Place, each_lane};

impl BlockState {
    pub(super) fn copy(&mut self, call: &Call, size: usize) -> Result<(), Fault> {
        let completion = Completion::Group(Group::Copy);
        let mut destinations = [0; WARP_SIZE];
        let mut bytes = [[0; MAX_SIZE]; WARP_SIZE];
        for lane in call.lanes() {
            let to = Place { lane, space: Space::Shared, address: call.args[0][lane] };
            let from = Place { lane, space: Space::Global, address: call.args[1][lane] };
            let source_size = call.args[2][lane] as usize;
            if source_size > size {
                return Err(self.fault(FaultKind::IllegalInstruction, call.warp, lane, call.data.loc));
            }
            if source_size != 0 {
                self.report_issue(call, from, source_size as u64, false, completion);
                let source = self.check_range(call, from, size as u64, source_size)?;
                // The common size is spelled out, so that its copy is one move.
                match source_size {
                    MAX_SIZE => bytes[lane] = source.array(0),
                    _ => source.read(0, &mut bytes[lane][..source_size]),
                }
            }
            self.report_issue(call, to, size as u64, true, completion);
            self.check_range(call, to, size as u64, size)?;
            destinations[lane] = to.address as u32;
        }

        let warp = self.transfers.warp(call.warp);
        let serial = warp.issued;
        let groups = warp.closed[Group::Copy as usize];
        warp.issued += 1;
        warp.copies.push(PendingCopy { lanes: call.active, groups, serial, size, destinations, bytes });
        if warp.copies.len() > MAX_IN_FLIGHT {
            self.complete_copies(call.warp, |copy| copy.lanes);
        }
        Ok(())
    }

    /// Completes, of each of a warp's instructions, the lanes that `due` picks.
    pub(super) fn complete_copies(&mut self, warp: u32, due: impl Fn(&PendingCopy) -> LaneMask) {
        let mut copies = std::mem::take(&mut self.transfers.warp(warp).copies);
        for copy in &mut copies {
            let lanes = due(copy) & copy.lanes;
            if lanes == 0 {
                continue;
            }
            for lane in each_lane(lanes) {
                match copy.size {
                    MAX_SIZE => self.write_checked_shared(copy.destinations[lane], &copy.bytes[lane]),
                    size => self.write_checked_shared(copy.destinations[lane], &copy.bytes[lane][..size]),
                }
            }
            copy.lanes &= !lanes;
            self.note_activity();
            self.observe(|observer| observer.copy_complete(warp, lanes, Completion::Group(Group::Copy)));
        }
        copies.retain(|copy| copy.lanes != 0);
        self.transfers.warp(warp).copies = copies;
    }

    pub(super) fn arrive_after_copies(&mut self, call: &Call, increment: bool) -> Result<(), Fault> {
        for (address, lanes) in groups(call.active, &call.args[0]) {
            let barrier = self.barrier_address(call, lanes.trailing_zeros() as usize, address)?;
            self.observe(|observer| observer.mbarrier(call, lanes, barrier, MbarrierEvent::ArriveAfterCopies));
            if increment {
                self.update_barrier(barrier, |state| state.pending += lanes.count_ones());
            }
            let issued = self.transfers.warp(call.warp).issued;
            self.transfers.arrivals.push(Arrival { barrier, warp: call.warp, lanes, issued });
        }
        Ok(())
    }

    /// Makes the arrivals at a barrier that wait for copies.
    pub(super) fn complete_arrivals(&mut self, barrier: u32) {
        let mut arrivals = std::mem::take(&mut self.transfers.arrivals);
        for arrival in arrivals.extract_if(.., |arrival| arrival.barrier == barrier) {
            self.complete_copies(arrival.warp, |copy| if copy.serial < arrival.issued { arrival.lanes } else { 0 });
            for _ in each_lane(arrival.lanes) {
                self.update_barrier(barrier, |state| state.arrive(1));
            }
        }
        self.transfers.arrivals = arrivals;
    }
}
