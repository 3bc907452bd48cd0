//! Puts two uses of a buffer that nothing orders in the user's terms.

use softwarp_findings::words::{brief, demangled};
use softwarp_findings::{Finding, Kind, Role};

use crate::buffer::Buffer;
use crate::footprint::{Conflict, Mode};
use crate::history::Use;
use crate::order::Actor;

pub(crate) fn describe(buffer: &Buffer, uses: [&Use; 2], conflict: Conflict) -> Finding {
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
            "call `cudaGridDependencySynchronize()` before using what the earlier kernel does, and not through \
             `const __restrict__`"
        } else {
            "put both in one stream, or order them with `cudaEventRecord` and `cudaStreamWaitEvent`"
        };
        Finding::new(Kind::StreamRace, format!("{} and {} race on {what}", first.name(), second.name())).help(help)
    };
    let offset = conflict.address - buffer.start();
    buffer.explain(sides.into_iter().fold(finding, |finding, (side, access)| side.explain(finding, access, offset)))
}

impl Use {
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
        let action = match self.work.actor {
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
                finding.label(Role::Fault, inside, action).label(Role::Context, self.work.site.trace(), launch)
            }
            None => finding.label(Role::Fault, self.work.site.trace(), action),
        }
    }
}
