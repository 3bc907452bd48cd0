//! Races between the threads of a launch.

use softwarp_api_check::wording::{self, Distance, Race};
use softwarp_api_check::{Mode, Sites};
use softwarp_findings::Kind;
use softwarp_ir::Space;

use crate::launch::LaunchChecker;
use crate::shadow::{Conflict, StampLayout};
use crate::shape::Thread;

#[derive(Clone, Copy)]
struct StampedAccess {
    site: u32,
    who: Thread,
    mode: Mode,
    in_flight: bool,
}

impl LaunchChecker {
    #[cold]
    pub fn report_race(&self, space: Space, stamps: &StampLayout, conflict: Conflict) {
        let mut sides = conflict.sides.map(|(stamp, writes)| StampedAccess {
            site: stamps.site(stamp),
            who: stamps.who(stamp),
            mode: Mode::new(writes, stamps.is_atomic(stamp)),
            in_flight: stamps.time(stamp) == stamps.in_flight(),
        });
        sides.sort_by_key(|side| (side.site, side.who));
        let [first, second] = sides;
        let kind = if space == Space::Shared { Kind::SharedRace } else { Kind::GlobalRace };
        self.report((kind, first.site, second.site), first.who.max(second.who), 1, || {
            let describe = |StampedAccess { site, who, mode, in_flight }| wording::Side {
                trace: self.code.trace(site),
                thread: self.shape.name(who),
                mode,
                in_flight,
            };
            let race = Race {
                kind,
                memory: self.memory_at(space, conflict.address),
                address: conflict.address,
                element: self.code.element_size(first.site),
                sides: sides.map(describe),
                distance: Distance::between(sides.map(|side| (side.who.block, side.who.thread))),
            };
            race.describe()
        });
    }
}
