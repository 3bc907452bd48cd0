//! Notices that a worker's resident clusters get nowhere.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use softwarp_semantics::{Deadlock, Fault, FaultKind};

use crate::cluster::Cluster;
use crate::job::Job;

/// How long no cluster may end before it is worth finding out how many the hardware holds.
const RESIDENCY_DELAY: Duration = Duration::from_millis(10);

/// How long, and for how many rounds, nothing may change before the observer is asked about a deadlock.
const QUIET_TIME: Duration = Duration::from_millis(500);
const QUIET_ROUNDS: u32 = 16;

/// Counts a worker as busy for as long as it lives and its clusters do something.
pub struct StallDetector<'a> {
    job: &'a Job<'a>,
    /// How many clusters had ended, and since when.
    finished: Option<(u64, Instant)>,
    /// The activity of this worker's clusters and how many had ended, since when, and for how many rounds.
    activity: Option<((u64, u64), Instant, u32)>,
    busy: bool,
}

impl<'a> StallDetector<'a> {
    pub fn new(job: &'a Job) -> Self {
        let mut watch = Self { job, finished: None, activity: None, busy: false };
        watch.set_busy(true);
        watch
    }

    /// A cluster could not start, for all that is known of the hardware.
    pub fn refused(&mut self) {
        let finished = self.job.finished.load(Ordering::Relaxed);
        match self.finished {
            Some((before, since)) if before == finished => {
                if since.elapsed() > RESIDENCY_DELAY {
                    self.job.learn_residency();
                }
            }
            _ => self.finished = Some((finished, Instant::now())),
        }
    }

    /// One of this worker's clusters has started or ended.
    pub fn progressed(&mut self) {
        self.activity = None;
        self.set_busy(true);
    }

    /// A round has passed in which none did.
    pub fn idled(&mut self, parked: &[Cluster]) -> Result<(), Fault> {
        let Some(observer) = &self.job.launch.observer else { return Ok(()) };
        // Read first: a worker that leaves adds to `finished` before it stops being busy.
        let all_quiet = self.job.busy_workers.load(Ordering::Acquire) == 0;
        let finished = self.job.finished.load(Ordering::Relaxed);
        let now = (parked.iter().map(Cluster::activity).sum(), finished);
        let quiet = match &mut self.activity {
            Some((before, since, rounds)) if *before == now => {
                *rounds = rounds.saturating_add(1);
                *rounds > QUIET_ROUNDS && since.elapsed() > QUIET_TIME
            }
            activity => {
                *activity = Some((now, Instant::now(), 0));
                false
            }
        };
        self.set_busy(!quiet);
        if !(quiet && all_quiet) {
            return Ok(());
        }
        let order = &self.job.order;
        let spinning = self.job.parked.load(Ordering::Relaxed);
        let spinning_blocks = spinning * u64::from(order.blocks_per_cluster);
        let unstarted_blocks = order.count.saturating_sub(finished + spinning) * u64::from(order.blocks_per_cluster);
        let fault =
            parked[0].fault(|threads| FaultKind::Deadlock(Deadlock { threads, spinning_blocks, unstarted_blocks }));
        match &fault.kind {
            FaultKind::Deadlock(stall) if observer.is_deadlock(stall) => Err(fault),
            _ => Ok(()),
        }
    }

    fn set_busy(&mut self, busy: bool) {
        if self.job.launch.observer.is_some() && std::mem::replace(&mut self.busy, busy) != busy {
            match busy {
                true => self.job.busy_workers.fetch_add(1, Ordering::Release),
                false => self.job.busy_workers.fetch_sub(1, Ordering::Release),
            };
        }
    }
}

impl Drop for StallDetector<'_> {
    fn drop(&mut self) {
        self.set_busy(false);
    }
}
