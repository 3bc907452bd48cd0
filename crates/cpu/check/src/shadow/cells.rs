//! The race detector's shadow memory: for each location, the stamps of two writes and two reads.
//!
//! # Terms
//!
//! - A *stamp* is one access in 64 bits: its thread, its site and its time ([`StampLayout`]).
//! - A *cell* is 1 to 16 aligned bytes that have always been accessed together. All cells of a page have one size.
//! - A *plane* holds one stamp for each cell of a page. There are four: a first and a second write, and a first and a
//!   second read. Each is allocated when it is first needed.
//! - An access *follows* a stamp if the stamp's access happens before it ([`HappensBefore`]).
//!
//! # Steps
//!
//! For each access:
//!
//! 1. Split the page's cells if they are larger than the access.
//! 2. Compare it with the writes, and if it writes, with the reads too. A stamp that it does not follow is a race,
//!    unless both are atomic in a common scope, or both store the same value.
//! 3. Keep it. It replaces a stamp that it follows, since whatever later races with the old access races with the new
//!    one too. Of several concurrent accesses, the two whose threads are furthest apart stay: a barrier or warp sync
//!    that orders a thread after both orders it after all.
//!
//! # Source
//!
//! A fixed number of shadow words for each location is ThreadSanitizer's design. Keeping the two furthest apart is how
//! detectors for fork-join programs get by with two readers (Mellor-Crummey, 1991), applied to the tree of grid,
//! blocks and warps.
//!
//! # Limits
//!
//! A reported race is always real, and no racy location is missed where whole barriers and warp syncs are the only
//! means of order. With fences or partial barriers, a third access can hide behind the two that were kept.

use std::ops::Range;

use softwarp_api_check::Mode;
use softwarp_ir::Scope;

use super::stamp::StampLayout;
use crate::order::BlockOrder;
use crate::shape::Thread;
use crate::site::{Instrumented, SiteKind};

/// No cell is larger than the widest common access.
const MAX_CELL_SHIFT: u32 = 4;

/// Accesses of neighbouring threads to neighbouring bytes, or one thread's to a range.
#[derive(Clone, Copy)]
pub struct RangeAccess<'a> {
    pub address: u64,
    pub len: u64,
    /// Of the first thread.
    pub stamp: u64,
    /// Each thread has 2 to this power of the bytes.
    pub thread_shift: u32,
    pub mode: Mode,
    /// What a plain store writes, since stores of one value do not race.
    pub values: &'a [u8],
}

impl<'a> RangeAccess<'a> {
    /// The parts that lie in each page.
    #[inline]
    pub fn by_page(self, page: u64) -> impl Iterator<Item = RangeAccess<'a>> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let address = self.address + done;
            let len = (self.len - done).min(page - address % page);
            let values = self.values.get(done as usize..(done + len) as usize).unwrap_or_default();
            let part = RangeAccess { address, len, stamp: self.stamp + (done >> self.thread_shift), values, ..self };
            done += len;
            (len != 0).then_some(part)
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Conflict {
    pub address: u64,
    /// The earlier access and the later one, each with whether it writes.
    pub sides: [(u64, bool); 2],
}

/// Decides which earlier accesses those of one block follow.
pub struct HappensBefore<'a> {
    pub layout: StampLayout,
    order: &'a BlockOrder,
    code: &'a Instrumented,
    cluster_blocks: u32,
    /// Whether the new accesses are volatile or atomic.
    is_strong: bool,
    block_mask: u64,
    thread_and_block_mask: u64,
    first_since_barrier: u64,
    first_in_flight: u64,
}

impl<'a> HappensBefore<'a> {
    #[inline]
    pub fn new(
        layout: StampLayout,
        order: &'a BlockOrder,
        code: &'a Instrumented,
        cluster_blocks: u32,
        is_strong: bool,
    ) -> Self {
        Self {
            layout,
            order,
            code,
            cluster_blocks,
            is_strong,
            block_mask: layout.block_mask(),
            thread_and_block_mask: layout.block_mask() | layout.thread_mask(),
            first_since_barrier: layout.first_at(order.barrier_time()),
            first_in_flight: layout.first_at(layout.in_flight()),
        }
    }

    /// The usual cases: no access, one before the last barrier, or the thread's own.
    #[inline]
    fn trivially_follows(&self, new: u64, old: u64) -> bool {
        let differences = new ^ old;
        old == 0
            || (differences & self.block_mask == 0 && old < self.first_since_barrier)
            || (differences & self.thread_and_block_mask == 0 && old < self.first_in_flight)
    }

    #[inline]
    pub fn follows(&self, new: u64, old: u64) -> bool {
        self.trivially_follows(new, old)
            || (self.order.has_finer_order() && old < self.first_in_flight && self.follows_by_clocks(new, old))
    }

