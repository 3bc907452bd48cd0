//! Adds instructions to a function.
//!
//! Lowering, the passes and the tools differ only in where a new instruction goes. Each says that by implementing
//! [`Emit`], or takes the plain [`Builder`], and gets the same vocabulary.

use std::cmp::Ordering;

use crate::entity::{Block, Inst, Loc, Value};
use crate::function::{Function, Values};
use crate::op::{BinaryOp, Condition, Conversion, Op, Special, Type, UnaryOp};

pub trait Emit {
    fn function(&self) -> &Function;

    /// Adds an instruction, and returns its results.
    fn emit(&mut self, op: Op, args: &[Value], result_types: &[Type]) -> Values;

    /// Adds an instruction without operands or effects. An implementation may share one among all its uses.
    fn leaf(&mut self, op: Op, ty: Type) -> Value {
        self.value(op, &[], ty)
    }

    /// Adds an instruction with one result.
    fn value(&mut self, op: Op, args: &[Value], ty: Type) -> Value {
        self.emit(op, args, &[ty])[0]
    }

    fn type_of(&self, value: Value) -> Type {
        self.function().types[value]
    }

    /// Keeps the bits that fit the type.
    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.leaf(Op::Const(bits & ty.mask()), ty)
    }

    fn special(&mut self, special: Special) -> Value {
        self.leaf(Op::Special(special), Type::B32)
    }

    fn unary(&mut self, op: UnaryOp, a: Value) -> Value {
        self.value(Op::Unary(op), &[a], self.type_of(a))
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.value(Op::Binary(op), &[a, b], self.type_of(a))
    }

    /// A binary operation whose second operand is a constant.
    fn binary_imm(&mut self, op: BinaryOp, a: Value, bits: u64) -> Value {
        let b = self.constant(self.type_of(a), bits);
        self.binary(op, a, b)
    }

    fn compare(&mut self, condition: Condition, a: Value, b: Value) -> Value {
        self.value(Op::Compare(condition), &[a, b], Type::Pred)
    }

    /// A comparison whose second operand is a constant.
    fn compare_imm(&mut self, condition: Condition, a: Value, bits: u64) -> Value {
        let b = self.constant(self.type_of(a), bits);
        self.compare(condition, a, b)
    }

    fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.value(Op::Select, &[condition, if_true, if_false], self.type_of(if_true))
    }

    /// Inverts a predicate, or every bit of an integer.
    fn not(&mut self, a: Value) -> Value {
        match self.type_of(a) {
            Type::Pred => self.binary_imm(BinaryOp::Xor, a, 1),
            _ => self.unary(UnaryOp::Not, a),
        }
    }

    fn convert(&mut self, conversion: Conversion, a: Value, to: Type) -> Value {
        self.value(Op::Convert(conversion), &[a], to)
    }

    /// Truncates, extends or keeps an integer, as its new width requires.
    fn resize(&mut self, a: Value, to: Type, signed: bool) -> Value {
        match to.cmp(&self.type_of(a)) {
            Ordering::Less => self.convert(Conversion::Truncate, a, to),
            Ordering::Equal => a,
            Ordering::Greater if signed => self.convert(Conversion::SignExtend, a, to),
            Ordering::Greater => self.convert(Conversion::ZeroExtend, a, to),
        }
    }
}

/// Collects a run of instructions, new and old, for a pass to put in a block.
pub struct Builder<'a> {
    pub function: &'a mut Function,
    /// Where new instructions stand in the source.
    pub loc: Loc,
    insts: Vec<Inst>,
}

impl<'a> Builder<'a> {
    pub fn new(function: &'a mut Function, loc: Loc) -> Self {
        Self { function, loc, insts: Vec::new() }
    }

    /// Adds an instruction that exists already.
    pub fn keep(&mut self, inst: Inst) {
        self.insts.push(inst);
    }

    /// Like [`Emit::emit`], but returns the instruction.
    pub fn add(&mut self, op: Op, args: &[Value], result_types: &[Type]) -> Inst {
        let inst = self.function.add_inst(op, args, result_types, self.loc);
        self.keep(inst);
        inst
    }

    pub fn append_to(self, block: Block) {
        self.function.blocks[block].insts.extend(self.insts);
    }
}

impl Emit for Builder<'_> {
    fn function(&self) -> &Function {
        self.function
    }

    fn emit(&mut self, op: Op, args: &[Value], result_types: &[Type]) -> Values {
        let inst = self.add(op, args, result_types);
        self.function.insts[inst].results.clone()
    }
}

/// Rebuilds every block. `rewrite` is given each instruction in turn, may add others before and after it, and must
/// [`keep`](Builder::keep) it if it is to stay. New instructions take its place in the source.
pub fn rewrite_instructions(function: &mut Function, mut rewrite: impl FnMut(&mut Builder<'_>, Inst)) {
    for block in function.blocks.keys() {
        let insts = std::mem::take(&mut function.blocks[block].insts);
        let mut builder = Builder::new(function, function.blocks[block].loc);
        for inst in insts {
            builder.loc = builder.function.insts[inst].loc;
            rewrite(&mut builder, inst);
        }
        builder.append_to(block);
    }
}
