//! What is known about a kernel when a gang of a given shape runs it.

mod cuts;
mod divergence;
mod liveness;
mod pattern;
mod shape;
mod transfer;

pub use cuts::{Cut, cuts};
pub use divergence::Divergence;
pub use liveness::Liveness;
pub use pattern::Pattern;
pub use shape::{Shape, Shapes, Table};
pub use transfer::thread_index;
