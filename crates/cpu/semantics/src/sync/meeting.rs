//! Lanes of one warp that meet to run an operation together, though they arrive at different times or instructions.

use softwarp_ir::intrinsic::WarpOp;

use super::warp_op;
use crate::lanes::{copy_lanes, groups};
use crate::state::meetings::Meeting;
use crate::{BlockState, Call, LaneMask, Lanes, Step, Wait};

/// The most results of a warp operation.
const MAX_RESULTS: usize = 2;

impl BlockState {
    /// Runs an operation once the live lanes that the first operand names have all reached one like it.
    pub(crate) fn meet(&mut self, call: &Call, op: WarpOp, results: &mut [Lanes]) -> Step {
        let absent = self.live(call.warp) & !call.active;
        if absent == 0 || groups(call.active, &call.args[0]).all(|(members, _)| members as LaneMask & absent == 0) {
            self.run_met(call, op, results);
            return Step::Done;
        }
        self.warps.meeting |= 1 << call.warp;
        let meetings = &mut self.warps.block(call, call.active).meetings;
        copy_lanes(call.active, call.args, &mut meetings.args);
        for (members, lanes) in groups(call.active, &call.args[0]) {
            meetings.join(op, members as LaneMask, lanes);
        }
        self.settle_meetings(call.warp);
        self.warps.outcome(call, results)
    }

    #[inline]
    fn run_met(&mut self, call: &Call, op: WarpOp, results: &mut [Lanes]) {
        self.observe(|observer| observer.warp_meet(call, op));
        warp_op::run(op, call.active, call.args, results);
    }

    /// Completes the meetings of a warp that lack nobody.
    #[inline]
    pub(crate) fn settle_meetings(&mut self, warp: u32) {
        if self.warps.meeting >> warp & 1 != 0 {
            let live = self.live(warp);
            while let Some(meeting) = self.warps.waits[warp as usize].meetings.take_complete(live) {
                self.complete_meeting(warp, meeting);
            }
        }
    }

    fn complete_meeting(&mut self, warp: u32, Meeting { op, present, .. }: Meeting) {
        let site = self.warps.waits_at(warp, present.trailing_zeros() as usize);
        let args = self.warps.waits[warp as usize].meetings.args;
        let mut results = [[0; _]; MAX_RESULTS];
        self.with_kernel(|block, kernel| {
            let function = &kernel.functions[site.func];
            let data = &function.insts[site.inst];
            let args = &args[..data.args.len()];
            let call = Call { func: site.func, inst: site.inst, function, data, warp, active: present, args };
            block.run_met(&call, op, &mut results[..data.results.len()]);
        });
        copy_lanes(present, &results, &mut self.warps.waits[warp as usize].delivered);
        self.warps.blocked[warp as usize] &= !present;
    }

    pub(crate) fn meeting_wait(&self, warp: u32, lane: usize) -> Option<Wait> {
        let meeting =
            self.warps.waits[warp as usize].meetings.open.iter().find(|open| open.present >> lane & 1 != 0)?;
        Some(Wait::Warp { missing: meeting.missing(self.live(warp)) })
    }
}
