//! Graphs.

pub mod exec;
mod handles;
pub mod nodes;
pub mod params;
pub mod topology;
pub mod user_object;

pub use handles::{NodeList, add, nodes_at};
