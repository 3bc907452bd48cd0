//! What is remembered of an mbarrier, and of the asynchronous accesses that are in flight.

use crate::order::ThreadClocks;
use crate::shape::Thread;

/// Shared memory that an asynchronous copy or product is using.
#[derive(Clone, Copy, Debug)]
pub struct AsyncRange {
    pub issuer: Thread,
    pub rank: usize,
    pub offset: u64,
    pub len: u64,
    pub writes: bool,
}

impl AsyncRange {
    pub fn holds(&self, rank: usize, offset: u64) -> bool {
        self.rank == rank && offset.wrapping_sub(self.offset) < self.len
    }
}

/// One instruction that one thread has executed.
#[derive(Clone, Copy, Debug)]
pub struct ThreadEvent {
    pub who: Thread,
    pub site: u32,
    pub time: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum MbarrierInit {
    Done(ThreadEvent),
    /// It has not been initialised, and this has used it.
    Missing(ThreadEvent),
}

/// A copy passes through three lists: `issued` until its bytes have come, `counted` until the phase ends, and
/// `delivered` until a thread has waited for that phase.
#[derive(Default)]
pub struct MbarrierShadow {
    /// What has been released up to now, and up to the end of the last phase.
    pub arriving: ThreadClocks,
    pub completed: ThreadClocks,
    /// How many phases have ended.
    pub phase: u64,
    /// Whether any thread's wait has passed.
    pub was_passed: bool,
    /// Each with the phase in which it was issued.
    pub issued: Vec<(AsyncRange, u64)>,
    pub counted: Vec<(AsyncRange, u64)>,
    pub delivered: Vec<(AsyncRange, u64)>,
}
