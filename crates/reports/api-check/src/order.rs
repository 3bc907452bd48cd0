//! Which work happens before which, by what the program asked for and never by when it ran.
//!
//! Work follows other work through its stream and its events, which a vector clock records, or because the host
//! waited for the one before it submitted the other, which two readings of one counter record. The host's threads
//! count as one, since we cannot see how they synchronise with each other.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use softwarp_protocol::events::{StreamId, WorkId};

use crate::CallSite;

/// For each stream, the latest work that comes first. Work that the host had already waited for is left out.
#[derive(Clone, Default)]
struct Clock(Vec<WorkId>);

impl Clock {
    fn covers(&self, id: WorkId) -> bool {
        self.0.iter().any(|known| known.stream == id.stream && known.sequence >= id.sequence)
    }

    fn join<'a>(clocks: impl Iterator<Item = &'a Clock>) -> Self {
        let mut ids: Vec<WorkId> = clocks.flat_map(|clock| &clock.0).copied().collect();
        ids.sort_unstable_by_key(|id| (id.stream, std::cmp::Reverse(id.sequence)));
        ids.dedup_by_key(|id| id.stream);
        Self(ids)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Actor {
    /// With the name in the PTX.
    Kernel(String),
    Copy,
    Fill,
    Library(String),
    Allocate,
    Free,
    Host,
    /// Touches no memory.
    Other,
}

/// A piece of stream work, or one access by the host.
pub struct Work {
    id: Option<WorkId>,
    pub(crate) actor: Actor,
    pub site: CallSite,
    /// Whether the kernel may start before the one in front of it has ended.
    pub starts_early: bool,
    /// Whether other work could be concurrent with it. A program with only the default stream has none such.
    pub has_rivals: bool,
    clock: Clock,
    /// What comes first even for a kernel that starts early.
    early_clock: Clock,
    /// Whether the kernel lets one that starts early do so before its own end.
    is_overlapped: AtomicBool,
    submitted_at: u64,
    awaited_at: AtomicU64,
    /// The atomic variables through which a kernel with fences may pass data while it runs.
    pub(crate) flags: OnceLock<Flags>,
}

#[derive(Default)]
pub(crate) struct Flags {
    pub(crate) addresses: Vec<Range<u64>>,
    pub(crate) host_visible: bool,
}

impl Work {
    /// The kernel calls `cudaTriggerProgrammaticLaunchCompletion`. Without that, the next starts only after its end.
    pub fn let_dependents_start(&self) {
        self.is_overlapped.store(true, Relaxed);
    }

    /// Whether this has ended before `later` starts, or with `early`, before a kernel has waited for its prerequisites.
    pub(crate) fn precedes(&self, later: &Work, early: bool) -> bool {
        let clock = if early && self.is_overlapped.load(Relaxed) { &later.early_clock } else { &later.clock };
        self.is_awaited_by(later.submitted_at) || self.id.is_some_and(|id| clock.covers(id))
    }

    pub(crate) fn is_awaited_by(&self, time: u64) -> bool {
        self.awaited_at.load(Relaxed) <= time
    }

    pub(crate) fn id(&self) -> Option<WorkId> {
        self.id
    }
}

pub(crate) struct Submission<'a> {
    pub(crate) id: WorkId,
    pub(crate) after: &'a [WorkId],
    pub(crate) actor: Actor,
    pub(crate) site: CallSite,
    pub(crate) starts_early: bool,
    pub(crate) has_rivals: bool,
}

#[derive(Default)]
pub(crate) struct Order {
    time: u64,
    /// Work that the host has not waited for, oldest first.
    open: FxHashMap<StreamId, VecDeque<Arc<Work>>>,
    /// Work that has not run to its end, oldest first.
    unfinished: FxHashMap<StreamId, VecDeque<Arc<Work>>>,
}

