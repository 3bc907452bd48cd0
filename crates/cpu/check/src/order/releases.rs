//! What has been released through each atomic variable.

use rustc_hash::FxHashMap;

use super::clock::VectorClock;

/// A release reaches only the threads within its scope, so each block and each cluster has an entry of its own.
#[derive(Default)]
pub struct ReleaseClocks {
    released: FxHashMap<(u64, usize, u32), VectorClock>,
}

impl ReleaseClocks {
    /// `group` is the block or cluster at this level. A later write that is no read-modify-write keeps the earlier
    /// releases too, which can only hide a race.
    pub fn release(&mut self, address: u64, level: usize, group: u32, clock: &VectorClock) {
        self.released.entry((address, level, group)).or_default().join(clock);
    }

    pub fn released(&self, address: u64, level: usize, group: u32) -> Option<VectorClock> {
        self.released.get(&(address, level, group)).cloned()
    }

    pub fn clear(&mut self) {
        self.released.clear();
    }
}
