//! The streams of a context, and the order that the legacy stream imposes on the blocking ones.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::timeline::{Point, Points, StreamKind, Timeline};

/// Its lock is held while work is given its place, so all threads agree on the order of submission.
#[derive(Default)]
pub struct StreamOrder {
    legacy: Option<Arc<Timeline>>,
    /// A destroyed stream stays here while a synchronisation may still have to wait for it.
    others: Vec<Arc<Timeline>>,
}

impl StreamOrder {
    pub(super) fn set_legacy(&mut self, stream: Arc<Timeline>) {
        self.legacy = Some(stream);
    }

    pub(super) fn add(&mut self, stream: Arc<Timeline>, has_tool: bool) {
        // A tool must be told which synchronisation covered a stream, even one that finished long before.
        if self.others.len() == self.others.capacity() && !has_tool {
            self.others.retain(|other| !other.is_destroyed() || !other.end().is_reached());
        }
        self.others.push(stream);
    }

    /// The last work of every stream.
    pub fn ends(&self) -> Points {
        self.legacy.iter().chain(&self.others).map(Timeline::end).filter(|end| end.sequence > 0).collect()
    }

    /// The same, for a caller that is going to wait for all of it.
    pub fn ends_for_synchronization(&mut self) -> Points {
        let ends = self.ends();
        self.others.retain(|other| !other.is_destroyed() || !other.end().is_reached());
        ends
    }

    /// The work in other streams that the next work of `stream` must follow, and that its earlier work does not.
    pub(super) fn implied_for(&self, stream: &Timeline) -> impl Iterator<Item = Point> {
        let (others, legacy) = match stream.kind {
            StreamKind::Legacy => (&self.others[..], None),
            StreamKind::Blocking => (&[][..], self.legacy.as_ref()),
            StreamKind::NonBlocking => (&[][..], None),
        };
        let is_new = |other: &Timeline, seen: u64| other.submitted.load(Ordering::Relaxed) > seen;
        let blocking = others.iter().filter(move |other| {
            other.kind == StreamKind::Blocking && is_new(other, other.seen_by_legacy.load(Ordering::Relaxed))
        });
        let legacy = legacy.filter(|legacy| is_new(legacy, stream.legacy_seen.load(Ordering::Relaxed)));
        blocking.chain(legacy).map(Timeline::end)
    }

    /// Adds what is implied for `stream` to `after`, and notes that its later work need not wait for that again.
    pub(super) fn order(&self, stream: &Timeline, after: &mut Points) {
        for point in self.implied_for(stream) {
            let seen =
                if stream.kind == StreamKind::Legacy { &point.stream.seen_by_legacy } else { &stream.legacy_seen };
            seen.store(point.sequence, Ordering::Relaxed);
            after.push(point);
        }
    }

    pub fn close(self) {
        for stream in self.legacy.iter().chain(&self.others) {
            stream.destroyed.store(true, Ordering::Relaxed);
        }
    }
}
