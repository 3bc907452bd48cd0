//! Emits IR operations.

use std::cmp::Ordering;

use softwarp_ir::{BinaryOp, Condition, Conversion, Intrinsic, Op, Special, Type, UnaryOp, Value, Values};

use super::Context;

impl Context<'_> {
    pub fn emit(&self, op: Op, args: &[Value], result_types: &[Type]) -> Values {
        self.builder.borrow_mut().emit(op, args, result_types)
    }

    /// Emits an operation with one result.
    pub fn value(&self, op: Op, args: &[Value], ty: Type) -> Value {
        self.emit(op, args, &[ty])[0]
    }

    pub fn intrinsic(&self, intrinsic: Intrinsic, args: &[Value], result_types: &[Type]) -> Values {
        self.emit(Op::Intrinsic(intrinsic), args, result_types)
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.builder.borrow().function.types[value]
    }

    /// Keeps the bits that fit the type.
    pub fn constant(&self, ty: Type, bits: u64) -> Value {
        self.value(Op::Const(bits & ty.mask()), &[], ty)
    }

    pub fn special(&self, special: Special) -> Value {
        self.value(Op::Special(special), &[], Type::B32)
    }

    pub fn unary(&self, op: UnaryOp, a: Value) -> Value {
        self.value(Op::Unary(op), &[a], self.type_of(a))
    }

    pub fn binary(&self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.value(Op::Binary(op), &[a, b], self.type_of(a))
    }

    /// A binary operation whose second operand is a constant.
    pub fn binary_imm(&self, op: BinaryOp, a: Value, b: u64) -> Value {
        self.binary(op, a, self.constant(self.type_of(a), b))
    }

    pub fn compare(&self, condition: Condition, a: Value, b: Value) -> Value {
        self.value(Op::Compare(condition), &[a, b], Type::Pred)
    }

    /// A comparison whose second operand is a constant.
    pub fn compare_imm(&self, condition: Condition, a: Value, b: u64) -> Value {
        self.compare(condition, a, self.constant(self.type_of(a), b))
    }

    pub fn select(&self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.value(Op::Select, &[condition, if_true, if_false], self.type_of(if_true))
    }

    /// Inverts a predicate, or every bit of an integer.
    pub fn not(&self, a: Value) -> Value {
        match self.type_of(a) {
            Type::Pred => self.binary_imm(BinaryOp::Xor, a, 1),
            _ => self.unary(UnaryOp::Not, a),
        }
    }

    pub fn convert(&self, conversion: Conversion, a: Value, to: Type) -> Value {
        self.value(Op::Convert(conversion), &[a], to)
    }

    /// Truncates, extends or keeps an integer, as its new width requires.
    pub fn resize(&self, a: Value, to: Type, signed: bool) -> Value {
        match to.cmp(&self.type_of(a)) {
            Ordering::Less => self.convert(Conversion::Truncate, a, to),
            Ordering::Equal => a,
            Ordering::Greater if signed => self.convert(Conversion::SignExtend, a, to),
            Ordering::Greater => self.convert(Conversion::ZeroExtend, a, to),
        }
    }

    /// Joins parts into a value of their total width, the first part lowest.
    pub fn pack(&self, parts: &[Value], ty: Type) -> Value {
        let mut whole = self.constant(ty, 0);
        let mut shift = 0;
        for &part in parts {
            let placed = self.binary_imm(BinaryOp::Shl, self.resize(part, ty, false), shift);
            whole = self.binary(BinaryOp::Or, whole, placed);
            shift += u64::from(self.type_of(part).bits());
        }
        whole
    }

    /// Splits a value into parts of one type, the lowest first.
    pub fn unpack(&self, whole: Value, part: Type) -> Values {
        let shifts = (0..self.type_of(whole).bits()).step_by(part.bits() as usize);
        shifts.map(|shift| self.resize(self.binary_imm(BinaryOp::ShrU, whole, shift.into()), part, false)).collect()
    }

    /// Notes that the `FMul`, `FAdd` or `FSub` which gave this value had no rounding modifier, so ptxas may fuse it.
    pub fn allow_fusion(&self, result: Value, flushes: bool) {
        self.builder.borrow_mut().allow_fusion(result, flushes);
    }
}
