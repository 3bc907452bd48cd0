//! What the holders of each lock have accessed, and with which fences around it.

use rustc_hash::FxHashMap;
use softwarp_api_check::Mode;

use super::mbarrier::ThreadEvent;

/// The most accesses that are kept for one lock, and for one critical section.
pub const MAX_GUARDED: usize = 32;

const MAX_LOCKS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LockedAddress {
    /// The block whose shared memory it is, or `None` in global memory.
    pub block: Option<u32>,
    pub address: u64,
}

/// An access by the holder of a lock.
#[derive(Clone, Copy)]
pub struct GuardedAccess {
    pub event: ThreadEvent,
    pub location: LockedAddress,
    pub len: u64,
    pub mode: Mode,
    /// The widest level of a fence between taking the lock and this access, and between it and the release.
    pub acquired: Option<usize>,
    pub released: Option<usize>,
}

impl GuardedAccess {
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let [a, b] = [self, other].map(|access| access.location.address..access.location.address + access.len);
        let overlaps = self.location.block == other.location.block && a.start < b.end && b.start < a.end;
        overlaps && self.event.who != other.event.who && (self.mode.writes() || other.mode.writes())
    }

    pub fn repeats(&self, other: &Self) -> bool {
        (self.event.site, self.location, self.acquired) == (other.event.site, other.location, other.acquired)
    }
}

#[derive(Default)]
pub struct LockHistories(FxHashMap<LockedAddress, Vec<GuardedAccess>>);

impl LockHistories {
    pub fn of(&self, lock: LockedAddress) -> &[GuardedAccess] {
        self.0.get(&lock).map_or(&[], Vec::as_slice)
    }

    pub fn add(&mut self, lock: LockedAddress, accesses: &[GuardedAccess]) {
        if self.0.len() >= MAX_LOCKS && !self.0.contains_key(&lock) {
            return;
        }
        let history = self.0.entry(lock).or_default();
        for access in accesses {
            if history.len() < MAX_GUARDED && !history.iter().any(|old| old.repeats(access)) {
                history.push(*access);
            }
        }
    }
}
