//! A profile as data, whichever device it was taken on.
//!
//! Inside the user's process, something counts each launch by the [`rules`] and the classes of [`instruction`], and
//! hands [`Work`] and API calls to a [`Recorder`]. Afterwards [`Report::read`] turns the logs into a [`Report`]: times
//! from the [`model`] (or measured ones, where the log has them), a [`timeline`] and [`advice`], ready to [`render`]
//! or [`compare`]. Nothing here executes a kernel.

pub mod advice;
mod collect;
pub mod compare;
mod counter;
pub mod fragments;
pub mod instruction;
pub mod model;
pub mod nvtx;
mod queue;
pub mod record;
mod recorder;
pub mod render;
pub mod report;
pub mod rules;
mod saved;
pub mod timeline;
mod units;
mod window;
pub mod work;

#[cfg(test)]
mod fixtures;
#[cfg(test)]
mod tests;

pub use counter::{Counter, Counters};
pub use recorder::Recorder;
pub use report::Report;
pub use saved::SavedProfile;
pub use work::Work;
