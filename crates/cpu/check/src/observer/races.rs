//! Records accesses for the race detector, and follows the order that atomics and fences make.

use softwarp_analysis::memory_op::{Action, MemoryOp};
use softwarp_api_check::Mode;
use softwarp_ir::{Ordering, Scope};
use softwarp_semantics::{LaneMask, Lanes, each_lane};

use super::access::{Place, Probe, Run};
use super::{Block, Cluster};
use crate::order::{Flags, level};
use crate::shadow::{Judge, Page, StampLayout, Visit};
use crate::site::AccessSite;

/// What a [`Run`] of lanes does to its bytes.
pub(super) struct Touch<'a> {
    pub(super) site: u32,
    pub(super) warp: u32,
    pub(super) mode: Mode,
    pub(super) thread_shift: u32,
    pub(super) time: u64,
    pub(super) races: bool,
    pub(super) footprint: bool,
    pub(super) values: &'a [u8],
}

pub(super) fn acquires(ordering: Ordering) -> bool {
    matches!(ordering, Ordering::Acquire | Ordering::AcquireRelease | Ordering::SequentiallyConsistent)
}

pub(super) fn releases(ordering: Ordering) -> bool {
    matches!(ordering, Ordering::Release | Ordering::AcquireRelease | Ordering::SequentiallyConsistent)
}

impl Block {
    /// How to stamp accesses, unless races are not checked or the block has run out of time stamps.
    #[inline]
    pub(super) fn stamps(&self) -> Option<StampLayout> {
        let stamps = self.launch.stamps?;
        if self.order.now() >= stamps.in_flight() {
            self.launch.report_too_long();
            return None;
        }
        Some(stamps)
    }

    #[inline]
    pub(super) fn touch(&mut self, cluster: &mut Cluster, run: &Run, touch: &Touch) {
        let stamps = self.stamps().filter(|_| touch.races);
        let who = self.who(touch.warp, run.first_lane);
        let Self { launch, order, pages, conflicts, .. } = self;
        let judge = stamps.map(|stamps| Judge::new(stamps, order, &launch.code, launch.shape.cluster_blocks()));
        let visit = Visit {
            address: run.address,
            len: run.len,
            stamp: stamps.map_or(0, |stamps| stamps.pack(who, touch.site, touch.mode.is_atomic(), touch.time)),
            thread_shift: touch.thread_shift,
            mode: touch.mode,
            values: touch.values,
        };
        match (run.place, &judge) {
            (Place::Shared(rank), Some(judge)) => cluster.shared[rank].visit(visit, judge, conflicts),
            (Place::Global(_), _) if judge.is_some() || touch.footprint => {
                let early = self.early[touch.warp as usize] >> run.first_lane & 1 != 0;
                for part in visit.by_page(Page::BYTES) {
                    let mut page = pages.page(&launch.global, part.address).lock();
                    if let Some(judge) = &judge {
                        page.cells.visit(&part, judge, conflicts);
                    }
                    if touch.footprint {
                        page.touch(part.address, part.len, touch.mode, early, touch.site);
                    }
                }
            }
            _ => {}
        }
        if let Some(stamps) = stamps.filter(|_| !conflicts.is_empty()) {
            for conflict in conflicts.drain(..) {
                launch.report_race(run.place.space(), &stamps, conflict);
            }
        }
    }

    /// Releases before an atomic write, or acquires after an atomic load.
    pub(super) fn synchronise(&mut self, cluster: &mut Cluster, probe: &Probe, active: LaneMask) {
        let op = &probe.access.op;
        if op.action == Action::Load {
            return self.observe(cluster, &probe.access, probe.warp, active, &probe.args[0]);
        }
        if !probe.access.synchronises {
            return;
        }
        for lane in each_lane(active) {
            let clocks = self.order.release(32 * probe.warp + lane as u32, releases(op.access.ordering));
            // What is released at a wide level is released at the narrower ones too.
            if clocks[0].is_empty() {
                continue;
            }
            let Some((place, address)) = self.locate_atomic(cluster, op, probe.args[0][lane]) else { continue };
            self.with_flags(cluster, place, address, |flags| {
                for (level, group) in self.levels(op).filter(|&(level, _)| !clocks[level].is_empty()) {
                    flags.release(address, level, group, &clocks[level]);
                }
            });
        }
    }

    /// Lanes have read atomic variables.
    pub(super) fn observe(
        &mut self,
        cluster: &mut Cluster,
        access: &AccessSite,
        warp: u32,
        active: LaneMask,
        at: &Lanes,
    ) {
        let Some(stamps) = self.launch.stamps else { return };
        let op = &access.op;
        let mut rest = active;
        while let Some(first) = each_lane(rest).next() {
            let same = each_lane(rest).take_while(|&lane| at[lane] == at[first]).fold(0, |same, lane| same | 1 << lane);
            rest &= !same;
            let Some((place, address)) = self.locate_atomic(cluster, op, at[first]) else { continue };
            let last = self.who(warp, LaneMask::ilog2(same) as usize);
            match place {
                Place::Shared(rank) if access.shared_races => {
                    cluster.shared[rank].observe(address, op.size(), &stamps, last)
                }
                Place::Global(_) if access.global_races => {
                    self.pages.page(&self.launch.global, address).lock().cells.observe(
                        address,
                        op.size(),
                        &stamps,
                        last,
                    );
                }
                _ => {}
            }
            for (level, group) in self.levels(op).filter(|_| access.synchronises) {
                if let Some(found) =
                    self.with_flags(cluster, place, address, |flags| flags.released(address, level, group))
                {
                    self.order.acquire(warp, same, level, &found, acquires(op.access.ordering));
                }
            }
        }
    }

    fn locate_atomic(&mut self, cluster: &Cluster, op: &MemoryOp, address: u64) -> Option<(Place, u64)> {
        let located = self.locate(cluster, op.access.space, address, op.size());
        located.filter(|&(place, _)| {
            op.is_atomic_in(place.space()) && place != Place::Local && address.is_multiple_of(op.size())
        })
    }

    fn with_flags<R>(
        &self,
        cluster: &mut Cluster,
        place: Place,
        address: u64,
        body: impl FnOnce(&mut Flags) -> R,
    ) -> R {
        match place {
            Place::Shared(rank) => body(&mut cluster.shared[rank].flags),
            Place::Global(_) | Place::Local => body(&mut self.launch.flags_at(address).lock()),
        }
    }

    /// The levels that an atomic access reaches and that the kernel uses, each with this block's group there.
    fn levels(&self, op: &MemoryOp) -> impl Iterator<Item = (usize, u32)> + use<> {
        let scope = if op.access.ordering == Ordering::Volatile { Scope::System } else { op.access.scope };
        let block = self.order.block();
        let scopes = self.launch.scopes;
        let groups = [
            scopes.block.then_some(block),
            scopes.cluster.then(|| block / self.launch.shape.cluster_blocks()),
            Some(0),
        ];
        groups.into_iter().take(level(scope) + 1).enumerate().filter_map(|(level, group)| Some((level, group?)))
    }
}
