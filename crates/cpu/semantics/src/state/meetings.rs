//! Warp operations that some of their lanes have reached.

use softwarp_ir::intrinsic::WarpOp;

use crate::{LaneMask, Lanes};

/// The most operands of a warp operation.
const MAX_ARGS: usize = 4;

/// The lanes of one warp that wait for others, with their operands.
#[derive(Default)]
pub struct Meetings {
    pub open: Vec<Meeting>,
    pub args: [Lanes; MAX_ARGS],
}

/// Lanes meet if they give the same operation and the same mask.
#[derive(Clone, Copy)]
pub struct Meeting {
    pub op: WarpOp,
    pub members: LaneMask,
    pub present: LaneMask,
}

impl Meetings {
    pub fn clear(&mut self) {
        self.open.clear();
    }

    pub fn join(&mut self, op: WarpOp, members: LaneMask, lanes: LaneMask) {
        match self.open.iter_mut().find(|meeting| (meeting.op, meeting.members) == (op, members)) {
            Some(meeting) => meeting.present |= lanes,
            None => self.open.push(Meeting { op, members, present: lanes }),
        }
    }

    pub fn take_complete(&mut self, live: LaneMask) -> Option<Meeting> {
        let index = self.open.iter().position(|meeting| meeting.missing(live) == 0)?;
        Some(self.open.swap_remove(index))
    }
}

impl Meeting {
    pub fn missing(self, live: LaneMask) -> LaneMask {
        self.members & live & !self.present
    }
}
