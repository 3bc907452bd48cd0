//! What is known about a kernel when a gang of a given shape runs it.

mod divergence;
mod liveness;
mod pattern;
mod shape;
mod suspension;
mod transfer;

pub use divergence::Divergence;
pub use liveness::Liveness;
pub use pattern::Pattern;
pub use shape::{Shape, Shapes, Table};
pub use suspension::{Suspension, suspensions};
pub use transfer::thread_index;
