//! What has been released through each atomic variable.

use rustc_hash::FxHashMap;

use super::Clock;

/// A release reaches only the threads within its scope, so each block and each cluster has an entry of its own.
#[derive(Default)]
pub struct Flags {
    released: FxHashMap<(u64, usize, u32), Clock>,
}

impl Flags {
    /// `group` is the block or cluster at this level. A later write that is no read-modify-write keeps the earlier
    /// releases too, which can only hide a race.
    pub fn release(&mut self, address: u64, level: usize, group: u32, clock: &Clock) {
        self.released.entry((address, level, group)).or_default().absorb(clock);
    }

    pub fn released(&self, address: u64, level: usize, group: u32) -> Option<Clock> {
        self.released.get(&(address, level, group)).cloned()
    }

    pub fn clear(&mut self) {
        self.released.clear();
    }
}
