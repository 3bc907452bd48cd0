//! Which lanes of a block are live and which are blocked, and the results that wait for the blocked ones.

use softwarp_ir::layout::WARP_SIZE;
use softwarp_ir::{Func, Inst, Loc};

use super::WarpMasks;
use super::meetings::Meetings;
use crate::lanes::copy_lanes;
use crate::{ALL_LANES, Call, LaneMask, Lanes, Step, each_lane};

#[derive(Default)]
pub struct Warps {
    threads: u32,
    /// What `live` is at the start of a block.
    existing: WarpMasks,
    pub live: WarpMasks,
    pub blocked: WarpMasks,
    /// How many warps have a live lane.
    pub live_count: u32,
    /// Grows as warps block for the first time.
    pub waits: Vec<Waits>,
    /// The warps in which lanes wait for each other.
    pub meeting: u32,
}

/// What the blocked lanes of one warp wait at.
#[derive(Default)]
pub struct Waits {
    pub sites: [WaitSite; WARP_SIZE],
    pub delivered: Vec<Lanes>,
    pub meetings: Meetings,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct WaitSite {
    pub func: Func,
    pub inst: Inst,
    pub loc: Loc,
}

impl Default for WaitSite {
    fn default() -> Self {
        Self { func: Func(0), inst: Inst(0), loc: Loc(0) }
    }
}

impl Warps {
    pub fn bind(&mut self, threads: u32) {
        if self.threads != threads {
            self.threads = threads;
            self.existing = std::array::from_fn(|warp| {
                let lanes = (threads as usize).saturating_sub(warp * WARP_SIZE).min(WARP_SIZE);
                ((1u64 << lanes) - 1) as LaneMask
            });
        }
    }

    #[inline]
    pub fn reset(&mut self) {
        self.live = self.existing;
        self.blocked = WarpMasks::default();
        self.live_count = self.count();
        for warp in each_lane(std::mem::take(&mut self.meeting)) {
            self.waits[warp].meetings.clear();
        }
    }

    #[inline]
    pub fn count(&self) -> u32 {
        self.threads.div_ceil(WARP_SIZE as u32)
    }

    #[inline]
    pub fn retire(&mut self, warp: u32, lanes: LaneMask) {
        let live = &mut self.live[warp as usize];
        self.live_count -= u32::from(*live != 0 && *live & !lanes == 0);
        *live &= !lanes;
    }

    #[inline]
    pub fn delivered(&self, warp: u32, result: usize) -> &Lanes {
        self.waits.get(warp as usize).and_then(|waits| waits.delivered.get(result)).unwrap_or(&[0; _])
    }

    pub fn waits_at(&self, warp: u32, lane: usize) -> WaitSite {
        self.waits[warp as usize].sites[lane]
    }

    /// Makes some of a call's lanes wait at it.
    pub fn block(&mut self, call: &Call, lanes: LaneMask) -> &mut Waits {
        let warp = call.warp as usize;
        self.blocked[warp] |= lanes;
        if self.waits.len() <= warp {
            self.waits.resize_with(self.count() as usize, Waits::default);
        }
        let waits = &mut self.waits[warp];
        let site = WaitSite { func: call.func, inst: call.inst, loc: call.data.loc };
        match lanes {
            ALL_LANES => waits.sites.fill(site),
            _ => {
                for lane in each_lane(lanes) {
                    waits.sites[lane] = site;
                }
            }
        }
        if waits.delivered.len() < call.data.results.len() {
            waits.delivered.resize(call.data.results.len(), [0; _]);
        }
        waits
    }

    /// How a call ends whose lanes were blocked, and may have been released at once.
    pub fn outcome(&self, call: &Call, results: &mut [Lanes]) -> Step {
        if self.blocked[call.warp as usize] & call.active != 0 {
            return Step::Blocked;
        }
        if !results.is_empty() {
            copy_lanes(call.active, &self.waits[call.warp as usize].delivered, results);
        }
        Step::Done
    }
}
