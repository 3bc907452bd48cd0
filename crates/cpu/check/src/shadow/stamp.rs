//! One access in one word: who made it, where in the code, and when.

use crate::shape::Thread;

/// A launch that leaves fewer bits than these for the time is not checked for races.
const MIN_TIME_BITS: u32 = 12;

/// From the lowest bit up: the thread, whether the access is atomic, the site, the block, the time. Each field is as
/// wide as the launch needs. No access has the stamp 0.
#[derive(Clone, Copy, Debug)]
pub struct StampLayout {
    atomic_shift: u32,
    block_shift: u32,
    time_shift: u32,
}

impl StampLayout {
    pub fn new(threads: u32, sites: usize, blocks: u64) -> Option<Self> {
        let bits = |count: u64| count.next_power_of_two().ilog2();
        let atomic_shift = bits(threads.max(32).into());
        let block_shift = atomic_shift + 1 + bits(sites as u64);
        let time_shift = block_shift + bits(blocks);
        (bits(blocks) <= 32 && time_shift + MIN_TIME_BITS <= 64).then_some(Self {
            atomic_shift,
            block_shift,
            time_shift,
        })
    }

    /// The stamp of the next thread is one more.
    #[inline]
    pub fn pack(&self, who: Thread, site: u32, atomic: bool, time: u64) -> u64 {
        let code = u64::from(site) << 1 | u64::from(atomic);
        time << self.time_shift
            | u64::from(who.block) << self.block_shift
            | code << self.atomic_shift
            | u64::from(who.thread)
    }

    /// The time of an asynchronous access that nobody has waited for, which is before nothing.
    #[inline]
    pub fn in_flight(&self) -> u64 {
        u64::MAX >> self.time_shift
    }

    /// The lowest stamp of this time.
    #[inline]
    pub fn first_at(&self, time: u64) -> u64 {
        time << self.time_shift
    }

    #[inline]
    pub fn thread_mask(&self) -> u64 {
        self.atomic_mask() - 1
    }

    #[inline]
    pub fn atomic_mask(&self) -> u64 {
        1 << self.atomic_shift
    }

    #[inline]
    pub fn block_mask(&self) -> u64 {
        (1 << self.time_shift) - (1 << self.block_shift)
    }

    #[inline]
    pub fn who(&self, stamp: u64) -> Thread {
        Thread {
            block: ((stamp & self.block_mask()) >> self.block_shift) as u32,
            thread: (stamp & self.thread_mask()) as u32,
        }
    }

    #[inline]
    pub fn site(&self, stamp: u64) -> u32 {
        ((stamp % (1 << self.block_shift)) >> (self.atomic_shift + 1)) as u32
    }

    #[inline]
    pub fn is_atomic(&self, stamp: u64) -> bool {
        stamp & self.atomic_mask() != 0
    }

    #[inline]
    pub fn time(&self, stamp: u64) -> u64 {
        stamp >> self.time_shift
    }
}
