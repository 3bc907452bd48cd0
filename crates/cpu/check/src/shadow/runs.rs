//! A compact form of a page's stamps, for as long as each byte belongs to one thread.
//!
//! Cells take 8 bytes for each element that is read, and 8 more if it is written. But most kernels give neighbouring
//! elements to neighbouring threads, whose stamps count up by one, so a block's part of a page is a single *run*: a
//! start, a length and the first stamp. No race is possible while that holds. The first access that breaks the pattern
//! turns the runs into cells.

use softwarp_api_check::Mode;

use super::cells::RangeAccess;
use super::stamp::StampLayout;

/// Enough for a page of bytes that blocks of 128 threads read and write. Each access looks at every run.
const MAX_RUNS: usize = 64;

#[derive(Clone, Copy)]
struct StampRun {
    start: u64,
    end: u64,
    stamp: u64,
    thread_shift: u8,
    writes: bool,
}

impl StampRun {
    #[inline]
    fn stamp_at(&self, address: u64) -> u64 {
        self.stamp + ((address - self.start) >> self.thread_shift)
    }

    /// Whether both would divide the bytes among threads at the same places.
    #[inline]
    fn is_in_step_with(&self, other: &Self) -> bool {
        self.thread_shift == other.thread_shift
            && (self.start ^ other.start).trailing_zeros() >= self.thread_shift.into()
    }
}

/// Oldest first.
#[derive(Default)]
pub struct StampRuns(Vec<StampRun>);

impl StampRuns {
    /// Records an access if it shares no byte with another thread's. Returns whether it did.
    #[inline]
    pub fn try_add(&mut self, access: &RangeAccess, layout: &StampLayout) -> bool {
        if access.mode.is_atomic() {
            return false;
        }
        let new = StampRun {
            start: access.address,
            end: access.address + access.len,
            stamp: access.stamp,
            thread_shift: access.thread_shift as u8,
            writes: access.mode.writes(),
        };
        let mut continued = None;
        let mut replaces_stamps = false;
        for (index, old) in self.0.iter().enumerate() {
            if old.start < new.end && new.start < old.end {
                let shared = old.start.max(new.start);
                if !old.is_in_step_with(&new) || layout.who(old.stamp_at(shared)) != layout.who(new.stamp_at(shared)) {
                    return false;
                }
                replaces_stamps |= old.writes == new.writes;
            } else if old.end == new.start
                && old.is_in_step_with(&new)
                && old.stamp_at(old.end) == new.stamp
                && old.writes == new.writes
            {
                continued = Some(index);
            }
        }
        // A run that replaces stamps must come after them in the list.
        match continued.filter(|_| !replaces_stamps) {
            Some(index) => self.0[index].end = new.end,
            None if self.0.len() < MAX_RUNS => self.0.push(new),
            None => return false,
        }
        true
    }

    pub fn has_write(&self, address: u64, len: u64) -> bool {
        self.0.iter().any(|run| run.writes && run.start < address + len && address < run.end)
    }

    pub fn drain(&mut self) -> impl Iterator<Item = RangeAccess<'static>> {
        self.0.drain(..).map(|run| RangeAccess {
            address: run.start,
            len: run.end - run.start,
            stamp: run.stamp,
            thread_shift: run.thread_shift.into(),
            mode: Mode::new(run.writes, false),
            values: &[],
        })
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shape::Thread;

    #[test]
    fn a_block_is_one_run_until_a_thread_touches_its_neighbours_element() {
        let layout = StampLayout::new(64, 4, 1).unwrap();
        let warp = |address, thread, writes| RangeAccess {
            address,
            len: 128,
            stamp: layout.pack(Thread { block: 0, thread }, u32::from(writes), false, 1),
            thread_shift: 2,
            mode: Mode::new(writes, false),
            values: &[],
        };
        let mut runs = StampRuns::default();
        for access in [warp(0, 0, false), warp(0, 0, true), warp(128, 32, false), warp(128, 32, true)] {
            assert!(runs.try_add(&access, &layout));
        }
        assert!(!runs.try_add(&warp(4, 0, false), &layout));
        assert_eq!(
            runs.drain().map(|run| (run.len, run.mode.writes())).collect::<Vec<_>>(),
            [(256, false), (256, true)]
        );
    }
}
