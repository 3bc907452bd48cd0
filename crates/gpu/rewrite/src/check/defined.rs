//! Values that come from memory that was never written, or from a lane outside a shuffle.
//!
//! A register that may hold one has a *tag*: 0 if its value is defined, and otherwise the site that it came from, with
//! a bit that says whether it has only been moved since. A value counts as undefined only if all of it is. Shared and
//! local memory keep tags; global memory keeps a bit for each byte that was written.

use softwarp_api_check::wording::Usage;
use softwarp_ir::dataflow::until_stable;
use softwarp_ptx::ast::{Operand, names};
use softwarp_ptx::isa::{BitFlow, Flow};

use super::interface::{Field, Word};
use super::{BlockLayout, Mistake, Shadows, Writer};
use crate::access::{AccessShape, Action, Space, ThreadAccess};
use crate::body::Op;
use crate::frame::{LocalFrame, is_local};
use crate::text::emit;

const MOVED: u32 = 1;

/// A thread's array of the tags of its frame.
const FRAME_TAGS: &str = "softwarp_frame_tags";

/// The tag of memory that was never written.
const NEVER_WRITTEN: u32 = 0xffff;

pub(super) fn computed_at(site: u32) -> u32 {
    (site + 1) << 1
}

fn moved_from(site: u32) -> u32 {
    computed_at(site) | MOVED
}

/// Where the tags of some memory lie.
struct TagPlane {
    space: &'static str,
    start: u32,
    granule: u32,
    /// The bytes that have tags.
    covered: u32,
}

impl<'w, 'a> Writer<'w, 'a> {
    /// Gives a tag to each register that an undefined value can reach.
    pub(super) fn start_tags(&mut self) {
        until_stable(|| {
            let known = self.tags.len();
            for op in self.body.ops() {
                let passes = op.accesses.is_empty() && (!op.is_collective() || op.bit_flow() == BitFlow::Shuffles);
                if self.loads_tags(op)
                    || self.may_miss_source(op)
                    || self.doubtful_divisor(op).is_some()
                    || (passes && !self.source_tags(op).is_empty())
                {
                    for result in op.results() {
                        let next = self.tags.len();
                        self.tags.entry(result).or_insert(next);
                    }
                }
            }
            self.tags.len() > known
        });
        for tag in 0..self.tags.len() {
            emit!(self.text, ".reg .b32 %sw_tag{tag}; mov.u32 %sw_tag{tag}, 0;");
        }
        self.start_frame_tags();
    }

    fn loads_tags(&self, op: &Op) -> bool {
        op.accesses
            .iter()
            .filter(|access| access.action == Action::Load && access.shape == AccessShape::Plain)
            .any(|access| self.has_tags(access) || self.shadows_of(access).is_some_and(|(_, shadows)| shadows.written))
    }

