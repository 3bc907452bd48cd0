//! Adds instructions to the block that is being rewritten.

use softwarp_ir::{BinaryOp, Condition, Edge, Emit, Function, Inst, Op, Special, Terminator, Type, Value, Values};

use super::rewriter::Rewriter;
use crate::site::{Site, SiteKind};

impl Emit for Rewriter<'_> {
    fn function(&self) -> &Function {
        self.function
    }

    fn emit(&mut self, op: Op, args: &[Value], types: &[Type]) -> Values {
        let inst = self.function.add_inst(op, args, types, self.loc);
        self.keep(inst);
        self.function.insts[inst].results.clone()
    }

    /// It goes at the start of the function, where every block may use it.
    fn leaf(&mut self, op: Op, ty: Type) -> Value {
        *self.leaves.entry((op.clone(), ty)).or_insert_with(|| {
            let inst = self.function.add_inst(op, &[], &[ty], self.loc);
            self.prologue.push(inst);
            self.function.insts[inst].results[0]
        })
    }
}

impl Rewriter<'_> {
    pub(super) fn keep(&mut self, inst: Inst) {
        self.function.blocks[self.block].insts.push(inst);
    }

    pub(super) fn is_nonzero(&mut self, value: Value) -> Value {
        if self.type_of(value) == Type::Pred { value } else { self.compare_imm(Condition::Ne, value, 0) }
    }

    /// `value` where the condition holds, and zero elsewhere.
    pub(super) fn only_if(&mut self, condition: Value, value: Value) -> Value {
        let zero = self.constant(self.type_of(value), 0);
        self.select(condition, value, zero)
    }

    /// To 64 bits.
    pub(super) fn zero_extend(&mut self, value: Value) -> Value {
        self.resize(value, Type::B64, false)
    }

    pub(super) fn lane(&mut self) -> Value {
        let thread = self.special(Special::LinearThreadIndex);
        self.binary_imm(BinaryOp::And, thread, 31)
    }

    pub(super) fn add_site(&mut self, kind: SiteKind) -> u32 {
        self.sites.push(Site { loc: self.loc, kind, library: None });
        self.sites.len() as u32 - 1
    }

    pub(super) fn probe(&mut self, kind: SiteKind, args: &[Value], types: &[Type]) -> Values {
        let site = self.add_site(kind);
        self.emit(Op::Probe(site), args, types)
    }

    /// Probes the lanes in which a condition holds, and goes on in a new block.
    pub(super) fn probe_if(&mut self, condition: Value, kind: SiteKind, args: &[Value]) {
        let [taken, rest] = [self.function.add_block(self.loc), self.function.add_block(self.loc)];
        self.function.blocks[self.block].terminator = Terminator::Branch(condition, [Edge::to(taken), Edge::to(rest)]);
        self.block = taken;
        self.probe(kind, args, &[]);
        self.function.blocks[taken].terminator = Terminator::Jump(Edge::to(rest));
        self.block = rest;
    }
}
