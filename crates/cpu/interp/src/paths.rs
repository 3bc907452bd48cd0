//! Where the lanes of a warp stand, and which of them run next.

use softwarp_semantics::LaneMask;

use crate::frames::{Frames, ProgramCounter};

/// Lanes that stand at the same step of the same call.
#[derive(Clone, Copy)]
pub struct Path {
    pub point: ProgramCounter,
    pub lanes: LaneMask,
}

/// Every live lane is in one of the lists, unless it is running.
#[derive(Default)]
pub struct Paths {
    pub ready: Vec<Path>,
    /// Paths that spin, and have given way until the warp's next turn.
    pub yielded: Vec<Path>,
    /// At the step that blocked them.
    pub blocked: Vec<Path>,
}

impl Paths {
    pub fn reset(&mut self, lanes: LaneMask) {
        self.ready.clear();
        self.yielded.clear();
        self.blocked.clear();
        self.add(ProgramCounter::START, lanes);
    }

    /// Makes lanes ready, joining any that stand at the same point.
    #[inline]
    pub fn add(&mut self, point: ProgramCounter, lanes: LaneMask) {
        match self.ready.iter_mut().find(|path| path.point == point) {
            Some(path) => path.lanes |= lanes,
            None => self.ready.push(Path { point, lanes }),
        }
    }

    #[inline]
    pub fn take_earliest(&mut self, frames: &Frames) -> Option<Path> {
        let earliest =
            (0..self.ready.len()).min_by(|&a, &b| frames.compare(self.ready[a].point, self.ready[b].point))?;
        Some(self.ready.swap_remove(earliest))
    }

    pub fn yield_earliest(&mut self, frames: &Frames) {
        let earliest = self.take_earliest(frames);
        self.yielded.extend(earliest);
    }

    pub fn recall_yielded(&mut self) {
        while let Some(path) = self.yielded.pop() {
            self.add(path.point, path.lanes);
        }
    }

    /// Takes lanes that stand together and are not `still_blocked`.
    pub fn take_released(&mut self, still_blocked: LaneMask) -> Option<Path> {
        let index = self.blocked.iter().position(|path| path.lanes & !still_blocked != 0)?;
        let path = self.blocked[index];
        self.blocked[index].lanes &= still_blocked;
        if self.blocked[index].lanes == 0 {
            self.blocked.swap_remove(index);
        }
        Some(Path { lanes: path.lanes & !still_blocked, ..path })
    }
}
