//! Decides whether a launch is long enough to repay calling helpers.

use std::time::Instant;

use crate::job::Job;
use crate::pool::Offer;

/// The work, in nanoseconds, that makes one more helper worth waking.
const WORK_PER_HELPER: u64 = 20_000;

/// Kept by the thread that owns the launch.
pub struct Pace<'a> {
    offer: &'a Offer<'a>,
    started: Instant,
}

impl<'a> Pace<'a> {
    /// `cost` is what a cluster took the last time. An unknown kernel counts as slow.
    pub fn new(job: &Job, offer: &'a Offer<'a>, cost: Option<u64>) -> Self {
        let pace = Self { offer, started: Instant::now() };
        pace.call_helpers(job.order.count - 1, cost.unwrap_or(WORK_PER_HELPER));
        pace
    }

    /// Looks again, now that this thread has started so many clusters.
    pub fn review(&self, job: &Job, started: u64) {
        let unclaimed = job.unclaimed();
        if unclaimed > 0 && self.offer.can_grow() {
            self.call_helpers(unclaimed, self.cost(started));
        }
    }

    pub fn is_shared(&self) -> bool {
        self.offer.is_open()
    }

    /// Nanoseconds for each of the clusters that this thread has started.
    pub fn cost(&self, started: u64) -> u64 {
        self.started.elapsed().as_nanos() as u64 / started.max(1)
    }

    fn call_helpers(&self, clusters: u64, cost: u64) {
        self.offer.grow((clusters.saturating_mul(cost) / WORK_PER_HELPER).min(clusters));
    }
}
