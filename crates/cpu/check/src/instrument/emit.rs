//! Adds instructions to the block that is being rewritten.

use softwarp_ir::{BinaryOp, Condition, Conversion, Edge, Inst, Op, Special, Terminator, Type, Value, Values};

use super::rewriter::Rewriter;
use crate::site::{Site, SiteKind};

impl Rewriter<'_> {
    pub(super) fn keep(&mut self, inst: Inst) {
        self.function.blocks[self.block].insts.push(inst);
    }

    pub(super) fn emit(&mut self, op: Op, args: &[Value], types: &[Type]) -> Values {
        let inst = self.function.add_inst(op, args, types, self.loc);
        self.keep(inst);
        self.function.insts[inst].results.clone()
    }

    pub(super) fn value(&mut self, op: Op, args: &[Value], ty: Type) -> Value {
        self.emit(op, args, &[ty])[0]
    }

    /// The result of an instruction without operands, which every block may use.
    pub(super) fn leaf(&mut self, op: Op, ty: Type) -> Value {
        *self.leaves.entry((op.clone(), ty)).or_insert_with(|| {
            let inst = self.function.add_inst(op, &[], &[ty], self.loc);
            self.prologue.push(inst);
            self.function.insts[inst].results[0]
        })
    }

    pub(super) fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.leaf(Op::Const(bits & ty.mask()), ty)
    }

    pub(super) fn type_of(&self, value: Value) -> Type {
        self.function.types[value]
    }

    pub(super) fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.value(Op::Binary(op), &[a, b], self.type_of(a))
    }

    pub(super) fn with_constant(&mut self, op: BinaryOp, a: Value, bits: u64) -> Value {
        let b = self.constant(self.type_of(a), bits);
        self.binary(op, a, b)
    }

    pub(super) fn compare(&mut self, condition: Condition, a: Value, bits: u64) -> Value {
        let b = self.constant(self.type_of(a), bits);
        self.value(Op::Compare(condition), &[a, b], Type::Pred)
    }

    pub(super) fn is_nonzero(&mut self, value: Value) -> Value {
        if self.type_of(value) == Type::Pred { value } else { self.compare(Condition::Ne, value, 0) }
    }

    pub(super) fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        self.value(Op::Select, &[condition, a, b], self.type_of(a))
    }

    /// `value` where the condition holds, and zero elsewhere.
    pub(super) fn only_if(&mut self, condition: Value, value: Value) -> Value {
        let zero = self.constant(self.type_of(value), 0);
        self.select(condition, value, zero)
    }

    pub(super) fn resize(&mut self, value: Value, ty: Type) -> Value {
        match self.type_of(value).cmp(&ty) {
            std::cmp::Ordering::Less => self.value(Op::Convert(Conversion::ZeroExtend), &[value], ty),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.value(Op::Convert(Conversion::Truncate), &[value], ty),
        }
    }

    pub(super) fn lane(&mut self) -> Value {
        let thread = self.leaf(Op::Special(Special::LinearThreadIndex), Type::B32);
        self.with_constant(BinaryOp::And, thread, 31)
    }

    pub(super) fn add_site(&mut self, kind: SiteKind) -> u32 {
        self.sites.push(Site { loc: self.loc, kind });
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
