//! Executable graphs: a private copy of a graph that can be launched and updated.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::schedule::Schedule;
use super::{Attachment, Graph, Node, NodeType};
use crate::stream::{Point, Points, StreamKind, Submission};
use crate::{Error, HostFunction, Result, Stream, Work, ensure, fresh_id};

const AUTO_FREE_ON_LAUNCH: u64 = 1;
const KNOWN_FLAGS: u64 = 0xf;

pub struct GraphExec {
    id: u64,
    flags: u64,
    graph: Arc<Graph>,
    state: Mutex<Launcher>,
}

#[derive(Default)]
struct Launcher {
    /// `None` after a change.
    schedule: Option<Schedule>,
    disabled: FxHashSet<u64>,
    /// The streams of the lanes after the first.
    branches: Vec<Arc<Stream>>,
    /// The end of the last launch, which the next one follows in whatever stream.
    last_launch: Option<Point>,
}

/// Why a graph cannot update an executable, and the node of that graph at which the two differ.
pub struct UpdateFailure {
    pub reason: UpdateReason,
    pub node: Option<Arc<Node>>,
}

/// Numbered as in both APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateReason {
    TopologyChanged = 2,
    NodeTypeChanged = 3,
    ParametersChanged = 5,
    AttributesChanged = 8,
}