    fn doubtful_divisor<'o>(&self, op: &'o Op<'a>) -> Option<&'o Operand<'a>> {
        op.divisor()
            .filter(|divisor| self.plan.divisions && self.constants.value(divisor).is_none_or(|value| value == 0))
    }

    fn tag_of_name(&self, name: &str) -> Option<String> {
        self.tags.get(name).map(|tag| format!("%sw_tag{tag}"))
    }

    pub(super) fn tag(&self, operand: &Operand) -> Option<String> {
        self.tag_of_name(operand.as_name()?)
    }

    fn source_tags(&self, op: &Op) -> Vec<String> {
        op.sources().iter().flat_map(names).filter_map(|name| self.tag_of_name(name)).collect()
    }

    fn result_tags(&self, op: &Op) -> Vec<String> {
        op.results().into_iter().filter_map(|name| self.tag_of_name(name)).collect()
    }

    pub(super) fn touches_tags(&self, op: &Op) -> bool {
        !self.result_tags(op).is_empty() || (!op.accesses.is_empty() && !self.source_tags(op).is_empty())
    }

    pub(super) fn clear_tags(&mut self, op: &Op) {
        for tag in self.result_tags(op).iter() {
            emit!(self.text, "mov.u32 {tag}, 0;");
        }
    }

    /// Sets the tags of the results from those of the operands. It goes before the instruction.
    pub(super) fn pass_tags(&mut self, op: &Op<'a>) {
        self.combine_tags(op);
        let ty = op.described().and_then(|decoded| decoded.element_type());
        if let (Some(divisor), Some(ty), [tag]) = (self.doubtful_divisor(op), ty, &self.result_tags(op)[..]) {
            let origin = computed_at(self.site(op));
            emit!(self.text, "setp.eq{ty} %sw_p, {divisor}, 0; selp.b32 {tag}, {origin}, {tag}, %sw_p;");
        }
    }

    fn combine_tags(&mut self, op: &Op<'a>) {
        let results = self.result_tags(op);
        let sources = self.source_tags(op);
        if results.is_empty() || self.loads_tags(op) {
            return;
        }
        let flow = op.bit_flow();
        let blends = matches!(flow, BitFlow::Blends(_));
        let has_defined_part = matches!(flow, BitFlow::Blends(inputs) if sources.len() < inputs.into());
        if sources.is_empty() || !op.accesses.is_empty() || op.is_collective() || has_defined_part {
            return self.clear_tags(op);
        }
        if let (BitFlow::Selects, [first, second, choice]) = (flow, op.sources()) {
            let [first, second, doubt] = [first, second, choice].map(|it| self.tag(it).unwrap_or_else(|| "0".into()));
            emit!(self.text, "selp.b32 %sw_a, {first}, {second}, {choice}; max.u32 %sw_a, %sw_a, {doubt};");
        } else {
            emit!(self.text, "mov.u32 %sw_a, {};", sources[0]);
            for source in &sources[1..] {
                emit!(self.text, "{}.u32 %sw_a, %sw_a, {source};", if blends { "min" } else { "max" });
            }
            if flow == BitFlow::Computes || self.scales(op) {
                emit!(self.text, "and.b32 %sw_a, %sw_a, {};", !MOVED);
            }
        }
        for result in results.iter() {
            emit!(self.text, "mov.u32 {result}, %sw_a;");
        }
    }

    /// Whether it shifts left by other than whole bytes, which is how compilers multiply by a power of two.
    fn scales(&self, op: &Op) -> bool {
        let count = op.operand(2).filter(|_| op.is("shl")).and_then(|count| self.constants.value(count));
        count.is_some_and(|count| count % 8 != 0)
    }

    pub(super) fn check_branch(&mut self, op: &Op<'a>) {
        let guard = op.instruction.guard.filter(|_| op.flow() == Flow::Branch);
        if let Some(tag) = guard.and_then(|guard| self.tag_of_name(guard.predicate)) {
            self.check_tag(op, &tag, Usage::Branch);
        }
    }

    /// Reports an undefined address, operand of an atomic operation, or result that goes to global memory.
    pub(super) fn check_uses(&mut self, op: &Op<'a>) {
        for access in op.accesses.iter().filter(|access| access.shape == AccessShape::Plain) {
            if let Some(tag) = self.tag_of_name(access.base) {
                self.check_tag(op, &tag, Usage::Address);
            }
            let usage = match access.action {
                Action::Atomic => Usage::Atomic,
                Action::Store if self.survey.origins.space(access) == Space::Global => Usage::Store,
                _ => continue,
            };
            let values = op.sources().iter().skip(1).flat_map(Operand::elements);
            for tag in Vec::from_iter(values.filter_map(|value| self.tag(value))) {
                self.check_tag(op, &tag, usage);
            }
        }
    }

    fn check_tag(&mut self, op: &Op<'a>, tag: &str, usage: Usage) {
        emit!(self.text, "setp.ne.u32 %sw_p, {tag}, 0; cvt.u64.u32 %sw_x, {tag};");
        if usage == Usage::Store {
            emit!(self.text, "and.b32 %sw_c, {tag}, {MOVED}; setp.eq.and.u32 %sw_p, %sw_c, 0, %sw_p;");
        }
        let site = self.site(op);
        self.report("@%sw_p", site, Mistake::UNDEFINED, &["%sw_x", &(usage as u32).to_string()]);
    }

    /// Gives the tag in `%sw_a`, that of one element in memory, to the instruction that reads it.
    fn deliver(&mut self, op: &Op<'a>, access: &ThreadAccess, element: u32) {
        if access.action == Action::Atomic {
            return self.check_tag(op, "%sw_a", Usage::Atomic);
        }
        if let Some(tag) = op.operand(0).and_then(|results| self.tag(results.elements().get(element as usize)?)) {
            emit!(self.text, "mov.u32 {tag}, %sw_a;");
        }
    }

    /// The frame that an access reaches, if that has tags.
    pub(super) fn frame_of(&self, access: &ThreadAccess) -> Option<&'w LocalFrame> {
        self.tagged_frame().filter(|_| is_local(&self.survey.origins, access))
    }

    fn tagged_frame(&self) -> Option<&'w LocalFrame> {
        self.survey.frame.as_ref().filter(|_| self.plan.local_definedness && self.in_kernel())
    }

    fn start_frame_tags(&mut self) {
        let Some(frame) = self.tagged_frame() else { return };
        let bytes = (2 * frame.bytes.div_ceil(frame.granule)).next_multiple_of(8);
        let again = self.text.new_label();
        emit!(
            self.text,
            ".local .align 8 .b8 {FRAME_TAGS}[{bytes}]; mov.u64 %sw_x, {FRAME_TAGS}; add.u64 %sw_y, %sw_x, {bytes};
            {again}: st.local.u64 [%sw_x], -1; add.u64 %sw_x, %sw_x, 8; setp.ne.u64 %sw_p, %sw_x, %sw_y; @%sw_p bra {again};"
        );
    }

    /// Sets `%sw_index` to the offset of an access in the memory that has tags, and `%sw_y` to what their offsets count
    /// from.
    fn locate_tags(&mut self, op: &Op<'a>, access: &ThreadAccess<'a>) -> TagPlane {
        let Some(frame) = self.frame_of(access) else {
            op.emit_shared_address(self.text, access);
            emit!(self.text, "sub.u32 %sw_index, %sw_near, %sw_window; mov.u64 %sw_y, %sw_base;");
            let BlockLayout { tags, tag_granule, window, .. } = self.layout;
            return TagPlane { space: self.state_space(), start: tags, granule: tag_granule, covered: window };
        };
        op.emit_address(self.text, access, "%sw_address", 64);
        if access.space == Space::Generic {
            emit!(self.text, "cvta.to.local.u64 %sw_address, %sw_address;");
        }
        emit!(self.text, "mov.u64 %sw_x, {}; sub.u64 %sw_x, %sw_address, %sw_x;", frame.name);
        emit!(self.text, "cvt.u32.u64 %sw_index, %sw_x; mov.u64 %sw_y, {FRAME_TAGS};");
        TagPlane { space: "local", start: 0, granule: frame.granule, covered: frame.bytes }
    }

    /// Reads or writes the tags of shared or local memory.
    pub(super) fn memory_tags(&mut self, op: &Op<'a>, site: u32, access: &ThreadAccess<'a>) {
        let TagPlane { space, start, granule, covered } = self.locate_tags(op, access);
        let end = self.text.new_label();
        let may_lie_outside = self.survey.origins.root(access).is_none();
        if may_lie_outside {
            self.clear_tags(op);
            emit!(self.text, "setp.ge.u32 %sw_p, %sw_index, {covered}; @%sw_p bra {end};");
        }
        emit!(self.text, "shr.u32 %sw_index, %sw_index, {}; mad.wide.u32 %sw_y, %sw_index, 2, %sw_y;", granule.ilog2());
        let granules = access.element / granule;
        for element in 0..access.size / access.element {
            let places = (element * granules..(element + 1) * granules).map(|granule| start + 2 * granule);
            if reads_value(op, access) {
                emit!(self.text, "mov.u32 %sw_a, {NEVER_WRITTEN};");
                for place in places.clone() {
                    emit!(self.text, "ld.{space}.u16 %sw_b, [%sw_y+{place}]; min.u32 %sw_a, %sw_a, %sw_b;");
                }
                emit!(self.text, "setp.eq.u32 %sw_p, %sw_a, {NEVER_WRITTEN};");
                emit!(self.text, "selp.b32 %sw_a, {}, %sw_a, %sw_p;", moved_from(site));
                self.deliver(op, access, element);
            }
            if access.writes() {
                let value =
                    op.operand(1).filter(|_| access.action == Action::Store && access.shape == AccessShape::Plain);
                let tag = value.and_then(|values| self.tag(values.elements().get(element as usize)?));
                emit!(self.text, "mov.u32 %sw_a, {};", tag.as_deref().unwrap_or("0"));
                for place in places {
                    emit!(self.text, "st.{space}.u16 [%sw_y+{place}], %sw_a;");
                }
            }
        }
        if may_lie_outside {
            emit!(self.text, "{end}:");
        }
    }

    /// Keeps the bitmaps of written and of touched bytes.
    pub(super) fn global_bitmaps(
        &mut self,
        op: &Op<'a>,
        site: u32,
        access: &ThreadAccess<'a>,
        pointer: usize,
        kept: Shadows,
    ) {
        op.emit_address(self.text, access, "%sw_address", 64);
        self.load_word("%sw_start", Word::Pointer(pointer, Field::Origin));
        emit!(self.text, "sub.u64 %sw_z, %sw_address, %sw_start;");
        let footprint = Field::Footprint(access.mode() as usize);
        if !access.is_small() {
            let bitmaps = [(Field::Written, kept.written && access.writes()), (footprint, kept.footprint)];
            for (bitmap, _) in bitmaps.into_iter().filter(|&(_, is_kept)| is_kept) {
                self.load_word("%sw_x", Word::Pointer(pointer, bitmap));
                emit!(self.text, "call softwarp_mark, (%sw_x, %sw_z, {});", access.rows_arguments());
            }
            return;
        }
        let bits = |bytes: u32| u32::MAX >> (32 - bytes);
        emit!(self.text, "cvt.u32.u64 %sw_index, %sw_z; and.b32 %sw_index, %sw_index, 31; shr.u64 %sw_y, %sw_z, 5;");
        emit!(self.text, "mov.b32 %sw_mask, {}; shl.b32 %sw_mask, %sw_mask, %sw_index;", bits(access.size));
        if kept.written {
            self.bitmap_word(Word::Pointer(pointer, Field::Written), ".volatile", access.writes());
            emit!(self.text, "shr.u32 %sw_d, %sw_d, %sw_index;");
            for element in (0..access.size / access.element).filter(|_| reads_value(op, access)) {
                emit!(self.text, "and.b32 %sw_a, %sw_d, {};", bits(access.element) << (element * access.element));
                emit!(self.text, "setp.eq.u32 %sw_p, %sw_a, 0; selp.b32 %sw_a, {}, 0, %sw_p;", moved_from(site));
                self.deliver(op, access, element);
            }
        }
        if kept.footprint {
            // A stale word from the cache costs only a needless update.
            self.bitmap_word(Word::Pointer(pointer, footprint), "", true);
        }
    }

    /// Loads word `%sw_y` of a bitmap into `%sw_d`, and then may set the bits `%sw_mask` in it.
    fn bitmap_word(&mut self, bitmap: Word, order: &str, sets: bool) {
        self.load_word("%sw_x", bitmap);
        emit!(self.text, "mad.lo.u64 %sw_x, %sw_y, 4, %sw_x; ld{order}.global.u32 %sw_d, [%sw_x];");
        if sets {
            emit!(self.text, "and.b32 %sw_a, %sw_d, %sw_mask; setp.ne.u32 %sw_p, %sw_a, %sw_mask;");
            emit!(self.text, "@%sw_p red.global.or.b32 [%sw_x], %sw_mask;");
        }
    }
}

/// Atomic operations that replace some bits may be the first to give them a value.
fn reads_value(op: &Op, access: &ThreadAccess) -> bool {
    let replaces = ["exch", "and", "or", "cas"].iter().any(|operation| op.has(operation));
    access.action == Action::Load || (access.action == Action::Atomic && !replaces)
}
