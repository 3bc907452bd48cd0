//! Streams: queues of [`Work`] that run in order, each on a thread of its own.

mod order;
mod progress;
mod runner;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use smallvec::SmallVec;
use softwarp_protocol::events::{StreamId, WorkId, WorkInfo};

pub(crate) use order::Streams;
use progress::Progress;
use runner::{Item, Queue};

use crate::capture::Capturing;
use crate::memory::Recycled;
use crate::{Context, Error, Hints, LibraryCall, Result, Work, ensure, fresh_id};

/// The lowest and the highest priority. Priorities are remembered, and do not affect scheduling.
pub const PRIORITY_RANGE: (i32, i32) = (0, -5);

/// A program never gets further ahead of a stream than this. It waits, as with a GPU, so that memory stays bounded.
pub const MAX_QUEUED_WORK: u64 = 8192;

pub struct Stream {
    id: u64,
    context: Arc<Context>,
    kind: Kind,
    priority: i32,
    destroyed: AtomicBool,
    submitted: AtomicU64,
    /// Up to this count, the stream cannot be too far behind.
    room_until: AtomicU64,
    /// How much of the legacy stream's work this stream has been ordered after, and the reverse.
    legacy_seen: AtomicU64,
    seen_by_legacy: AtomicU64,
    queue: Queue,
    progress: Progress,
    hints: Mutex<Hints>,
    pub(crate) capturing: Mutex<Option<Capturing>>,
    pub(crate) recycled: Mutex<Recycled>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Legacy,
    /// Takes turns with the legacy stream.
    Blocking,
    NonBlocking,
}

/// A place in a stream, which is reached when the work up to it is complete.
#[derive(Clone)]
pub(crate) struct Point {
    stream: Arc<Stream>,
    sequence: u64,
}

pub(crate) type Points = SmallVec<[Point; 1]>;

/// How work enters a stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Entry {
    Queued,
    /// Queued, as a node of a graph.
    Node,
    /// The calling thread waits for the work's turn and runs it, which saves waking another.
    Here,
}

impl Stream {
    pub fn new(context: &Arc<Context>, blocking: bool, priority: i32) -> Arc<Self> {
        let stream = Self::unlisted(context, if blocking { Kind::Blocking } else { Kind::NonBlocking }, priority);
        context.streams.lock().add(stream.clone());
        if let Some(tool) = context.platform().tool() {
            tool.stream_created();
        }
        stream
    }