    #[inline(never)]
    fn follows_by_clocks(&self, new: u64, old: u64) -> bool {
        let Thread { block, thread } = self.layout.who(old);
        let observer = self.layout.who(new).thread;
        let time = self.layout.time(old);
        self.order.happens_before(observer, block, thread, time)
            || (self.is_strong && self.order.is_observed(observer, block, thread, time))
    }

    /// An atomic access cannot stand for a plain one, which conflicts with more.
    #[inline]
    fn replaces(&self, new: u64, old: u64) -> bool {
        old == 0 || (new & !old & self.layout.atomic_mask() == 0 && self.follows(new, old))
    }

    /// Whether both are atomic, each in a scope that includes the other's thread.
    #[inline]
    fn are_atomic_together(&self, a: u64, b: u64) -> bool {
        if !self.layout.is_atomic(a & b) {
            return false;
        }
        let [block_a, block_b] = [a, b].map(|stamp| self.layout.who(stamp).block);
        block_a == block_b
            || match self.code.scope(self.layout.site(a)).min(self.code.scope(self.layout.site(b))) {
                Scope::Block => false,
                Scope::Cluster => block_a / self.cluster_blocks == block_b / self.cluster_blocks,
                Scope::Device | Scope::System => true,
            }
    }

    fn is_intrinsic(&self, stamp: u64) -> bool {
        matches!(self.code.site(self.layout.site(stamp)).kind, SiteKind::Intrinsic(_))
    }

    /// 0 within a warp, 1 within a block, and 2 between blocks.
    #[inline]
    fn distance(&self, a: u64, b: u64) -> u8 {
        let differences = a ^ b;
        if differences & self.block_mask != 0 { 2 } else { u8::from(differences & self.layout.thread_mask() >= 32) }
    }
}

#[inline]
fn is_untouched(stamps: &[u64]) -> bool {
    stamps.iter().fold(0, |any, stamp| any | stamp) == 0
}

/// Two stamps for each cell. A plane that was never needed is empty.
type StampPlanes = [Vec<u64>; 2];

/// The cells of one page of `BYTES` bytes. They start as large as the first access, and split for a smaller one.
#[derive(Default)]
pub struct Cells<const BYTES: usize> {
    shift: u32,
    writes: StampPlanes,
    reads: StampPlanes,
    /// What the latest plain store to each byte wrote.
    values: Vec<u8>,
}

