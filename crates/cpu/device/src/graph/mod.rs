//! Graphs: as programs build and inspect them, and as they are launched.

mod exec;
mod nodes;
mod schedule;
pub(crate) mod topology;
mod update;

pub use exec::{GraphExec, InstantiateFailure};
pub use nodes::{Edge, Graph, Node, NodeType};
pub use topology::{Attachment, EdgeData};
pub use update::{UpdateFailure, UpdateReason};
