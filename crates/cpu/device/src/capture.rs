//! Stream capture: work goes into a graph in place of the stream, and some calls are forbidden meanwhile.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::stream::Kind;
use crate::{Context, Error, Graph, Node, Result, Stream, Work, ensure, fresh_id};

/// Whose calls a capture forbids; and, for a thread, whose captures it heeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureMode {
    Global,
    ThreadLocal,
    Relaxed,
}

thread_local! {
    static THREAD_MODE: Cell<CaptureMode> = const { Cell::new(CaptureMode::Global) };
    static THREAD_ID: u64 = fresh_id();
}

impl CaptureMode {
    pub fn from_number(number: u32) -> Result<Self> {
        [Self::Global, Self::ThreadLocal, Self::Relaxed].get(number as usize).copied().ok_or(Error::InvalidValue)
    }

    /// Makes this the calling thread's mode, and returns the one before.
    pub fn exchange(self) -> Self {
        THREAD_MODE.replace(self)
    }
}

struct Capture {
    id: u64,
    graph: Arc<Graph>,
    mode: CaptureMode,
    thread: u64,
    /// The stream that began it, then those that joined. Empty once it has ended.
    streams: Mutex<Vec<Arc<Stream>>>,
    invalidated: AtomicBool,
}

/// A place in a capture: the nodes that the next one will depend on.
#[derive(Clone)]
pub struct Capturing {
    capture: Arc<Capture>,
    frontier: Vec<Arc<Node>>,
}

impl Capturing {
    pub fn id(&self) -> u64 {
        self.capture.id
    }

    pub fn graph(&self) -> &Arc<Graph> {
        &self.capture.graph
    }

    pub fn dependencies(&self) -> &[Arc<Node>] {
        &self.frontier
    }

    pub fn is_invalidated(&self) -> bool {
        self.capture.invalidated.load(Ordering::Relaxed)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.capture.streams.lock().is_empty()
    }

    /// Spoils the capture, and passes on the error that did so.
    pub(crate) fn invalidate(&self, error: Error) -> Error {
        self.capture.invalidated.store(true, Ordering::Relaxed);
        error
    }

    fn add_dependencies(&mut self, nodes: Vec<Arc<Node>>) {
        for node in nodes {
            if !self.frontier.iter().any(|known| Arc::ptr_eq(known, &node)) {
                self.frontier.push(node);
            }
        }
    }
}

/// The captures that are going on in the process.
#[derive(Default)]
pub(crate) struct Captures {
    count: AtomicUsize,
    list: Mutex<Vec<Arc<Capture>>>,
}

impl Captures {
    fn any(&self) -> bool {
        self.count.load(Ordering::Relaxed) > 0
    }

    fn matching(&self, filter: impl Fn(&Capture) -> bool) -> Vec<Arc<Capture>> {
        if !self.any() {
            return Vec::new();
        }
        self.list.lock().iter().filter(|capture| filter(capture)).cloned().collect()
    }

    /// Spoils the captures that `filter` picks, and fails with `error` if there are any.
    fn forbid(&self, error: Error, filter: impl Fn(&Capture) -> bool) -> Result<()> {
        let spoiled = self.matching(filter);
        for capture in spoiled.iter() {
            capture.invalidated.store(true, Ordering::Relaxed);
        }
        ensure(spoiled.is_empty(), error)
    }

    /// For calls that would wait for every stream of `context`.
    pub fn forbid_in(&self, context: &Context) -> Result<()> {
        self.forbid(Error::StreamCaptureUnsupported, |capture| capture.has_stream(context, |_| true))
    }

    pub fn abandon_in(&self, context: &Context) {
        for capture in self.matching(|capture| capture.has_stream(context, |_| true)) {
            self.finish(&capture);
        }
    }

    /// Takes every stream out of the capture, and returns where each had got to.
    fn finish(&self, capture: &Arc<Capture>) -> Vec<Capturing> {
        let mut list = self.list.lock();
        list.retain(|other| !Arc::ptr_eq(other, capture));
        self.count.store(list.len(), Ordering::Relaxed);
        drop(list);
        let streams = std::mem::take(&mut *capture.streams.lock());
        streams.iter().filter_map(|stream| stream.capturing.lock().take()).collect()
    }
}

impl Capture {
    fn has_stream(&self, context: &Context, filter: impl Fn(&Stream) -> bool) -> bool {
        self.streams.lock().iter().any(|stream| stream.context().id() == context.id() && filter(stream))
    }

    fn began_in(&self, stream: &Stream) -> bool {
        self.streams.lock().first().is_some_and(|origin| origin.id() == stream.id())
    }
}

impl Context {
    /// For calls, such as allocations, whose effect a graph would not replay. The modes say which captures mind.
    pub fn forbid_during_capture(&self) -> Result<()> {
        self.platform().captures.forbid(Error::StreamCaptureUnsupported, |capture| {
            let own = capture.thread == THREAD_ID.with(|&id| id);
            match (THREAD_MODE.get(), capture.mode) {
                (CaptureMode::Relaxed, _) | (_, CaptureMode::Relaxed) => false,
                (CaptureMode::Global, CaptureMode::Global) => true,
                _ => own,
            }
        })
    }
}

