//! The race detector's memory: for each location, the stamps of two writes and two reads.
//!
//! An access replaces a stamp that it follows, since whatever later races with the old access races with the new one
//! too. Of several concurrent accesses, the two whose threads are furthest apart are kept: a barrier or warp sync
//! that orders a thread after both orders it after all. So a reported race is always real, and no racy location is
//! missed where those are the only means of order. Fences and partial barriers can hide a third access behind the two.

use std::ops::Range;

use softwarp_api_check::Mode;
use softwarp_ir::Scope;

use super::StampLayout;
use crate::order::BlockOrder;
use crate::shape::Thread;
use crate::site::{Instrumented, SiteKind};

/// No cell is larger than the widest common access.
const MAX_CELL_SHIFT: u32 = 4;

/// Accesses of neighbouring threads to neighbouring bytes, or one thread's to a range.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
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

impl<'a> Visit<'a> {
    /// The parts that lie in each page.
    #[inline]
    pub fn by_page(self, page: u64) -> impl Iterator<Item = Visit<'a>> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let address = self.address + done;
            let len = (self.len - done).min(page - address % page);
            let values = self.values.get(done as usize..(done + len) as usize).unwrap_or_default();
            let part = Visit { address, len, stamp: self.stamp + (done >> self.thread_shift), values, ..self };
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
pub struct Judge<'a> {
    layout: StampLayout,
    order: &'a BlockOrder,
    code: &'a Instrumented,
    cluster_blocks: u32,
    block_mask: u64,
    thread_and_block_mask: u64,
    first_since_barrier: u64,
    first_in_flight: u64,
}

impl<'a> Judge<'a> {
    #[inline]
    pub fn new(layout: StampLayout, order: &'a BlockOrder, code: &'a Instrumented, cluster_blocks: u32) -> Self {
        Self {
            layout,
            order,
            code,
            cluster_blocks,
            block_mask: layout.block_mask(),
            thread_and_block_mask: layout.block_mask() | layout.thread_mask(),
            first_since_barrier: layout.first_at(order.barrier_time()),
            first_in_flight: layout.first_at(layout.in_flight()),
        }
    }

    /// The usual cases: no access, one before the last barrier, or the thread's own.
    #[inline]
    fn plainly_follows(&self, new: u64, old: u64) -> bool {
        let differences = new ^ old;
        old == 0
            || (differences & self.block_mask == 0 && old < self.first_since_barrier)
            || (differences & self.thread_and_block_mask == 0 && old < self.first_in_flight)
    }

    #[inline]
    fn follows(&self, new: u64, old: u64) -> bool {
        self.plainly_follows(new, old)
            || (self.order.has_finer_order() && old < self.first_in_flight && self.knows(new, old))
    }

    #[inline(never)]
    fn knows(&self, new: u64, old: u64) -> bool {
        let Thread { block, thread } = self.layout.who(old);
        self.order.knows(self.layout.who(new).thread, block, thread, self.layout.time(old))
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
        matches!(self.code.site(self.layout.site(stamp)).kind, SiteKind::Intrinsic)
    }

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
type Pair = [Vec<u64>; 2];

/// The cells of one page of `BYTES` bytes. They start as large as the first access, and split for a smaller one.
#[derive(Default)]
pub struct Cells<const BYTES: usize> {
    shift: u32,
    writes: Pair,
    reads: Pair,
    /// What the latest plain store to each byte wrote.
    values: Vec<u8>,
}

impl<const BYTES: usize> Cells<BYTES> {
    /// Forgets everything, and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        self.planes().for_each(Vec::clear);
    }

