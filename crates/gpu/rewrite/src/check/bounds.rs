//! Bounds and alignment.
//!
//! Straight-line code is written twice. The fast copy tests all the accesses through one register at once, as early as
//! that register is known, and leaves them as they are, so the assembler can still reorder and merge them. A thread
//! that fails a test jumps to the same place in the careful copy, which tests, reports and skips one access at a time.

use super::interface::{Field, Word};
use super::{Binding, DYNAMIC, Mistake, Writer};
use crate::access::{AccessShape, Space, ThreadAccess};
use crate::body::Op;
use crate::origins::AddressRoot;
use crate::text::{condition, emit};
use crate::unit::CONTEXT;

/// A kernel with more accesses has the careful copy alone, which halves the time to assemble it.
const MAX_FAST_ACCESSES: usize = 600;

/// The same where shared memory has shadows, which make each access several times as long.
const MAX_FAST_SHADOWED_ACCESSES: usize = 200;

/// A thread that spins on a skipped load would never end, so it traps after this many bad accesses.
const MAX_SKIPPED: u32 = 1 << 20;

/// Accesses through one value of one register.
struct Group<'o, 'a> {
    /// The test goes before the instruction with this index.
    position: usize,
    op: &'o Op<'a>,
    /// The one with the strictest alignment.
    widest: ThreadAccess<'a>,
    offsets: std::ops::Range<i64>,
}

impl<'a> Group<'_, 'a> {
    fn absorb(&mut self, access: &ThreadAccess<'a>) -> bool {
        let (narrow, wide) =
            if access.size > self.widest.size { (self.widest, *access) } else { (*access, self.widest) };
        let fits = self.op.instruction.guard.is_none()
            && [access.shape, self.widest.shape] == [AccessShape::Plain; 2]
            && (access.base, access.space) == (self.widest.base, self.widest.space)
            && (wide.offset - narrow.offset) % i64::from(narrow.size) == 0;
        if fits {
            let end = access.offset + i64::from(access.size);
            self.offsets = self.offsets.start.min(access.offset)..self.offsets.end.max(end);
            self.widest = wide;
        }
        fits
    }
}

