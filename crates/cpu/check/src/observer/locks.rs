//! Finds a lock holder's missing fence, whichever holder came first in this run.
//!
//! Happens-before sees only one order of the holders, in which the first needs no fence after taking the lock and the
//! last none before releasing it. But a lock could as well have been taken the other way round. So each holder's
//! accesses are kept with the fences around them, and those that conflict are tested in the reverse order too.
//!
//! A *lock* is a word that a thread changes by an atomic whose result it tests, and later sets back. A slot that is
//! claimed once, or handed on in another state, has only one possible order and is left alone. So is a lock that one
//! thread holds across a barrier, on behalf of others.

use softwarp_analysis::memory_op::MemoryOp;
use softwarp_semantics::{LaneMask, Lanes, each_lane};

use super::block::{CheckedBlock, CriticalSection};
use super::probe::{AccessDetails, LaneRun, Storage};
use super::races::{acquires, releases};
use crate::order::level;
use crate::shadow::{ClusterShadow, GuardedAccess, LockedAddress, MAX_GUARDED};

impl CheckedBlock {
    /// `args` are the address, and the value that was found there.
    pub(super) fn take_locks(
        &mut self,
        cluster: &ClusterShadow,
        op: &MemoryOp,
        free: u64,
        warp: u32,
        lanes: LaneMask,
        args: &[Lanes],
    ) {
        for lane in each_lane(lanes).filter(|&lane| args[1][lane] == free) {
            let Some((place, address)) = self.locate_atomic(cluster, op, args[0][lane]) else { continue };
            let lock = self.locked_address(place, address);
            let thread = self.who(warp, lane).thread;
            // The thread has yet to acquire what it found, so all that it follows now, it follows without the lock.
            let is_unordered = |old: &&GuardedAccess| {
                !self.order.happens_before(thread, old.event.who.block, old.event.who.thread, old.event.time)
            };
            let earlier = self.launch.locks.lock().of(lock).iter().filter(is_unordered).copied().collect();
            let acquired = acquires(op.access.ordering).then(|| level(op.access.scope));
            self.sections.insert(thread, CriticalSection { lock, free, acquired, accesses: Vec::new(), earlier });
        }
    }

    pub(super) fn guard_accesses(&mut self, run: &LaneRun, details: &AccessDetails) {
        let len = run.len / run.lanes as u64;
        for index in 0..run.lanes {
            let event = self.event(self.who(details.warp, run.first_lane + index), details.site);
            let location = self.locked_address(run.place, run.address + index as u64 * len);
            let Some(section) = self.sections.get_mut(&event.who.thread) else { continue };
            let access =
                GuardedAccess { event, location, len, mode: details.mode, acquired: section.acquired, released: None };
            section.accesses.retain(|old| !old.repeats(&access));
            if section.accesses.len() < MAX_GUARDED && location != section.lock {
                section.accesses.push(access);
            }
        }
    }

    pub(super) fn fence_in_sections(
        &mut self,
        warp: u32,
        lanes: LaneMask,
        level: usize,
        (acquires, releases): (bool, bool),
    ) {
        for lane in each_lane(if self.sections.is_empty() { 0 } else { lanes }) {
            let Some(section) = self.sections.get_mut(&(32 * warp + lane as u32)) else { continue };
            section.acquired = section.acquired.max(acquires.then_some(level));
            for access in &mut section.accesses {
                access.released = access.released.max(releases.then_some(level));
            }
        }
    }

    /// `args` are the address, and the value that is about to be written there.
    pub(super) fn release_locks(
        &mut self,
        cluster: &ClusterShadow,
        op: &MemoryOp,
        warp: u32,
        lanes: LaneMask,
        args: &[Lanes],
    ) {
        self.fence_in_sections(warp, lanes, level(op.access.scope), (false, releases(op.access.ordering)));
        for lane in each_lane(if self.sections.is_empty() { 0 } else { lanes }) {
            let Some((place, address)) = self.locate_atomic(cluster, op, args[0][lane]) else { continue };
            let lock = self.locked_address(place, address);
            let thread = self.who(warp, lane).thread;
            if self.sections.get(&thread).is_some_and(|section| section.lock == lock)
                && let Some(section) = self.sections.remove(&thread)
                && section.free == args[1][lane]
            {
                self.check_reverse_order(&section);
                self.launch.locks.lock().add(lock, &section.accesses);
            }
        }
    }

    fn check_reverse_order(&self, section: &CriticalSection) {
        let cluster_blocks = self.launch.shape.cluster_blocks();
        for later in &section.accesses {
            for earlier in section.earlier.iter().filter(|earlier| earlier.conflicts_with(later)) {
                let [a, b] = [earlier, later].map(|access| access.event.who.block);
                let needed = Some(usize::from(a != b) + usize::from(a / cluster_blocks != b / cluster_blocks));
                if later.released < needed || earlier.acquired < needed {
                    self.launch.report_lock_race([earlier, later]);
                }
            }
        }
    }

    fn locked_address(&self, place: Storage, address: u64) -> LockedAddress {
        let block = if let Storage::Shared(rank) = place { Some(self.block_of_rank(rank)) } else { None };
        LockedAddress { block, address }
    }
}