    /// Records accesses within this page, and adds those that they race with to `conflicts`.
    pub fn visit(&mut self, visit: &Visit, judge: &Judge, conflicts: &mut Vec<Conflict>) {
        self.fit(visit.thread_shift.min((visit.address | visit.len).trailing_zeros()).min(MAX_CELL_SHIFT));
        let cells = self.cells(visit.address, visit.len);
        let cells_per_thread = visit.thread_shift - self.shift;
        let stamp = |cell: usize| visit.stamp + (cell as u64 >> cells_per_thread);

        let mut compare = |plane: &Vec<u64>, are_writes: bool| {
            if let Some(olds) = plane.get(cells.clone())
                && !is_untouched(olds)
                && !olds.iter().enumerate().all(|(cell, &old)| judge.plainly_follows(stamp(cell), old))
            {
                self.find_conflicts(visit, olds, are_writes, judge, conflicts);
            }
        };
        for plane in self.writes.iter() {
            compare(plane, true);
        }
        if visit.mode.writes() {
            for plane in self.reads.iter() {
                compare(plane, false);
            }
        }

        let [first, second] = if visit.mode.writes() { &mut self.writes } else { &mut self.reads };
        if first.is_empty() {
            first.resize(BYTES >> self.shift, 0);
        }
        let mut firsts = &mut first[cells.clone()];
        if cells_per_thread == 0 && is_untouched(firsts) {
            for (kept, new) in std::mem::take(&mut firsts).iter_mut().zip(visit.stamp..) {
                *kept = new;
            }
        }
        for (cell, kept) in firsts.iter_mut().enumerate() {
            let new = stamp(cell);
            if judge.replaces(new, *kept) {
                *kept = new;
                continue;
            }
            if second.is_empty() {
                second.resize(BYTES >> self.shift, 0);
            }
            let other = &mut second[cells.start + cell];
            if judge.replaces(new, *other) || judge.distance(new, *kept) > judge.distance(*other, *kept) {
                *other = new;
            }
        }
        if !visit.values.is_empty() {
            self.values.resize(BYTES, 0);
            self.values[visit.address as usize % BYTES..][..visit.values.len()].copy_from_slice(visit.values);
        }
    }

    #[inline(never)]
    fn find_conflicts(&self, visit: &Visit, olds: &[u64], are_writes: bool, judge: &Judge, found: &mut Vec<Conflict>) {
        for (cell, &old) in olds.iter().enumerate() {
            let bytes = cell << self.shift..(cell + 1) << self.shift;
            let new = visit.stamp + (bytes.start as u64 >> visit.thread_shift);
            if judge.are_atomic_together(new, old) || judge.follows(new, old) {
                continue;
            }
            let address = visit.address + bytes.start as u64;
            let write_the_same = || {
                // The values that intrinsics write are not known, and several warps often store the same tile.
                if judge.is_intrinsic(old) {
                    return judge.is_intrinsic(new);
                }
                let stored = self.values.get(address as usize % BYTES..).zip(visit.values.get(bytes.clone()));
                !judge.layout.is_atomic(old) && stored.is_some_and(|(old, new)| old.starts_with(new))
            };
            let sides = [(old, are_writes), (new, visit.mode.writes())];
            let is_harmless = are_writes && visit.mode.writes() && write_the_same();
            if !is_harmless && found.last().is_none_or(|last| last.sides != sides) {
                found.push(Conflict { address, sides });
            }
        }
    }

    /// A thread has read the result of the atomic writes here, which therefore precede whatever it does next. They
    /// are forgotten, but for its own.
    pub fn observe(&mut self, address: u64, len: u64, layout: &StampLayout, who: Thread) {
        let cells = self.cells(address, len);
        for stamp in self.writes.iter_mut().filter_map(|plane| plane.get_mut(cells.clone())).flatten() {
            if layout.is_atomic(*stamp) && layout.who(*stamp) != who {
                *stamp = 0;
            }
        }
    }

    /// Makes the asynchronous accesses here those of the thread that has waited for them.
    pub fn land(&mut self, address: u64, len: u64, layout: &StampLayout, who: Thread, now: u64) {
        let cells = self.cells(address, len);
        for stamp in self.planes().filter_map(|plane| plane.get_mut(cells.clone())).flatten() {
            if layout.time(*stamp) == layout.in_flight() {
                *stamp = layout.pack(who, layout.site(*stamp), layout.is_atomic(*stamp), now);
            }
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

    /// Makes the cells no larger than 2 to this power.
    #[inline]
    fn fit(&mut self, shift: u32) {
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
            for cell in (0..plane.len()).rev() {
                plane[cell] = plane[cell >> halvings];
            }
        }
        self.shift = shift;
    }
}