impl<const BYTES: usize> Cells<BYTES> {
    /// Forgets everything, and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        for plane in self.planes() {
            plane.clear();
        }
    }

    /// Records accesses within this page, and adds those that they race with to `conflicts`.
    pub fn record(&mut self, access: &RangeAccess, before: &HappensBefore, conflicts: &mut Vec<Conflict>) {
        self.fit_to(access);
        let cells = self.cells(access.address, access.len);
        let cells_per_thread = access.thread_shift - self.shift;
        let stamp = |cell: usize| access.stamp + (cell as u64 >> cells_per_thread);

        // Nearly always every old stamp is trivially ordered, which a loop without branches can tell.
        let mut compare = |plane: &Vec<u64>, are_writes: bool| {
            if let Some(olds) = plane.get(cells.clone())
                && !is_untouched(olds)
                && !olds.iter().enumerate().all(|(cell, &old)| before.trivially_follows(stamp(cell), old))
            {
                self.find_conflicts(access, olds, are_writes, before, conflicts);
            }
        };
        for plane in self.writes.iter() {
            compare(plane, true);
        }
        if access.mode.writes() {
            for plane in self.reads.iter() {
                compare(plane, false);
            }
        }

        // The old values were needed up to here, to tell stores of the same value.
        self.keep_values(access);

        let [first, second] = if access.mode.writes() { &mut self.writes } else { &mut self.reads };
        if first.is_empty() {
            first.resize(BYTES >> self.shift, 0);
        }
        let firsts = &mut first[cells.clone()];
        if cells_per_thread == 0 && is_untouched(firsts) {
            // The first access to these cells, one for each thread: neighbouring threads have neighbouring stamps.
            for (kept, new) in firsts.iter_mut().zip(access.stamp..) {
                *kept = new;
            }
            return;
        }
        for (cell, kept) in firsts.iter_mut().enumerate() {
            let new = stamp(cell);
            if before.replaces(new, *kept) {
                *kept = new;
                continue;
            }
            // It is concurrent with the first stamp, and competes for the second place.
            if second.is_empty() {
                second.resize(BYTES >> self.shift, 0);
            }
            let other = &mut second[cells.start + cell];
            if before.replaces(new, *other) || before.distance(new, *kept) > before.distance(*other, *kept) {
                *other = new;
            }
        }
    }

    #[inline(never)]
    fn find_conflicts(
        &self,
        access: &RangeAccess,
        olds: &[u64],
        are_writes: bool,
        before: &HappensBefore,
        found: &mut Vec<Conflict>,
    ) {
        for (cell, &old) in olds.iter().enumerate() {
            let bytes = cell << self.shift..(cell + 1) << self.shift;
            let new = access.stamp + (bytes.start as u64 >> access.thread_shift);
            if before.are_atomic_together(new, old) || before.follows(new, old) {
                continue;
            }
            let address = access.address + bytes.start as u64;
            let write_the_same = || {
                // The values that intrinsics write are not known, and several warps often store the same tile.
                if before.is_intrinsic(old) {
                    return before.is_intrinsic(new);
                }
                let stored = self.values.get(address as usize % BYTES..).zip(access.values.get(bytes.clone()));
                !before.layout.is_atomic(old) && stored.is_some_and(|(old, new)| old.starts_with(new))
            };
            let sides = [(old, are_writes), (new, access.mode.writes())];
            let is_harmless = are_writes && access.mode.writes() && write_the_same();
            // A thread's neighbouring cells give the same pair again.
            if !is_harmless && found.last().is_none_or(|last| last.sides != sides) {
                found.push(Conflict { address, sides });
            }
        }
    }

    #[inline]
    pub fn keep_values(&mut self, access: &RangeAccess) {
        if !access.values.is_empty() {
            self.values.resize(BYTES, 0);
            self.values[access.address as usize % BYTES..][..access.values.len()].copy_from_slice(access.values);
        }
    }

    /// Records accesses that are known to follow all that is here.
    pub fn overwrite(&mut self, access: &RangeAccess) {
        self.fit_to(access);
        let cells = self.cells(access.address, access.len);
        let [first, _] = if access.mode.writes() { &mut self.writes } else { &mut self.reads };
        first.resize(BYTES >> self.shift, 0);
        for (cell, kept) in (0u64..).zip(&mut first[cells]) {
            *kept = access.stamp + (cell >> (access.thread_shift - self.shift));
        }
    }

    /// The writes, or the reads, that are kept for some bytes, each with the address of its first byte among them.
    pub fn stamps(&self, address: u64, len: u64, writes: bool) -> impl Iterator<Item = (u64, u64)> {
        let cells = self.cells(address, len);
        let page = address - address % BYTES as u64;
        let planes = if writes { &self.writes } else { &self.reads };
        planes.iter().filter(|plane| !plane.is_empty()).flat_map(move |plane| {
            let used = cells.clone().filter(|&cell| plane[cell] != 0);
            used.map(move |cell| (plane[cell], address.max(page + (cell << self.shift) as u64)))
        })
    }

    /// Forgets some of the writes here.
    pub fn forget_writes(&mut self, address: u64, len: u64, is_forgotten: impl Fn(u64) -> bool) {
        let cells = self.cells(address, len);
        for stamp in self.writes.iter_mut().filter_map(|plane| plane.get_mut(cells.clone())).flatten() {
            if *stamp != 0 && is_forgotten(*stamp) {
                *stamp = 0;
            }
        }
    }

    /// Replaces each of the writes, or each of the reads, that are kept for some bytes.
    #[inline]
    pub fn restamp(&mut self, address: u64, len: u64, writes: bool, new: impl Fn(u64) -> u64) {
        let cells = self.cells(address, len);
        let planes = if writes { &mut self.writes } else { &mut self.reads };
        for stamp in planes.iter_mut().filter_map(|plane| plane.get_mut(cells.clone())).flatten() {
            *stamp = new(*stamp);
        }
    }

    /// For memory that gets a new owner.
    pub fn forget(&mut self, address: u64, len: u64) {
        let cells = self.cells(address, len);
        for stamps in self.planes().filter_map(|plane| plane.get_mut(cells.clone())) {
            stamps.fill(0);
        }
    }

    #[inline]
    fn planes(&mut self) -> impl Iterator<Item = &mut Vec<u64>> {
        self.writes.iter_mut().chain(&mut self.reads)
    }

    #[inline]
    fn cells(&self, address: u64, len: u64) -> Range<usize> {
        let offset = address as usize % BYTES;
        offset >> self.shift..(offset + len as usize + (1 << self.shift) - 1) >> self.shift
    }

    /// Makes the cells so small that each lies within the range, and within the bytes of one thread.
    #[inline]
    fn fit_to(&mut self, access: &RangeAccess) {
        let shift = access.thread_shift.min((access.address | access.len).trailing_zeros()).min(MAX_CELL_SHIFT);
        if self.writes[0].is_empty() && self.reads[0].is_empty() {
            self.shift = shift;
        } else if shift < self.shift {
            self.split(shift);
        }
    }

    #[cold]
    fn split(&mut self, shift: u32) {
        let halvings = self.shift - shift;
        for plane in self.planes() {
            plane.resize(plane.len() << halvings, 0);
            // From the end, so that no cell is overwritten before its halves have their copies.
            for cell in (0..plane.len()).rev() {
                plane[cell] = plane[cell >> halvings];
            }
        }
        self.shift = shift;
    }
}