impl GraphExec {
    /// `flags` are numbered as in both APIs.
    pub fn new(graph: &Graph, flags: u64) -> Result<Arc<Self>> {
        ensure(flags & !KNOWN_FLAGS == 0, Error::InvalidValue)?;
        let graph = graph.snapshot();
        let state = Launcher { schedule: Some(Schedule::new(&graph, &|_| true)?), ..Launcher::default() };
        Ok(Arc::new(Self { id: fresh_id(), flags, graph, state: Mutex::new(state) }))
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn flags(&self) -> u64 {
        self.flags
    }

    pub fn launch(&self, stream: &Arc<Stream>) -> Result<()> {
        stream.check()?;
        stream.forbid_capture()?;
        stream.make_room();
        let Launcher { schedule, disabled, branches, last_launch } = &mut *self.state.lock();
        let schedule = match schedule {
            Some(schedule) => schedule,
            None => schedule.insert(Schedule::new(&self.graph, &|node| !disabled.contains(&node.id))?),
        };
        self.account_for_memory(schedule, stream)?;
        let is_foreign = |branch: &mut Arc<Stream>| !Arc::ptr_eq(branch.context(), stream.context());
        for branch in branches.extract_if(.., is_foreign) {
            branch.destroy();
        }
        let lanes = schedule.lane_ends.len().max(1);
        branches.resize_with(branches.len().max(lanes - 1), || {
            Stream::unlisted(stream.context(), StreamKind::NonBlocking, 0)
        });

        let start = stream.enqueue(Work::Empty, last_launch.take().into_iter().collect(), Submission::Node);
        let mut points: Vec<Point> = Vec::with_capacity(schedule.steps.len());
        for step in &schedule.steps {
            let mut after: Points = step.after.iter().map(|&earlier| points[earlier].clone()).collect();
            let lane = if step.lane == 0 { stream } else { &branches[step.lane - 1] };
            if step.lane != 0 && after.is_empty() {
                after.push(start.clone());
            }
            points.push(lane.enqueue(step.work.clone(), after, Submission::Node));
        }
        let ends = schedule.lane_ends.iter().skip(1).map(|&end| points[end].clone()).collect();
        let join = match &schedule.attachments[..] {
            [] => Work::Empty,
            attachments => Work::Host(Arc::new(KeepAlive { _attachments: attachments.to_vec() })),
        };
        *last_launch = Some(stream.enqueue(join, ends, Submission::Node));
        Ok(())
    }

    /// Marks what the launch allocates as live, and what it frees as not.
    fn account_for_memory(&self, schedule: &Schedule, stream: &Stream) -> Result<()> {
        let memory = stream.context().platform().memory();
        let works = || schedule.steps.iter().map(|step| &step.work);
        let still_live = works().any(|work| matches!(work, Work::Allocate(allocation) if memory.is_live(allocation)));
        ensure(!still_live || self.flags & AUTO_FREE_ON_LAUNCH != 0, Error::InvalidValue)?;
        for work in works() {
            match work {
                Work::Allocate(allocation) => _ = memory.set_live(allocation, true),
                Work::Free(allocation) => memory.discard(allocation),
                _ => {}
            }
        }
        Ok(())
    }

    fn own(&self, node: &Node) -> Result<Arc<Node>> {
        self.graph.find_clone_of(node).ok_or(Error::InvalidValue)
    }

    /// The work that later launches do for `node`, a node of the graph that was instantiated.
    pub fn work(&self, node: &Node) -> Result<Work> {
        Ok(self.own(node)?.work())
    }

    /// Changes that work.
    pub fn set_work(&self, node: &Node, work: Work) -> Result<()> {
        let mut state = self.state.lock();
        let mut changes = Vec::new();
        pair_work(self.own(node)?, work, &mut changes).map_err(|_| Error::InvalidValue)?;
        state.apply(changes);
        Ok(())
    }

    pub fn is_enabled(&self, node: &Node) -> Result<bool> {
        Ok(!self.state.lock().disabled.contains(&self.switchable(node)?))
    }

    pub fn set_enabled(&self, node: &Node, enabled: bool) -> Result<()> {
        let id = self.switchable(node)?;
        let mut state = self.state.lock();
        if enabled {
            state.disabled.remove(&id)
        } else {
            state.disabled.insert(id)
        };
        state.schedule = None;
        Ok(())
    }

    fn switchable(&self, node: &Node) -> Result<u64> {
        let own = self.own(node)?;
        ensure(matches!(own.node_type(), NodeType::Kernel | NodeType::Copy | NodeType::Fill), Error::InvalidValue)?;
        Ok(own.id)
    }

    /// Takes the work of a graph of the same shape, whose nodes were created in the same order. A failure changes
    /// nothing.
    pub fn update(&self, graph: &Graph) -> Result<(), UpdateFailure> {
        let mut state = self.state.lock();
        let mut changes = Vec::new();
        pair_graphs(&self.graph, graph, &mut changes)?;
        state.apply(changes);
        let attachments = graph.body.lock().attachments.clone();
        self.graph.body.lock().attachments = attachments;
        Ok(())
    }
}

impl Launcher {
    fn apply(&mut self, changes: Vec<Change>) {
        for (node, work) in changes {
            *node.work.lock() = work;
        }
        self.schedule = None;
    }
}

impl Drop for GraphExec {
    fn drop(&mut self) {
        for branch in self.state.get_mut().branches.iter() {
            branch.destroy();
        }
    }
}

/// A node of the executable, and its new work.
type Change = (Arc<Node>, Work);

fn pair_graphs(own: &Graph, new: &Graph, changes: &mut Vec<Change>) -> Result<(), UpdateFailure> {
    let own_nodes = own.nodes();
    let new_nodes = new.nodes();
    if own_nodes.len() != new_nodes.len() {
        return Err(UpdateFailure { reason: UpdateReason::TopologyChanged, node: None });
    }
    let same_edges = own.dependency_lists().into_iter().zip(new.dependency_lists()).map(|(own, new)| own == new);
    for ((own, new), same_edges) in own_nodes.into_iter().zip(new_nodes).zip(same_edges) {
        let paired = if same_edges { pair_work(own, new.work(), changes) } else { Err(UpdateReason::TopologyChanged) };
        paired.map_err(|reason| UpdateFailure { reason, node: Some(new) })?;
    }
    Ok(())
}

fn pair_work(own: Arc<Node>, work: Work, changes: &mut Vec<Change>) -> Result<(), UpdateReason> {
    match (&own.work(), &work) {
        (Work::Graph(own), Work::Graph(new)) => {
            return pair_graphs(own, new, changes).map_err(|failure| failure.reason);
        }
        (own, new) if NodeType::of(own) != NodeType::of(new) => return Err(UpdateReason::NodeTypeChanged),
        (Work::Launch(own), Work::Launch(new)) if own.config().cooperative != new.config().cooperative => {
            return Err(UpdateReason::AttributesChanged);
        }
        (Work::Copy(own), Work::Copy(new)) if own.direction() != new.direction() => {
            return Err(UpdateReason::ParametersChanged);
        }
        _ => {}
    }
    changes.push((own, work));
    Ok(())
}

/// Holds a graph's attachments until its launch is complete.
struct KeepAlive {
    _attachments: Vec<Attachment>,
}

impl HostFunction for KeepAlive {
    fn call(&self) {}
}
