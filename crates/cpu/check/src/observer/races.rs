//! Records accesses for the race detector, and follows the order that atomics and fences make.

use softwarp_analysis::memory_op::{Action, MemoryOp};
use softwarp_ir::{Ordering, Scope};
use softwarp_semantics::{LaneMask, Lanes, each_lane};

use super::block::CheckedBlock;
use super::probe::{AccessDetails, AccessProbe, LaneRun, Storage};
use crate::order::{ReleaseClocks, level};
use crate::shadow::{ClusterShadow, HappensBefore, Page, RangeAccess, StampLayout};
use crate::site::AccessSite;

pub(super) fn acquires(ordering: Ordering) -> bool {
    matches!(ordering, Ordering::Acquire | Ordering::AcquireRelease | Ordering::SequentiallyConsistent)
}

pub(super) fn releases(ordering: Ordering) -> bool {
    matches!(ordering, Ordering::Release | Ordering::AcquireRelease | Ordering::SequentiallyConsistent)
}

impl CheckedBlock {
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
    pub(super) fn record(&mut self, cluster: &mut ClusterShadow, run: &LaneRun, details: &AccessDetails) {
        let stamps = self.stamps().filter(|_| details.races);
        let who = self.who(details.warp, run.first_lane);
        let Self { launch, order, pages, conflicts, .. } = self;
        let before =
            stamps.map(|stamps| HappensBefore::new(stamps, order, &launch.code, launch.shape.cluster_blocks()));
        let access = RangeAccess {
            address: run.address,
            len: run.len,
            stamp: stamps.map_or(0, |stamps| stamps.pack(who, details.site, details.mode.is_atomic(), details.time)),
            thread_shift: details.thread_shift,
            mode: details.mode,
            values: details.values,
        };
        match (run.place, &before) {
            (Storage::Shared(rank), Some(before)) => cluster.shared[rank].record(access, before, conflicts),
            (Storage::Global(_), _) if before.is_some() || details.footprint => {
                let early = self.early[details.warp as usize] >> run.first_lane & 1 != 0;
                for part in access.by_page(Page::BYTES) {
                    let mut page = pages.page(&launch.global, part.address).lock();
                    if let Some(before) = &before {
                        page.cells.record(&part, before, conflicts);
                    }
                    if details.footprint {
                        page.touch(part.address, part.len, details.mode, early, details.site);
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
    pub(super) fn synchronise(&mut self, cluster: &mut ClusterShadow, probe: &AccessProbe, active: LaneMask) {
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
            self.with_releases(cluster, place, address, |releases| {
                for (level, group) in self.levels(op).filter(|&(level, _)| !clocks[level].is_empty()) {
                    releases.release(address, level, group, &clocks[level]);
                }
            });
        }
    }

    /// Lanes have read atomic variables.
    pub(super) fn observe(
        &mut self,
        cluster: &mut ClusterShadow,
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
                Storage::Shared(rank) if access.shared_races => {
                    cluster.shared[rank].observe(address, op.size(), &stamps, last)
                }
                Storage::Global(_) if access.global_races => {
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
                    self.with_releases(cluster, place, address, |releases| releases.released(address, level, group))
                {
                    self.order.acquire(warp, same, level, &found, acquires(op.access.ordering));
                }
            }
        }
    }

    fn locate_atomic(&mut self, cluster: &ClusterShadow, op: &MemoryOp, address: u64) -> Option<(Storage, u64)> {
        let located = self.locate(cluster, op.access.space, address, op.size());
        located.filter(|&(place, _)| {
            op.is_atomic_in(place.space()) && place != Storage::Local && address.is_multiple_of(op.size())
        })
    }

    fn with_releases<R>(
        &self,
        cluster: &mut ClusterShadow,
        place: Storage,
        address: u64,
        body: impl FnOnce(&mut ReleaseClocks) -> R,
    ) -> R {
        match place {
            Storage::Shared(rank) => body(&mut cluster.shared[rank].releases),
            Storage::Global(_) | Storage::Local => body(&mut self.launch.releases_at(address).lock()),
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
