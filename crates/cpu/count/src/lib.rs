//! Counts what each launch does on the CPU device.
//!
//! A kernel is lowered with a mark before each PTX instruction, and `instrument` turns that into code which counts
//! and a `CountPlan` that says what the counts mean. Whatever does not depend on addresses costs one inline count for each
//! basic block. Addresses go to an `observer`, which has usually seen their `pattern` before. The [`Profiler`] hands
//! the result to `softwarp-profile`, which knows nothing of engines.
//!
//! The time model needs more than counts. Before a kernel runs, `steps`, `merges` and `latency` guess what ptxas makes
//! of it. While it runs, `locality` and `pipeline` follow its addresses and its asynchronous copies.

#![forbid(unsafe_code)]

mod counting;
mod estimator;
mod instrument;
mod latency;
mod locality;
mod merges;
mod observer;
mod pattern;
mod pipeline;
mod plan;
mod profiler;
mod reuse;
mod sample;
mod spinning;
mod steps;
mod tally;

pub use estimator::Estimator;
pub use profiler::Profiler;
