//! Runs the blocks of a launch: on the calling thread, and on a pool of helpers if it takes long enough.
//!
//! The scheduler deals in clusters; without them, each block is a cluster of one. A worker claims runs of
//! neighbouring clusters and runs each to its end. Only when one spins does the worker keep it resident and start
//! others beside it, as many as the card would hold. So blocks can wait for each other on any number of cores, and
//! a launch always advances on its own thread, whatever other launches do to the pool.

mod cluster;
mod job;
mod order;
mod pace;
mod pool;
mod stall;
mod store;
mod worker;

use std::sync::Arc;

use softwarp_semantics::{Executable, Fault, Launch, trap};

pub use pool::cores;

/// Runs a launch to its end. After a fault, the launch's `cancel` word is set.
pub fn run(launch: &Arc<Launch>, executable: &Arc<dyn Executable>) -> Result<(), Fault> {
    trap::install();
    let job = job::Job::new(launch, executable);
    pool::with_offer(&job, |job| worker::work(job, None), |offer| worker::work(&job, Some(offer)));
    job.into_outcome()
}
