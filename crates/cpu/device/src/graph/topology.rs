//! Nodes and the edges between them, whatever the work `W` that the nodes stand for.

use std::any::Any;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Error, Hints, Result, fresh_id};

/// Something of the program's that must live as long as a graph, its copies and their launches.
pub type Attachment = Arc<dyn Any + Send + Sync>;

pub struct Graph<W> {
    pub(super) id: u64,
    pub(super) body: Mutex<Body<W>>,
    /// Whether it is the work of a node in another graph.
    pub(super) is_child: AtomicBool,
    /// Lives for as long as the graph's last executable does.
    pub(super) executable: Mutex<Weak<()>>,
}

pub(super) struct Body<W> {
    /// In the order of their creation, as are the edges.
    pub(super) nodes: Vec<Arc<Node<W>>>,
    pub(super) edges: Vec<Edge<W>>,
    pub(super) attachments: Vec<Attachment>,
}

#[derive(Clone)]
pub struct Edge<W> {
    pub from: Arc<Node<W>>,
    pub to: Arc<Node<W>>,
    /// The ports and kind of the edge, as both APIs lay them out. Every edge is run as a full dependency.
    pub data: EdgeData,
}

pub type EdgeData = [u8; 8];

pub struct Node<W> {
    pub(super) id: u64,
    pub(super) graph: Mutex<Weak<Graph<W>>>,
    /// The node that this one was cloned from.
    pub(super) original: Option<u64>,
    pub(super) work: Mutex<W>,
    pub(super) hints: Mutex<Hints>,
    pub(super) kept: Mutex<Option<Attachment>>,
}

impl<W: Clone> Graph<W> {
    pub fn new() -> Arc<Self> {
        let body = Body { nodes: Vec::new(), edges: Vec::new(), attachments: Vec::new() };
        Arc::new(Self {
            id: fresh_id(),
            body: Mutex::new(body),
            is_child: AtomicBool::new(false),
            executable: Mutex::default(),
        })
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn contains(&self, node: &Node<W>) -> bool {
        std::ptr::eq(node.graph.lock().as_ptr(), self)
    }

    pub fn nodes(&self) -> Vec<Arc<Node<W>>> {
        self.body.lock().nodes.clone()
    }

    pub fn edges(&self) -> Vec<Edge<W>> {
        self.body.lock().edges.clone()
    }

    pub fn roots(&self) -> Vec<Arc<Node<W>>> {
        let body = self.body.lock();
        let dependent: FxHashSet<u64> = body.edges.iter().map(|edge| edge.to.id).collect();
        body.nodes.iter().filter(|node| !dependent.contains(&node.id)).cloned().collect()
    }

    pub(super) fn new_node(self: &Arc<Self>, work: W, original: Option<u64>) -> Arc<Node<W>> {
        let graph = Mutex::new(Arc::downgrade(self));
        Arc::new(Node {
            id: fresh_id(),
            graph,
            original,
            work: Mutex::new(work),
            hints: Mutex::default(),
            kept: Mutex::default(),
        })
    }

    pub fn attach(&self, attachment: Attachment) {
        self.body.lock().attachments.push(attachment);
    }

    /// Takes back one attachment of `object`, if the graph has one.
    pub fn detach(&self, object: &Attachment) -> Option<Attachment> {
        let mut body = self.body.lock();
        let index = body.attachments.iter().position(|attached| Arc::ptr_eq(attached, object))?;
        Some(body.attachments.swap_remove(index))
    }

    /// The ids of `nodes` and of all that they depend on.
    pub(crate) fn ancestors(&self, nodes: &[Arc<Node<W>>]) -> FxHashSet<u64> {
        let mut dependencies: FxHashMap<u64, Vec<u64>> = FxHashMap::default();
        for edge in &self.body.lock().edges {
            dependencies.entry(edge.to.id).or_default().push(edge.from.id);
        }
        let mut pending: Vec<u64> = nodes.iter().map(|node| node.id).collect();
        let mut found = FxHashSet::default();
        while let Some(id) = pending.pop() {
            found.insert(id);
            pending.extend(dependencies.remove(&id).unwrap_or_default());
        }
        found
    }

    /// For each node, the positions of the nodes that it depends on.
    pub(super) fn dependency_lists(&self) -> Vec<Vec<usize>> {
        let body = self.body.lock();
        let positions: FxHashMap<u64, usize> = body.nodes.iter().map(|node| node.id).zip(0..).collect();
        let mut lists = vec![Vec::new(); body.nodes.len()];
        for edge in &body.edges {
            lists[positions[&edge.to.id]].push(positions[&edge.from.id]);
        }
        lists
    }
}

impl<W> Edge<W> {
    pub(super) fn ends(&self) -> (u64, u64) {
        (self.from.id, self.to.id)
    }
}

impl<W> Node<W> {
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Fails once the node or its graph has been destroyed.
    pub fn graph(&self) -> Result<Arc<Graph<W>>> {
        self.graph.lock().upgrade().ok_or(Error::InvalidValue)
    }

    pub fn hints(&self) -> &Mutex<Hints> {
        &self.hints
    }

    /// Keeps the storage behind pointers that a query has given out, in place of that of the last query.
    pub fn keep(&self, storage: Attachment) {
        *self.kept.lock() = Some(storage);
    }
}
