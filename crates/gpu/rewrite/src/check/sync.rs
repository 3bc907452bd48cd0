//! Barriers that the threads of a block reach in different places, and the masks of warp operations.

use softwarp_ptx::ast::{Instruction, Operand};
use softwarp_ptx::isa::{BitFlow, Synchronization};

use super::defined::computed_at;
use super::{DYNAMIC, Mistake, Writer};
use crate::body::Op;
use crate::text::emit;

impl<'a> Writer<'_, 'a> {
    /// Each thread writes its barrier to the word at `%sw_meeting`, and looks afterwards whether it still stands. Two
    /// words take turns, so that a fast thread does not overwrite what a slow one has yet to read.
    pub(super) fn start_barriers(&mut self) {
        if self.plan.barriers {
            emit!(self.text, ".reg .b32 %sw_meeting; mov.u32 %sw_meeting, {DYNAMIC};");
            emit!(self.text, "add.u32 %sw_meeting, %sw_meeting, {};", self.layout.own);
        }
    }

    pub(super) fn is_checked_collective(&self, op: &Op<'a>) -> bool {
        let shuffles_tags = op.bit_flow() == BitFlow::Shuffles && self.touches_tags(op);
        (op.is_barrier() && self.plan.barriers) || self.doubtful_mask(op).is_some() || shuffles_tags
    }

    /// The mask of a warp operation, unless it is known to be full.
    fn doubtful_mask<'o>(&self, op: &'o Op<'a>) -> Option<&'o Operand<'a>> {
        let has_mask = matches!(op.synchronization(), Synchronization::Masked | Synchronization::WarpBarrier);
        let mask = op.sources().last().filter(|_| self.plan.masks && has_mask)?;
        (!self.constants.is_full_mask(mask)).then_some(mask)
    }

    pub(super) fn may_miss_source(&self, op: &Op<'a>) -> bool {
        op.bit_flow() == BitFlow::Shuffles && self.plan.masks
    }

    pub(super) fn collective(&mut self, op: &Op<'a>) {
        let site = self.site(op);
        if op.is_barrier() {
            return self.barrier(op, site);
        }
        let mut instruction = op.instruction.clone();
        if let Some(mask) = self.doubtful_mask(op) {
            // A lane that its mask leaves out goes on alone.
            emit!(self.text, "mov.b32 %sw_mask, {mask}; mov.u32 %sw_d, %lanemask_eq; cvt.u64.u32 %sw_x, %sw_mask;");
            emit!(self.text, "and.b32 %sw_a, %sw_d, %sw_mask; setp.eq.u32 %sw_p, %sw_a, 0;");
            emit!(self.text, "selp.b32 %sw_mask, %sw_d, %sw_mask, %sw_p;");
            self.report("@%sw_p", site, Mistake::MASK, &["%sw_x"]);
            instruction.operands.pop();
            instruction.operands.push(Operand::Name("%sw_mask"));
        }
        self.shuffle_tag(op, &instruction, site);
        self.text.line(instruction);
    }

    fn barrier(&mut self, op: &Op<'a>, site: u32) {
        emit!(self.text, "add.u32 %sw_a, %sw_thread, {}; st.volatile.shared.u32 [%sw_meeting], %sw_a;", site << 10);
        self.clear_tags(op);
        self.text.line(&op.instruction);
        emit!(
            self.text,
            "ld.volatile.shared.u32 %sw_a, [%sw_meeting]; xor.b32 %sw_meeting, %sw_meeting, 4;
            shr.u32 %sw_b, %sw_a, 10; setp.ne.u32 %sw_p, %sw_b, {site}; cvt.u64.u32 %sw_x, %sw_a;"
        );
        self.report("@%sw_p", site, Mistake::DIVERGENCE, &["%sw_x"]);
    }

    /// Sends a tag along with the value of a shuffle. That of a lane that takes no part is undefined.
    fn shuffle_tag(&mut self, op: &Op<'a>, instruction: &Instruction<'a>, site: u32) {
        let (BitFlow::Shuffles, [result, value, lane, clamp, mask]) = (op.bit_flow(), &instruction.operands[..]) else {
            return self.clear_tags(op);
        };
        let Some(mode) = ["up", "down", "bfly", "idx"].into_iter().find(|mode| op.has(mode)) else { return };
        emit!(self.text, "mov.u32 %sw_high, {};", self.tag(value).as_deref().unwrap_or("0"));
        emit!(self.text, "shfl.sync.{mode}.b32 %sw_high|%sw_q, %sw_high, {lane}, {clamp}, {mask};");
        if self.may_miss_source(op) {
            emit!(self.text, "mov.u32 %sw_a, %laneid; mov.b32 %sw_b, {lane}; and.b32 %sw_b, %sw_b, 31;");
            match mode {
                "up" => emit!(self.text, "sub.u32 %sw_a, %sw_a, %sw_b;"),
                "down" => emit!(self.text, "add.u32 %sw_a, %sw_a, %sw_b;"),
                "bfly" => emit!(self.text, "xor.b32 %sw_a, %sw_a, %sw_b;"),
                _ => emit!(
                    self.text,
                    "mov.b32 %sw_c, {clamp}; bfe.u32 %sw_c, %sw_c, 8, 5; lop3.b32 %sw_a, %sw_c, %sw_a, %sw_b, 0xca;"
                ),
            }
            // A lane that has exited, or does not exist, casts no vote.
            emit!(
                self.text,
                "setp.eq.u32 %sw_p, 0, 0; vote.sync.ballot.b32 %sw_b, %sw_p, {mask}; and.b32 %sw_b, %sw_b, {mask};"
            );
            emit!(self.text, "bfe.u32 %sw_a, %sw_b, %sw_a, 1; setp.eq.and.u32 %sw_p, %sw_a, 0, %sw_q;");
            emit!(self.text, "selp.b32 %sw_high, {}, %sw_high, %sw_p;", computed_at(site));
        }
        self.clear_tags(op);
        if let Some(tag) = self.tag(result.pair().0) {
            emit!(self.text, "mov.u32 {tag}, %sw_high;");
        }
    }
}