impl Stream {
    fn captures(&self) -> &'static Captures {
        &self.context().platform().captures
    }

    /// Starts to capture into `graph`, after the nodes in `dependencies`.
    pub fn begin_capture(
        self: &Arc<Self>,
        mode: CaptureMode,
        graph: Arc<Graph>,
        dependencies: Vec<Arc<Node>>,
    ) -> Result<()> {
        self.check()?;
        ensure(self.kind() != Kind::Legacy, Error::StreamCaptureUnsupported)?;
        ensure(dependencies.iter().all(|node| graph.contains(node)), Error::InvalidValue)?;
        let mut capturing = self.capturing.lock();
        ensure(capturing.is_none(), Error::IllegalState)?;
        let capture = Arc::new(Capture {
            id: fresh_id(),
            graph,
            mode,
            thread: THREAD_ID.with(|&id| id),
            streams: Mutex::new(vec![self.clone()]),
            invalidated: AtomicBool::new(false),
        });
        *capturing = Some(Capturing { capture: capture.clone(), frontier: dependencies });
        drop(capturing);
        let mut list = self.captures().list.lock();
        list.push(capture);
        self.captures().count.store(list.len(), Ordering::Relaxed);
        Ok(())
    }

    pub fn end_capture(&self) -> Result<Arc<Graph>> {
        let position = self.capturing.lock().clone().ok_or(Error::IllegalState)?;
        let capture = &position.capture;
        if !capture.began_in(self) {
            return Err(position.invalidate(Error::StreamCaptureUnmatched));
        }
        let ends = self.captures().finish(capture);
        let same_thread = capture.mode == CaptureMode::Relaxed || capture.thread == THREAD_ID.with(|&id| id);
        ensure(same_thread, Error::StreamCaptureWrongThread)?;
        ensure(!position.is_invalidated(), Error::StreamCaptureInvalidated)?;
        let joined = capture.graph.ancestors(&position.frontier);
        let mut loose_ends = ends.iter().flat_map(|end| &end.frontier);
        ensure(loose_ends.all(|node| joined.contains(&node.id())), Error::StreamCaptureUnjoined)?;
        Ok(capture.graph.clone())
    }

    /// Where the stream is in its capture, valid or not.
    pub fn capture_state(&self) -> Result<Option<Capturing>> {
        if self.kind() == Kind::Legacy {
            let blocked = self.captures().matching(|capture| self.waits_for(capture));
            return ensure(blocked.is_empty(), Error::StreamCaptureImplicit).map(|()| None);
        }
        Ok(self.capturing.lock().clone())
    }

    /// Adds to the nodes that the next one will depend on, or replaces them.
    pub fn update_capture_dependencies(&self, nodes: Vec<Arc<Node>>, replace: bool) -> Result<()> {
        let mut capturing = self.capturing.lock();
        let position = capturing.as_mut().ok_or(Error::IllegalState)?;
        ensure(!position.is_invalidated(), Error::StreamCaptureInvalidated)?;
        ensure(nodes.iter().all(|node| position.graph().contains(node)), Error::InvalidValue)?;
        if replace {
            position.frontier.clear();
        }
        position.add_dependencies(nodes);
        Ok(())
    }

    /// Whether this, the legacy stream, would have to wait for a stream of `capture`.
    fn waits_for(&self, capture: &Capture) -> bool {
        capture.has_stream(self.context(), |stream| stream.kind() == Kind::Blocking)
    }

    /// Where new work would go in a capture, if it would. Fails if the stream can take no work now.
    pub(crate) fn capture_position(&self) -> Result<Option<Capturing>> {
        if !self.captures().any() {
            return Ok(None);
        }
        if self.kind() == Kind::Legacy {
            self.captures().forbid(Error::StreamCaptureImplicit, |capture| self.waits_for(capture))?;
        }
        let position = self.capturing.lock().clone();
        ensure(!position.as_ref().is_some_and(Capturing::is_invalidated), Error::StreamCaptureInvalidated)?;
        Ok(position)
    }

    /// Whether new work would be captured. Fails if the stream can take no work now.
    pub fn is_captured(&self) -> Result<bool> {
        Ok(self.capture_position()?.is_some())
    }

    /// For calls on this stream that cannot be captured.
    pub fn forbid_capture(&self) -> Result<()> {
        self.capture_position()?.map_or(Ok(()), |position| Err(position.invalidate(Error::StreamCaptureUnsupported)))
    }

    pub(crate) fn capture(&self, work: Work) -> Result<()> {
        let mut capturing = self.capturing.lock();
        let position = capturing.as_mut().ok_or(Error::StreamCaptureInvalidated)?;
        let node = position.graph().add(work, &position.frontier).map_err(|error| position.invalidate(error))?;
        position.frontier = vec![node];
        Ok(())
    }

    /// Waits for an event that was recorded at `position`, which draws this stream into that capture.
    pub(crate) fn join_capture(self: &Arc<Self>, position: Capturing) -> Result<()> {
        ensure(!position.has_ended(), Error::InvalidValue)?;
        ensure(!position.is_invalidated(), Error::StreamCaptureInvalidated)?;
        if self.kind() == Kind::Legacy {
            return Err(position.invalidate(Error::StreamCaptureImplicit));
        }
        match &mut *self.capturing.lock() {
            Some(own) if own.id() == position.id() => own.add_dependencies(position.frontier),
            Some(own) => return Err(own.invalidate(position.invalidate(Error::StreamCaptureMerge))),
            outside => {
                position.capture.streams.lock().push(self.clone());
                *outside = Some(position);
            }
        }
        Ok(())
    }

    /// Ends the capture that began in this stream, which is being destroyed.
    pub(crate) fn abandon_capture(&self) {
        let position = self.capturing.lock().clone();
        if let Some(position) = position.filter(|position| position.capture.began_in(self)) {
            self.captures().finish(&position.capture);
        }
    }
}
