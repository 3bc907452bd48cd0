//! Races between streams: the recent uses of each buffer, and what a new use says about them.

use std::collections::VecDeque;
use std::sync::Arc;

use softwarp_findings::words::{brief, demangled};
use softwarp_findings::{Finding, Kind, Role};

use crate::footprint::Conflict;
use crate::order::Actor;
use crate::{Buffer, Footprint, Mode, Work};

/// The most uses of one buffer that are remembered while the host has not waited for them.
const MAX_USES: usize = 256;

/// The most runs of bytes in those uses together.
const MAX_SPANS: usize = 1 << 19;

#[derive(Default)]
pub(crate) struct History {
    uses: VecDeque<Use>,
}

struct Use {
    work: Arc<Work>,
    footprint: Footprint,
}

/// Adds a use to a buffer's history, and returns its conflicts with the uses that are not ordered against it.
/// Uses that the host had waited for by `horizon` are forgotten.
pub(crate) fn record(buffer: &Buffer, work: &Arc<Work>, footprint: Footprint, horizon: u64) -> Vec<Finding> {
    let new = Use { work: work.clone(), footprint };
    let uses = &mut buffer.history.lock().uses;
    uses.retain(|old| !old.work.is_awaited_by(horizon) && !new.replaces(old));
    let unordered = uses.iter().filter(|old| old.is_concurrent_with(&new));
    let findings =
        unordered.filter_map(|old| Some(report(buffer, [old, &new], old.footprint.conflict(&new.footprint)?)));
    let findings = findings.collect();
    uses.push_back(new);
    while uses.len() > MAX_USES || uses.iter().map(|kept| kept.footprint.span_count()).sum::<usize>() > MAX_SPANS {
        uses.pop_front();
    }
    findings
}

impl Use {
    fn precedes(&self, later: &Self) -> bool {
        self.work.precedes(&later.work, later.footprint.early)
    }

    /// Whether whatever is yet to come would conflict with this use if it conflicted with the old one. That does not
    /// hold for the host, whose accesses all later work follows.
    fn replaces(&self, old: &Self) -> bool {
        self.work.actor != Actor::Host && old.precedes(self) && old.footprint.same_accesses(&self.footprint)
    }

    fn is_concurrent_with(&self, other: &Self) -> bool {
        let ordered = Arc::ptr_eq(&self.work, &other.work) || self.precedes(other) || other.precedes(self);
        !ordered && !self.may_signal(other) && !other.may_signal(self)
    }

    /// Whether this is a kernel that may order itself against the other side with fences and atomics.
    fn may_signal(&self, other: &Self) -> bool {
        let Some(flags) = self.work.flags.get() else { return false };
        let Some(others) = other.work.flags.get() else { return flags.host_visible && other.work.actor == Actor::Host };
        flags.addresses.iter().any(|a| others.addresses.iter().any(|b| a.start < b.end && b.start < a.end))
    }

    fn name(&self) -> String {
        match &self.work.actor {
            Actor::Kernel(name) => format!("kernel `{}`", brief(&demangled(name))),
            Actor::Library(name) => format!("`{name}`"),
            Actor::Copy => "a copy".into(),
            Actor::Fill => "a memset".into(),
            Actor::Allocate => "the allocation".into(),
            Actor::Free => "the free".into(),
            Actor::Host => "the host".into(),
            Actor::Other => "other work".into(),
        }
    }

    fn explain(&self, finding: Finding, (mode, site): (Mode, u32), offset: u64) -> Finding {
        let deed = match self.work.actor {
            Actor::Free => "freed here, in stream order".to_owned(),
            Actor::Allocate => "usable only after this, in stream order".to_owned(),
            Actor::Host => format!("the host {} byte {offset}", Mode::new(mode.writes(), false).verb()),
            _ => format!("{} {} byte {offset}", self.name(), mode.verb()),
        };
        let finding = match &self.work.actor {
            Actor::Kernel(name) => finding.in_kernel(&demangled(name)),
            _ => finding,
        };
        match self.footprint.trace(site) {
            Some(inside) => {
                let launch = format!("{} launched here", self.name());
                finding.label(Role::Fault, inside, deed).label(Role::Context, self.work.site.trace(), launch)
            }
            None => finding.label(Role::Fault, self.work.site.trace(), deed),
        }
    }
}

fn report(buffer: &Buffer, uses: [&Use; 2], conflict: Conflict) -> Finding {
    let mut sides = [(uses[0], conflict.sides[0]), (uses[1], conflict.sides[1])];
    sides.sort_by_key(|(side, _)| (side.work.actor == Actor::Host, side.work.id()));
    let [(first, _), (second, _)] = sides;
    let other_than = |actor: Actor| match [first, second].map(|side| side.work.actor == actor) {
        [true, _] => Some(second.name()),
        [_, true] => Some(first.name()),
        _ => None,
    };
    let what = buffer.describe(1);
    let finding = if let Some(user) = other_than(Actor::Free) {
        Finding::new(Kind::UseAfterFree, format!("nothing orders {user} before the free of {what}"))
            .help("record an event after the last use, and make the freeing stream wait for it")
    } else if let Some(user) = other_than(Actor::Allocate) {
        Finding::new(Kind::StreamRace, format!("nothing orders {user} after the allocation of {what}"))
            .help("record an event after `cudaMallocAsync`, and make the using stream wait for it")
    } else {
        let help = if second.work.actor == Actor::Host {
            "wait for the stream, or for an event recorded after the work, before the host touches the buffer"
        } else if first.footprint.early || second.footprint.early {
            "call `cudaGridDependencySynchronize()` before the first access to what the earlier kernel uses"
        } else {
            "put both in one stream, or order them with `cudaEventRecord` and `cudaStreamWaitEvent`"
        };
        Finding::new(Kind::StreamRace, format!("{} and {} race on {what}", first.name(), second.name())).help(help)
    };
    let offset = conflict.address - buffer.start();
    buffer.explain(sides.into_iter().fold(finding, |finding, (side, access)| side.explain(finding, access, offset)))
}