impl<'a> Writer<'_, 'a> {
    pub(super) fn start_bounds(&mut self) {
        emit!(self.text, ".reg .b32 %sw_skipped; mov.u32 %sw_skipped, 0;");
        for access in self.body.ops().flat_map(|op| &op.accesses) {
            if let Some(&AddressRoot::Loaded { instruction, result }) = self.survey.origins.root(access)
                && self.loaded.insert((instruction, result))
            {
                emit!(self.text, ".reg .b64 %sw_start_{instruction}_{result}_, %sw_length_{instruction}_{result}_;");
            }
        }
    }

    /// Looks up the pointers that an instruction has loaded. One that leads to no allocation gets a length of 0.
    pub(super) fn keep_bounds(&mut self, op: &Op<'a>) {
        let [_, table] = CONTEXT;
        for result in 0..2 {
            let kept = op.loaded_pointer(result).filter(|_| self.loaded.contains(&(op.number(), result)));
            let Some(pointer) = kept else { continue };
            let [start, length] = ["start", "length"].map(|name| format!("%sw_{name}_{}_{result}_", op.number()));
            emit!(
                self.text,
                "mov.b64 %sw_y, {pointer}; call (%sw_x), softwarp_allocation_of, ({table}, %sw_y);
                mov.u64 {start}, 0; mov.u64 {length}, 0; setp.ne.u64 %sw_p, %sw_x, 0;
                @%sw_p ld.global.u64 {start}, [%sw_x]; @%sw_p ld.global.u64 {length}, [%sw_x+8];"
            );
        }
    }

    /// Instructions that a thread runs one after the other.
    pub(super) fn straight_line(&mut self, ops: &[&Op<'a>]) {
        let has_shadows = self.plan.shared_races || self.plan.shared_definedness;
        let limit = if has_shadows { MAX_FAST_SHADOWED_ACCESSES } else { MAX_FAST_ACCESSES };
        let groups = self.groups(ops).filter(|_| self.survey.features.accesses <= limit);
        let Some(groups) = groups else {
            for op in ops {
                self.careful(op);
            }
            return;
        };
        let mut entries = vec![None; ops.len()];
        for (position, op) in ops.iter().enumerate() {
            let mut due = groups.iter().filter(|group| group.position == position).peekable();
            if due.peek().is_some() {
                emit!(self.text, "mov.pred %sw_q, 0;");
                for group in due {
                    self.test_group(group);
                }
                let entry = entries[position].insert(self.text.new_label());
                emit!(self.text, "@%sw_q bra {entry};");
            }
            self.op(op);
        }
        let Some(first) = entries.iter().position(Option::is_some) else { return };
        let end = self.text.new_label();
        emit!(self.text, "bra {end};");
        for (op, entry) in ops.iter().zip(entries).skip(first) {
            entry.inspect(|entry| emit!(self.text, "{entry}:"));
            self.careful(op);
        }
        emit!(self.text, "{end}:");
    }

    /// `None` if some access needs a search of the table, beside which nothing else counts, or is not a thread's own.
    fn groups<'o>(&self, ops: &[&'o Op<'a>]) -> Option<Vec<Group<'o, 'a>>> {
        let mut groups: Vec<Group> = Vec::new();
        let mut defined = rustc_hash::FxHashMap::default();
        for (index, &op) in ops.iter().enumerate() {
            for access in &op.accesses {
                if self.needs_lookup(access) || !access.is_small() || op.is_collective() || self.may_be_remote(access) {
                    return None;
                }
                let known_from = defined.get(access.base).copied().unwrap_or(0);
                // The length of a partial copy is known as late as a guard.
                let is_guarded = op.instruction.guard.is_some() || access.shape != AccessShape::Plain;
                let mut open = groups.iter_mut().filter(|group| !is_guarded && group.position >= known_from);
                if !open.any(|group| group.absorb(access)) {
                    let offsets = access.offset..access.offset + i64::from(access.size);
                    let position = if is_guarded { index } else { known_from };
                    groups.push(Group { position, op, widest: *access, offsets });
                }
            }
            defined.extend(op.results().into_iter().map(|result| (result, index + 1)));
        }
        Some(groups)
    }

    fn needs_lookup(&self, access: &ThreadAccess) -> bool {
        match self.survey.origins.root(access) {
            Some(AddressRoot::Array { .. } | AddressRoot::Loaded { .. }) => false,
            Some(_) => !matches!(self.binding(access), Some((_, Binding::Buffer(_)))),
            None => matches!(self.survey.origins.space(access), Space::Global | Space::Generic),
        }
    }

    /// Sets `%sw_q` if any access of the group is bad.
    fn test_group(&mut self, group: &Group<'_, 'a>) {
        let before = group.widest.offset - group.offsets.start;
        self.test(group.op, &group.widest, before, group.offsets.end - group.offsets.start);
        self.excuse_idle_lanes(&group.widest);
        if let Some(guard) = group.op.instruction.guard {
            emit!(self.text, "setp.eq.and.u32 %sw_p, 0, 0, {}; and.pred %sw_bad, %sw_bad, %sw_p;", condition(guard));
        }
        emit!(self.text, "or.pred %sw_q, %sw_q, %sw_bad;");
    }

    /// Sets `%sw_bad` if the access is misaligned, or `extent` bytes from `before` bytes ahead of it are out of bounds.
    /// Leaves the address and the bounds in `%sw_address`, `%sw_start` and `%sw_length`.
    fn test(&mut self, op: &Op, access: &ThreadAccess, before: i64, extent: i64) {
        let is_near = matches!(access.space, Space::Shared | Space::Local | Space::Const);
        let [launch, table] = CONTEXT;
        emit!(self.text, "mov.u64 %sw_extent, {extent};");
        op.emit_extent(self.text, access, &format!("{launch}, {table}"));
        if is_near {
            if access.space == Space::Shared {
                self.own_address(op, access);
            } else {
                op.emit_address(self.text, access, "%sw_near", 32);
            }
            emit!(self.text, "cvt.u64.u32 %sw_address, %sw_near;");
        } else {
            op.emit_address(self.text, access, "%sw_address", 64);
            if self.may_be_remote(access) {
                emit!(self.text, "mov.u32 %sw_a, %cluster_ctarank; mapa.u64 %sw_address, %sw_address, %sw_a;");
            }
            emit!(self.text, "cvt.u32.u64 %sw_near, %sw_address;");
        }
        emit!(self.text, "and.b32 %sw_a, %sw_near, {}; setp.ne.u32 %sw_bad, %sw_a, 0;", access.alignment() - 1);
        if self.needs_lookup(access) {
            return self.look_up(access);
        }
        if !self.load_bounds(access) {
            return emit!(self.text, "mov.u64 %sw_start, %sw_address; mov.u64 %sw_length, %sw_extent;");
        }
        emit!(self.text, "sub.s64 %sw_y, %sw_length, %sw_extent; add.s64 %sw_y, %sw_y, 1; max.s64 %sw_y, %sw_y, 0;");
        if is_near {
            emit!(
                self.text,
                "cvt.u32.u64 %sw_a, %sw_start; sub.u32 %sw_a, %sw_near, %sw_a; sub.u32 %sw_a, %sw_a, {before};
                cvt.u32.u64 %sw_b, %sw_y; setp.ge.or.u32 %sw_bad, %sw_a, %sw_b, %sw_bad;"
            );
        } else {
            emit!(
                self.text,
                "add.u64 %sw_x, %sw_start, {before}; sub.u64 %sw_x, %sw_address, %sw_x;
                setp.ge.or.u64 %sw_bad, %sw_x, %sw_y, %sw_bad;"
            );
        }
    }

    /// Clears `%sw_bad` where a thread's address is not used.
    fn excuse_idle_lanes(&mut self, access: &ThreadAccess) {
        match access.shape {
            AccessShape::Partial(_) | AccessShape::Bulk(_) => {
                emit!(self.text, "setp.ne.and.u64 %sw_bad, %sw_extent, 0, %sw_bad;")
            }
            AccessShape::Row { lanes } => {
                emit!(self.text, "mov.u32 %sw_a, %laneid; setp.lt.and.u32 %sw_bad, %sw_a, {lanes}, %sw_bad;");
            }
            _ => {}
        }
    }

    /// Returns whether the access has bounds.
    fn load_bounds(&mut self, access: &ThreadAccess) -> bool {
        match (self.survey.origins.root(access), self.binding(access)) {
            (Some(AddressRoot::Array { name, space, size }), _) => {
                let length = size.unwrap_or(self.plan.dynamic_shared.into());
                emit!(self.text, "mov.u64 %sw_start, {name}; mov.u64 %sw_length, {length};");
                if access.space == Space::Generic {
                    emit!(self.text, "cvta.{}.u64 %sw_start, %sw_start;", space.name());
                } else {
                    emit!(self.text, "and.b64 %sw_start, %sw_start, 0xffffffff;");
                }
            }
            (Some(AddressRoot::Loaded { instruction, result }), _) => {
                emit!(self.text, "mov.u64 %sw_start, %sw_start_{instruction}_{result}_;");
                emit!(self.text, "mov.u64 %sw_length, %sw_length_{instruction}_{result}_;");
            }
            (_, Some((pointer, _))) => {
                self.load_word("%sw_start", Word::Pointer(pointer, Field::Start));
                self.load_word("%sw_length", Word::Pointer(pointer, Field::Length));
            }
            _ if self.survey.origins.space(access) == Space::Shared && self.in_kernel() => {
                let before = self.layout.before_dynamic + self.plan.reserved_shared;
                emit!(self.text, "mov.u32 %sw_a, {DYNAMIC}; sub.u32 %sw_a, %sw_a, {before};");
                emit!(
                    self.text,
                    "cvt.u64.u32 %sw_start, %sw_a; mov.u64 %sw_length, {};",
                    before + self.plan.dynamic_shared
                );
                if access.space == Space::Generic {
                    emit!(self.text, "cvta.shared.u64 %sw_start, %sw_start;");
                }
            }
            _ => return false,
        }
        true
    }

    fn look_up(&mut self, access: &ThreadAccess) {
        let strict = u32::from(matches!(self.binding(access), Some((_, Binding::Stray))));
        let [_, table] = CONTEXT;
        emit!(self.text, "mov.u64 %sw_start, 0; mov.u64 %sw_length, 0; mov.pred %sw_p, 0;");
        // The table knows nothing of the windows in which a generic address may lie.
        for window in ["shared", "local", "const", "param"].into_iter().filter(|_| access.space == Space::Generic) {
            let window = if window == "shared" && self.plan.is_clustered() { "shared::cluster" } else { window };
            emit!(self.text, "isspacep.{window} %sw_q, %sw_address; or.pred %sw_p, %sw_p, %sw_q;");
        }
        emit!(
            self.text,
            "@!%sw_p call (%sw_start), softwarp_lookup, ({table}, %sw_address, %sw_extent, {strict});
            setp.ne.or.u64 %sw_bad, %sw_start, 0, %sw_bad;"
        );
    }

    /// Like [`Self::test`] for one access, with a second chance for a loaded pointer that has no bounds.
    fn test_alone(&mut self, op: &Op<'a>, access: &ThreadAccess<'a>) {
        self.test(op, access, 0, access.size.into());
        if let Some(AddressRoot::Loaded { .. }) = self.survey.origins.root(access) {
            let end = self.text.new_label();
            emit!(self.text, "setp.ne.u64 %sw_p, %sw_length, 0; @%sw_p bra {end};");
            emit!(self.text, "and.b32 %sw_a, %sw_near, {}; setp.ne.u32 %sw_bad, %sw_a, 0;", access.alignment() - 1);
            self.look_up(access);
            emit!(self.text, "{end}:");
        }
        self.excuse_idle_lanes(access);
    }

    fn report_access(&mut self, guard: &str, site: u32) {
        emit!(self.text, "cvt.u32.u64 %sw_a, %sw_extent;");
        self.report(guard, site, Mistake::ACCESS, &["%sw_address", "%sw_start", "%sw_length", "%sw_a"]);
    }

    fn careful(&mut self, op: &Op<'a>) {
        if op.accesses.is_empty() {
            return self.op(op);
        }
        self.reach(op);
        let end = self.text.skip_unless(op.instruction.guard);
        let mut failures = Vec::new();
        for (site, access) in self.accesses(op) {
            if matches!(access.shape, AccessShape::Described { .. }) {
                continue;
            }
            self.test_alone(op, access);
            if op.is_collective() {
                // All lanes must leave such an instruction out, or none.
                self.report_access("@%sw_bad", site);
                emit!(self.text, "vote.sync.any.pred %sw_bad, %sw_bad, -1;");
            }
            let failure = self.text.new_label();
            emit!(self.text, "@%sw_bad bra {failure};");
            failures.push((site, failure));
        }
        self.unguarded(op);
        for (site, failure) in failures {
            emit!(self.text, "bra {end};\n{failure}:");
            if !op.is_collective() {
                self.report_access("", site);
            }
            self.leave_out(op);
        }
        emit!(self.text, "{end}:");
        self.gather_lanes(op);
        self.keep_bounds(op);
    }

    /// Stands in for an instruction with a bad access.
    fn leave_out(&mut self, op: &Op<'a>) {
        emit!(self.text, "add.u32 %sw_skipped, %sw_skipped, 1; setp.gt.u32 %sw_p, %sw_skipped, {MAX_SKIPPED};");
        emit!(self.text, "@%sw_p trap;");
        self.clear_tags(op);
        for result in op.results() {
            if let Some(bits @ (16 | 32 | 64)) = op.width(result) {
                emit!(self.text, "mov.b{bits} {result}, 0;");
            }
        }
        // Others wait for a bulk copy's bytes. Where those cannot be accounted for, to stop is better than to hang.
        match &op.mbarrier {
            Some(_) if op.has("multicast::cluster") => emit!(self.text, "trap;"),
            Some(mbarrier) => {
                op.emit_shared_address(self.text, mbarrier);
                emit!(self.text, "cvt.u32.u64 %sw_a, %sw_extent; setp.eq.u32 %sw_p, %sw_a, 0; @%sw_p trap;");
                emit!(self.text, "mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [%sw_near], %sw_a;");
            }
            None => {}
        }
    }
}