    /// A stream that synchronising the context does not wait for.
    pub(crate) fn unlisted(context: &Arc<Context>, kind: Kind, priority: i32) -> Arc<Self> {
        Arc::new(Self {
            id: fresh_id(),
            context: context.clone(),
            kind,
            priority: priority.clamp(PRIORITY_RANGE.1, PRIORITY_RANGE.0),
            destroyed: AtomicBool::new(false),
            submitted: AtomicU64::new(0),
            room_until: AtomicU64::new(MAX_QUEUED_WORK),
            legacy_seen: AtomicU64::new(0),
            seen_by_legacy: AtomicU64::new(0),
            queue: Queue::default(),
            progress: Progress::default(),
            hints: Mutex::default(),
            capturing: Mutex::default(),
            recycled: Mutex::default(),
        })
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn priority(&self) -> i32 {
        self.priority
    }

    pub fn hints(&self) -> &Mutex<Hints> {
        &self.hints
    }

    pub fn is_destroyed(&self) -> bool {
        self.destroyed.load(Ordering::Relaxed)
    }

    /// Returns at once. The work in the stream still runs.
    pub fn destroy(&self) {
        self.abandon_capture();
        self.close();
    }

    fn close(&self) {
        self.destroyed.store(true, Ordering::Relaxed);
        self.queue.close();
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure(!self.is_destroyed(), Error::ContextIsDestroyed)?;
        self.context.check()
    }

    /// Adds work to the stream, or to the graph that the stream is capturing.
    pub fn submit(self: &Arc<Self>, work: Work) -> Result<()> {
        self.check()?;
        if self.is_captured()? {
            return self.capture(work);
        }
        let entry = if work.is_instant() && self.is_idle() { Entry::Here } else { Entry::Queued };
        self.make_room();
        self.enqueue(work, Points::new(), entry);
        Ok(())
    }

    /// Runs work in its turn, and returns when it is complete.
    pub fn submit_and_wait(self: &Arc<Self>, work: Work) -> Result<()> {
        self.check()?;
        self.forbid_capture()?;
        let end = self.enqueue(work, Points::new(), Entry::Here);
        self.context.wait_for(&[end].into())
    }

    /// Waits until new work could start, for a caller that does the work itself. This is no synchronisation: tools
    /// hear nothing of it, and a fault is returned only because the work would have been skipped.
    pub fn await_turn(self: &Arc<Self>) -> Result<()> {
        self.check()?;
        self.forbid_capture()?;
        self.horizon().iter().for_each(Point::wait);
        self.context.fault().map_or(Ok(()), Err)
    }

    /// Runs a call on this thread in its turn, which is no synchronisation either.
    pub fn run_in_turn(self: &Arc<Self>, call: Arc<LibraryCall>) -> Result<()> {
        self.check()?;
        self.forbid_capture()?;
        self.enqueue(Work::Library(call), Points::new(), Entry::Here);
        Ok(())
    }

    pub fn synchronize(self: &Arc<Self>) -> Result<()> {
        self.check()?;
        self.forbid_capture()?;
        self.context.wait_for(&self.horizon())
    }

    /// Fails with [`Error::NotReady`] while there is work to wait for.
    pub fn query(self: &Arc<Self>) -> Result<()> {
        self.check()?;
        self.forbid_capture()?;
        self.context.query(&self.horizon())
    }

    /// Whether new work would start at once.
    pub(crate) fn is_idle(self: &Arc<Self>) -> bool {
        self.end().is_reached() && self.context.streams.lock().implied_for(self).all(|point| point.is_reached())
    }

    /// Everything that new work would wait for.
    fn horizon(self: &Arc<Self>) -> Points {
        let streams = self.context.streams.lock();
        streams.implied_for(self).chain([self.end()]).filter(|point| point.sequence > 0).collect()
    }

    pub(crate) fn end(self: &Arc<Self>) -> Point {
        Point { stream: self.clone(), sequence: self.submitted.load(Ordering::Relaxed) }
    }

    /// Waits while the stream is too far behind. It looks only now and then, to leave the counter in the cache of the
    /// thread that writes it.
    pub(crate) fn make_room(&self) {
        const HALF: u64 = MAX_QUEUED_WORK / 2;
        let submitted = self.submitted.load(Ordering::Relaxed);
        if submitted >= self.room_until.load(Ordering::Relaxed) {
            self.progress.wait(submitted - HALF, None);
            self.room_until.store(submitted + HALF, Ordering::Relaxed);
        }
    }

    /// Gives work the next place in the stream, after the points in `after`. Events are bound here.
    pub(crate) fn enqueue(self: &Arc<Self>, work: Work, mut after: Points, entry: Entry) -> Point {
        let streams = self.context.streams.lock();
        streams.order(self, &mut after);
        let sequence = self.submitted.load(Ordering::Relaxed) + 1;
        self.submitted.store(sequence, Ordering::Relaxed);
        let point = Point { stream: self.clone(), sequence };
        let mut time = None;
        match &work {
            Work::Record(event) => time = event.bind(point.clone()),
            Work::Wait(event) => after.extend(event.point()),
            _ => {}
        }
        let item = Item { work, sequence, after, in_graph: entry == Entry::Node, time };
        if let Some(tool) = self.context.platform().tool() {
            tool.submitted(&self.describe(&item), &item.after.iter().map(Point::id).collect::<Vec<_>>());
        }
        // Another thread may have got in since the stream was seen idle, and instant work must never wait.
        let ready = || self.progress.has_reached(sequence - 1) && item.after.iter().all(Point::is_reached);
        if entry == Entry::Here && (!item.work.is_instant() || ready()) {
            drop(streams);
            self.run(item);
        } else {
            self.push(item);
        }
        point
    }

    fn describe<'a>(&self, item: &'a Item) -> WorkInfo<'a> {
        WorkInfo {
            id: WorkId { stream: StreamId(self.id), sequence: item.sequence },
            device: self.context.device().ordinal(),
            in_graph: item.in_graph,
            kind: item.work.describe(),
        }
    }
}

impl Point {
    pub fn id(&self) -> WorkId {
        WorkId { stream: StreamId(self.stream.id), sequence: self.sequence }
    }

    pub fn is_reached(&self) -> bool {
        self.stream.progress.has_reached(self.sequence)
    }

    pub fn wait(&self) {
        self.stream.progress.wait(self.sequence, None);
    }

    /// Returns whether the point was reached in time.
    pub fn wait_until(&self, deadline: Instant) -> bool {
        self.stream.progress.wait(self.sequence, Some(deadline))
    }
}