impl Order {
    pub(crate) fn submit(&mut self, submission: Submission<'_>) {
        let Submission { id, after, actor, site, starts_early, has_rivals } = submission;
        self.time += 1;
        let before: Vec<&Arc<Work>> = std::iter::once(&id).chain(after).filter_map(|&id| self.find_open(id)).collect();
        let own = Clock(vec![id]);
        let mut clock = Clock::join(before.iter().map(|work| &work.clock).chain([&own]));
        clock.0.retain(|&known| known == id || self.find_open(known).is_some());
        let mut early_clock = Clock::default();
        if starts_early {
            // Only a kernel can be overlapped, and only what came before that kernel is then sure to have ended.
            let is_kernel_in_front = |known: &WorkId| {
                before.iter().any(|work| work.id == Some(*known) && matches!(work.actor, Actor::Kernel(_)))
            };
            early_clock = Clock::join(before.iter().map(|work| &work.clock));
            for known in early_clock.0.iter_mut().filter(|known| is_kernel_in_front(known)) {
                known.sequence -= 1;
            }
        }
        let work = Arc::new(Work {
            id: Some(id),
            actor,
            site,
            starts_early,
            has_rivals,
            clock,
            early_clock,
            is_overlapped: AtomicBool::new(false),
            submitted_at: self.time,
            awaited_at: AtomicU64::new(u64::MAX),
            flags: OnceLock::new(),
        });
        self.open.entry(id.stream).or_default().push_back(work.clone());
        self.unfinished.entry(id.stream).or_default().push_back(work);
    }

    /// Whether there is a kernel that the host has not waited for.
    pub(crate) fn has_open_kernel(&self) -> bool {
        self.open.values().flatten().any(|work| matches!(work.actor, Actor::Kernel(_)))
    }

    /// An access that the host makes now.
    pub(crate) fn host_access(&mut self, site: CallSite) -> Arc<Work> {
        self.time += 1;
        Arc::new(Work {
            id: None,
            actor: Actor::Host,
            site,
            starts_early: false,
            has_rivals: true,
            clock: Clock::default(),
            early_clock: Clock::default(),
            is_overlapped: AtomicBool::new(false),
            submitted_at: self.time,
            awaited_at: AtomicU64::new(self.time),
            flags: OnceLock::new(),
        })
    }

    /// The host has waited for `id`. Returns the work that it had not waited for until now.
    pub(crate) fn awaited(&mut self, id: WorkId) -> Vec<Arc<Work>> {
        self.time += 1;
        let Some(latest) = self.find_open(id).cloned() else { return Vec::new() };
        let closed: Vec<_> = latest.clock.0.iter().flat_map(|&known| take_until(&mut self.open, known)).collect();
        for work in closed.iter() {
            work.awaited_at.store(self.time, Relaxed);
        }
        closed
    }

    pub(crate) fn unfinished(&self, id: WorkId) -> Option<Arc<Work>> {
        self.unfinished.get(&id.stream)?.iter().find(|work| work.id == Some(id)).cloned()
    }

    pub(crate) fn finish(&mut self, id: WorkId) {
        take_until(&mut self.unfinished, id);
    }

    /// Work that the host had waited for by this time precedes all that has yet to finish.
    pub(crate) fn horizon(&self) -> u64 {
        self.unfinished.values().filter_map(VecDeque::front).map(|work| work.submitted_at).min().unwrap_or(self.time)
    }

    /// The latest open work of a stream, up to `id`.
    fn find_open(&self, id: WorkId) -> Option<&Arc<Work>> {
        let stream = self.open.get(&id.stream)?;
        stream.get(stream.partition_point(|work| work.id <= Some(id)).checked_sub(1)?)
    }
}

fn take_until(streams: &mut FxHashMap<StreamId, VecDeque<Arc<Work>>>, last: WorkId) -> Vec<Arc<Work>> {
    let Some(stream) = streams.get_mut(&last.stream) else { return Vec::new() };
    let taken = stream.drain(..stream.partition_point(|work| work.id <= Some(last))).collect();
    if stream.is_empty() {
        streams.remove(&last.stream);
    }
    taken
}
