//! The helper threads, one fewer than there are cores. They start when first needed, and spin briefly before
//! they sleep, so that a train of launches wakes nobody.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Once};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use softwarp_os::process;

use crate::job::Job;

const SPIN_TIME: Duration = Duration::from_micros(100);

/// Generated code keeps its spills on the stack.
const STACK_SIZE: usize = 8 << 20;

static POOL: Pool =
    Pool { offers: Mutex::new(Vec::new()), seats: AtomicU64::new(0), offered: Condvar::new(), left: Condvar::new() };

struct Pool {
    offers: Mutex<Vec<Seats>>,
    /// The sum over `offers`, for helpers to spin on.
    seats: AtomicU64,
    offered: Condvar,
    /// The last helper has left some job.
    left: Condvar,
}

/// What a helper does with a job.
type Task = fn(&Job);

/// How many more helpers may join a job.
struct Seats {
    job: *const Job<'static>,
    task: Task,
    count: u64,
}

// SAFETY: a job is `Sync`, and its `Offer` keeps it alive.
unsafe impl Send for Seats where Job<'static>: Sync {}

/// The cores that this process may use.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// The owner's hold on a job that helpers may join.
pub struct Offer<'a> {
    job: &'a Job<'a>,
    task: Task,
    /// How many helpers have been called.
    called: Cell<u64>,
}

/// Runs `body`, then waits for any helpers that it called to leave the job.
pub fn with_offer(job: &Job, task: Task, body: impl FnOnce(&Offer)) {
    body(&Offer { job, task, called: Cell::new(0) });
}

impl Offer<'_> {
    pub fn is_open(&self) -> bool {
        self.called.get() > 0
    }

    pub fn can_grow(&self) -> bool {
        self.called.get() + 1 < cores() as u64
    }

    /// Calls helpers until this many have been called, as far as there are any.
    pub fn grow(&self, helpers: u64) {
        let count = helpers.min(cores() as u64 - 1).saturating_sub(self.called.get());
        // The child of a `fork` has none of the helpers.
        if count == 0 || process::is_forked_child() {
            return;
        }
        start_helpers();
        self.called.set(self.called.get() + count);
        let mut offers = POOL.offers.lock();
        offers.push(Seats { job: self.pointer(), task: self.task, count });
        POOL.seats.fetch_add(count, Ordering::Relaxed);
        drop(offers);
        for _ in 0..count {
            POOL.offered.notify_one();
        }
    }

    fn pointer(&self) -> *const Job<'static> {
        std::ptr::from_ref(self.job).cast()
    }
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        if !self.is_open() {
            return;
        }
        let mut offers = POOL.offers.lock();
        let untaken = offers.extract_if(.., |seats| seats.job == self.pointer()).map(|seats| seats.count).sum();
        POOL.seats.fetch_sub(untaken, Ordering::Relaxed);
        drop(offers);
        let alone = || self.job.helpers.load(Ordering::Acquire) == 0;
        if !spin_until(alone) {
            POOL.left.wait_while(&mut POOL.offers.lock(), |_| !alone());
        }
    }
}

fn start_helpers() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        process::watch_for_fork();
        for _ in 1..cores() {
            // Launches do not depend on helpers, so one that cannot start is only missed for its speed.
            let _ = std::thread::Builder::new().name("softwarp-worker".into()).stack_size(STACK_SIZE).spawn(help);
        }
    });
}

fn help() {
    process::block_program_signals();
    loop {
        spin_until(|| POOL.seats.load(Ordering::Relaxed) > 0);
        let mut offers = POOL.offers.lock();
        let Some(seats) = offers.first_mut() else {
            POOL.offered.wait(&mut offers);
            continue;
        };
        // SAFETY: the offer is still listed, and its owner will not free the job until `helpers` is back at 0.
        let job = unsafe { &*seats.job };
        let task = seats.task;
        job.helpers.fetch_add(1, Ordering::Relaxed);
        POOL.seats.fetch_sub(1, Ordering::Relaxed);
        seats.count -= 1;
        if seats.count == 0 {
            offers.remove(0);
        }
        drop(offers);
        task(job);
        if job.helpers.fetch_sub(1, Ordering::Release) == 1 {
            // The lock orders this after the owner's last look at the count, if it is about to sleep.
            drop(POOL.offers.lock());
            POOL.left.notify_all();
        }
    }
}

/// Returns whether the condition came true in time.
fn spin_until(condition: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() > SPIN_TIME {
            return false;
        }
        std::hint::spin_loop();
    }
    true
}
