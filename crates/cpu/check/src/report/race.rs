//! Races between the threads of a launch.

use softwarp_api_check::wording::{self, Distance, Race, RaceCause};
use softwarp_api_check::{Mode, Sites};
use softwarp_findings::{Finding, Kind, Role};
use softwarp_ir::Space;

use crate::launch::LaunchChecker;
use crate::libraries::Library;
use crate::shadow::{Conflict, GuardedAccess, StampLayout};
use crate::shape::Thread;

#[derive(Clone, Copy)]
struct StampedAccess {
    site: u32,
    who: Thread,
    mode: Mode,
    in_flight: bool,
}

impl StampedAccess {
    /// The two sides of a conflict, in the order of their sites.
    fn of(stamps: &StampLayout, conflict: &Conflict) -> [Self; 2] {
        let mut sides = conflict.sides.map(|(stamp, writes)| Self {
            site: stamps.site(stamp),
            who: stamps.who(stamp),
            mode: Mode::new(writes, stamps.is_atomic(stamp)),
            in_flight: stamps.time(stamp) == stamps.in_flight(),
        });
        sides.sort_by_key(|side| (side.site, side.who));
        sides
    }
}

impl LaunchChecker {
    #[cold]
    pub fn report_race(
        &self,
        space: Space,
        stamps: &StampLayout,
        conflict: Conflict,
        cause: impl FnOnce() -> Option<RaceCause>,
    ) {
        self.report_sides(space, conflict.address, StampedAccess::of(stamps, &conflict), cause);
        let is_read_only = |&(stamp, _): &(u64, bool)| {
            self.code.access(stamps.site(stamp)).is_some_and(|load| load.op.access.read_only)
        };
        if conflict.sides.iter().any(is_read_only) {
            // A barrier alone would not mend this race.
            self.report_stale_load(stamps, conflict);
        }
    }

    /// Two holders of a lock would race if they took it the other way round.
    pub fn report_lock_race(&self, accesses: [&GuardedAccess; 2]) {
        let mut sides = accesses.map(|access| StampedAccess {
            site: access.event.site,
            who: access.event.who,
            mode: access.mode,
            in_flight: false,
        });
        sides.sort_by_key(|side| (side.site, side.who));
        let [first, second] = accesses.map(|access| access.location);
        let space = if first.block.is_some() { Space::Shared } else { Space::Global };
        self.report_sides(space, first.address.max(second.address), sides, || Some(RaceCause::LockFence));
    }

    /// Reports the conflicts of volatile accesses at locations that no thread has polled.
    pub fn report_volatile_races(&self) {
        let Some(stamps) = &self.stamps else { return };
        let conflicts = std::mem::take(&mut *self.volatile.lock());
        for (space, conflict) in conflicts.into_races() {
            self.report_race(space, stamps, conflict, || Some(RaceCause::Volatile));
        }
    }

    fn report_sides(
        &self,
        space: Space,
        address: u64,
        sides: [StampedAccess; 2],
        cause: impl FnOnce() -> Option<RaceCause>,
    ) {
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
                memory: self.memory_at(space, address),
                address,
                element: self.code.element_size(first.site),
                sides: sides.map(describe),
                distance: Distance::between(sides.map(|side| (side.who.block, side.who.thread))),
            };
            race.describe_cause(cause())
        });
    }

    /// One side of the conflict is a read-only load, and the other a write.
    #[cold]
    pub fn report_stale_load(&self, stamps: &StampLayout, conflict: Conflict) {
        let mut sides = StampedAccess::of(stamps, &conflict);
        sides.sort_by_key(|side| side.mode.writes());
        let [load, write] = sides;
        if sides.iter().all(|side| self.code.site(side.site).library == Some(Library::Algorithm)) {
            return;
        }
        self.report((Kind::ReadOnlyLoad, load.site, write.site), load.who.max(write.who), 1, || {
            let memory = self.memory_at(Space::Global, conflict.address);
            let element = self.code.element_size(load.site);
            let position = memory.as_ref().map_or("memory".to_owned(), |memory| memory.position(conflict.address, element));
            let finding = Finding::new(Kind::ReadOnlyLoad, format!("a read-only load may miss this launch's write to {position}"))
                .label(Role::Fault, self.code.trace(load.site), format!("{} reads it through the read-only cache", self.shape.name(load.who)))
                .label(Role::Fault, self.code.trace(write.site), format!("{} writes it", self.shape.name(write.who)))
                .help("`__ldg` and `const __restrict__` promise that the kernel never writes the memory: drop them, or pass separate buffers");
            match memory {
                Some(memory) => memory.explain(finding),
                None => finding,
            }
        });
    }
}
