//! Nodes, as both APIs name them.

use std::sync::Arc;

use softwarp_device::{Graph, Node, Result, Work};

use crate::abi::{In, Out};
use crate::handle::Handle;

pub type NodeList = In<Handle<Node>>;

pub fn nodes_at(handles: NodeList, count: usize) -> Result<Vec<Arc<Node>>> {
    handles.slice(count)?.iter().map(|handle| handle.get()).collect()
}

/// Adds a node, for every function that does so.
pub fn add(node: Out<Handle<Node>>, graph: Handle<Graph>, after: NodeList, count: usize, work: Work) -> Result<()> {
    node.set_with(|| Ok(Handle::lend(&graph.get()?.add(work, &nodes_at(after, count)?)?)))
}
