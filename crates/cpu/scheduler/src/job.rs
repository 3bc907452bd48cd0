//! What the workers of one launch share. They touch it once for each run of clusters, not for each block.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use softwarp_semantics::{Executable, Fault, Launch};

use crate::order::Order;

pub struct Job<'a> {
    pub launch: &'a Arc<Launch>,
    pub executable: &'a Arc<dyn Executable>,
    pub order: Order,
    /// The first place that nobody has claimed; it may pass the end.
    next: AtomicU64,
    /// Clusters that have ended. A worker adds its own before it waits for anything.
    pub finished: AtomicU64,
    /// Clusters that have spun, and not yet ended.
    pub parked: AtomicU64,
    /// Workers whose blocks do something.
    pub busy_workers: AtomicU32,
    /// Threads of the pool that hold a reference to this job.
    pub helpers: AtomicU32,
    /// How many clusters the hardware holds at once, if anybody has had to ask.
    resident: OnceLock<u64>,
    fault: OnceLock<Fault>,
}

impl<'a> Job<'a> {
    pub fn new(launch: &'a Arc<Launch>, executable: &'a Arc<dyn Executable>) -> Self {
        Self {
            launch,
            executable,
            order: Order::new(launch),
            next: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            parked: AtomicU64::new(0),
            busy_workers: AtomicU32::new(0),
            helpers: AtomicU32::new(0),
            resident: OnceLock::new(),
            fault: OnceLock::new(),
        }
    }

    pub fn unclaimed(&self) -> u64 {
        self.order.count.saturating_sub(self.next.load(Ordering::Relaxed))
    }

    /// Takes the next places; none at the end of the grid.
    pub fn claim(&self, len: u64) -> Range<u64> {
        let start = self.next.fetch_add(len, Ordering::Relaxed);
        start..self.order.count.min(start + len)
    }

    /// Whether the hardware would have started the cluster in this place by now. It may say no too often until
    /// [`learn_residency`](Self::learn_residency) has been called.
    pub fn admits(&self, place: u64) -> bool {
        let resident = self.resident.get().copied().unwrap_or_else(|| self.order.surely_resident());
        self.launch.cooperative || place < self.finished.load(Ordering::Relaxed) + resident
    }

    pub fn learn_residency(&self) {
        let clusters = || u64::from(self.launch.resident_blocks() / self.order.blocks_per_cluster);
        self.resident.get_or_init(|| clusters().max(self.order.surely_resident()));
    }

    /// Whether so many clusters spin that the hardware would start no more.
    pub fn is_full(&self) -> bool {
        self.resident.get().is_some() && !self.admits(self.next.load(Ordering::Relaxed))
    }

    /// Keeps the first fault, and stops the other workers.
    pub fn fail(&self, fault: Fault) {
        self.fault.get_or_init(|| fault);
        self.launch.cancel.fetch_max(1, Ordering::Release);
    }

    pub fn into_outcome(self) -> Result<(), Fault> {
        self.fault.into_inner().map_or(Ok(()), Err)
    }
}
