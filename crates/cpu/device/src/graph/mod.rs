//! Graphs: as programs build and inspect them, and as they are launched.

mod exec;
mod nodes;
mod schedule;
pub(crate) mod topology;

pub use exec::{GraphExec, UpdateFailure, UpdateReason};
pub use nodes::{Edge, Graph, Node, NodeType};
pub use topology::{Attachment, EdgeData};
