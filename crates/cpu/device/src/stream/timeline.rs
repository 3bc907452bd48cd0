//! How far a stream has got: the count of its work that has been submitted, and of that which is complete.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use smallvec::SmallVec;
use softwarp_protocol::events::{StreamId, WorkId};

use super::progress::Progress;
use crate::fresh_id;

pub(crate) struct Timeline {
    pub id: u64,
    pub kind: StreamKind,
    pub destroyed: AtomicBool,
    pub submitted: AtomicU64,
    /// How much of the legacy stream's work this stream has been ordered after, and the reverse.
    pub legacy_seen: AtomicU64,
    pub seen_by_legacy: AtomicU64,
    pub progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamKind {
    Legacy,
    /// Takes turns with the legacy stream.
    Blocking,
    NonBlocking,
}

/// A place in a stream, which is reached when the work up to it is complete.
#[derive(Clone)]
pub(crate) struct Point {
    pub(super) stream: Arc<Timeline>,
    pub(super) sequence: u64,
}

pub(crate) type Points = SmallVec<[Point; 1]>;

impl Timeline {
    pub fn new(kind: StreamKind) -> Arc<Self> {
        Arc::new(Self {
            id: fresh_id(),
            kind,
            destroyed: AtomicBool::new(false),
            submitted: AtomicU64::new(0),
            legacy_seen: AtomicU64::new(0),
            seen_by_legacy: AtomicU64::new(0),
            progress: Progress::default(),
        })
    }

    pub fn is_destroyed(&self) -> bool {
        self.destroyed.load(Ordering::Relaxed)
    }

    /// The place after the last work that was submitted.
    pub fn end(self: &Arc<Self>) -> Point {
        Point { stream: self.clone(), sequence: self.submitted.load(Ordering::Relaxed) }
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
