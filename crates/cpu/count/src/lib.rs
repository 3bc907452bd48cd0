//! Counts what each launch does on the CPU device.
//!
//! A kernel is lowered with a mark before each PTX instruction, and `instrument` turns that into code which counts
//! and a `CountPlan` that says what the counts mean. Whatever does not depend on addresses costs one inline count for each
//! basic block. Addresses go to an `observer`, which has usually seen their `pattern` before. The [`Profiler`] hands
//! the result to `softwarp-profile`, which knows nothing of engines.

#![forbid(unsafe_code)]

mod counting;
mod estimator;
mod instrument;
mod locality;
mod observer;
mod pattern;
mod plan;
mod profiler;
mod tally;
mod transfers;

pub use estimator::Estimator;
pub use profiler::Profiler;
