//! The streams of a context, and the order that the legacy stream imposes on the blocking ones.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use softwarp_protocol::events::StreamId;

use super::{Kind, Point, Points, Stream};
use crate::Context;

/// Its lock is held while work is given its place, so all threads agree on the order of submission.
#[derive(Default)]
pub struct Streams {
    legacy: Option<Arc<Stream>>,
    /// A destroyed stream stays here while a synchronisation may still have to wait for it.
    others: Vec<Arc<Stream>>,
}

impl Streams {
    pub fn legacy(&mut self, context: &Arc<Context>) -> Arc<Stream> {
        let create = || {
            let stream = Stream::unlisted(context, Kind::Legacy, 0);
            context.platform().tool().inspect(|tool| tool.default_stream_created(StreamId(stream.id)));
            stream
        };
        self.legacy.get_or_insert_with(create).clone()
    }

    pub(super) fn add(&mut self, stream: Arc<Stream>) {
        // A tool must be told which synchronisation covered a stream, even one that finished long before.
        if self.others.len() == self.others.capacity() && stream.context.platform().tool().is_none() {
            self.others.retain(|other| !other.is_destroyed() || !other.end().is_reached());
        }
        self.others.push(stream);
    }

    /// The last work of every stream.
    pub fn ends(&self) -> Points {
        self.legacy.iter().chain(&self.others).map(Stream::end).filter(|end| end.sequence > 0).collect()
    }

    /// The same, for a caller that is going to wait for all of it.
    pub fn ends_for_synchronization(&mut self) -> Points {
        let ends = self.ends();
        self.others.retain(|other| !other.is_destroyed() || !other.end().is_reached());
        ends
    }

    /// The work in other streams that the next work of `stream` must follow, and that its earlier work does not.
    pub(super) fn implied_for(&self, stream: &Stream) -> impl Iterator<Item = Point> {
        let (others, legacy) = match stream.kind {
            Kind::Legacy => (&self.others[..], None),
            Kind::Blocking => (&[][..], self.legacy.as_ref()),
            Kind::NonBlocking => (&[][..], None),
        };
        let is_new = |other: &Stream, seen: u64| other.submitted.load(Ordering::Relaxed) > seen;
        let blocking = others.iter().filter(move |other| {
            other.kind == Kind::Blocking && is_new(other, other.seen_by_legacy.load(Ordering::Relaxed))
        });
        let legacy = legacy.filter(|legacy| is_new(legacy, stream.legacy_seen.load(Ordering::Relaxed)));
        blocking.chain(legacy).map(Stream::end)
    }

    /// Adds what is implied for `stream` to `after`, and notes that its later work need not wait for that again.
    pub(super) fn order(&self, stream: &Stream, after: &mut Points) {
        for point in self.implied_for(stream) {
            let seen = if stream.kind == Kind::Legacy { &point.stream.seen_by_legacy } else { &stream.legacy_seen };
            seen.store(point.sequence, Ordering::Relaxed);
            after.push(point);
        }
    }

    pub fn close(self) {
        for stream in self.legacy.iter().chain(&self.others) {
            stream.close();
        }
    }
}
