//! Algebraic identities. None of them changes a floating-point result, or which pointer an address derives from.

use super::Simplifier;
use crate::BinaryOp::{self, Add, And, DivU, MaxS, MaxU, MinS, MinU, Mul, Or, RemU, Shl, ShrS, ShrU, Sub, Xor};
use crate::Conversion::{self, SignExtend, Truncate, ZeroExtend};
use crate::{Condition, Op, Type, UnaryOp, Value};

impl Simplifier<'_> {
    /// A simpler value for an operation whose operands are not all constant.
    pub(super) fn rewrite(&mut self, op: &Op, args: &[Value], ty: Type) -> Option<Value> {
        match (op, args) {
            (&Op::Unary(op), &[a]) => self.rewrite_unary(op, a),
            (&Op::Binary(op), &[a, b]) => self.rewrite_binary(op, a, b, ty),
            (&Op::Compare(condition), &[a, b]) => self.rewrite_compare(condition, a, b),
            (Op::Select, &[condition, a, b]) => self.rewrite_select(condition, a, b, ty),
            (Op::Convert(Truncate), &[a]) => self.rewrite_truncate(a, ty),
            (&Op::Convert(extension @ (ZeroExtend | SignExtend)), &[a]) => self.rewrite_extend(extension, a, ty),
            _ => None,
        }
    }

    fn rewrite_unary(&self, op: UnaryOp, a: Value) -> Option<Value> {
        match (op, self.definition(a)?) {
            (UnaryOp::Not | UnaryOp::FNeg, (&Op::Unary(inner), &[original])) if inner == op => Some(original),
            _ => None,
        }
    }

    fn rewrite_binary(&mut self, op: BinaryOp, a: Value, b: Value, ty: Type) -> Option<Value> {
        if let Some(constant) = self.constant(b) {
            return self.rewrite_with_constant(op, a, constant, ty);
        }
        match op {
            Add | Mul | And | Or | Xor | MinU | MinS | MaxU | MaxS if self.constant(a).is_some() => {
                Some(self.binary(op, b, a))
            }
            And | Or | MinU | MinS | MaxU | MaxS if a == b => Some(a),
            Sub | Xor if a == b => Some(self.literal(ty, 0)),
            Or => self.rejoin(a, b),
            _ => None,
        }
    }

    fn rewrite_with_constant(&mut self, op: BinaryOp, a: Value, b: u64, ty: Type) -> Option<Value> {
        let possible = self.facts[a].bits;
        Some(match (op, b) {
            (Add | Sub | Or | Xor | Shl | ShrU | ShrS, 0) | (Mul | DivU, 1) => a,
            (And, _) if possible & !b == 0 => a,
            (And, _) if possible & b == 0 => self.literal(ty, 0),
            (Mul, 0) => self.literal(ty, 0),
            (Or, _) if possible & !b == 0 => self.literal(ty, b),
            (Sub, _) => self.binary_imm(Add, a, b.wrapping_neg()),
            (DivU, _) if b.is_power_of_two() => self.binary_imm(ShrU, a, b.ilog2().into()),
            (RemU, _) if b.is_power_of_two() => self.binary_imm(And, a, b - 1),
            (Add | Mul | And | Or | Xor, _) => {
                let (inner, first) = self.with_constant(op, a)?;
                self.binary_imm(op, inner, crate::eval::binary(op, ty, first, b))
            }
            _ => return None,
        })
    }

    /// Undoes the trip of a predicate through an integer.
    fn rewrite_compare(&mut self, condition: Condition, a: Value, b: Value) -> Option<Value> {
        if !matches!(condition, Condition::Eq | Condition::Ne) {
            return None;
        }
        let b = self.constant(b)?;
        let (predicate, if_true, if_false) = match self.definition(a)? {
            (Op::Select, &[predicate, x, y]) => (predicate, self.constant(x)?, self.constant(y)?),
            (Op::Convert(ZeroExtend), &[predicate]) if self.function.types[predicate] == Type::Pred => {
                (predicate, 1, 0)
            }
            _ => return None,
        };
        let holds = |value: u64| (value == b) == (condition == Condition::Eq);
        Some(match (holds(if_true), holds(if_false)) {
            (true, false) => predicate,
            (false, true) => self.binary_imm(Xor, predicate, 1),
            (always, _) => self.literal(Type::Pred, always.into()),
        })
    }

    fn rewrite_select(&mut self, condition: Value, a: Value, b: Value, ty: Type) -> Option<Value> {
        if let Some(constant) = self.constant(condition) {
            return Some(if constant == 0 { b } else { a });
        }
        if a == b {
            return Some(a);
        }
        let (inverse, _) = self.with_constant(Xor, condition).filter(|&(_, bits)| bits == 1)?;
        Some(self.build(Op::Select, &[inverse, b, a], ty))
    }

    fn rewrite_extend(&mut self, extension: Conversion, a: Value, ty: Type) -> Option<Value> {
        match self.definition(a)? {
            (&Op::Convert(inner), &[original]) if inner == extension || inner == ZeroExtend => {
                Some(self.build(Op::Convert(inner), &[original], ty))
            }
            (Op::Convert(Truncate), &[original])
                if extension == ZeroExtend
                    && self.function.types[original] == ty
                    && self.facts[original].bits <= self.function.types[a].mask() =>
            {
                Some(original)
            }
            _ => None,
        }
    }

    /// Finds the bits in an earlier value, or does the arithmetic in the narrow type. That is how addresses in shared
    /// and local memory, which the PTX may compute in 64 bits, become 32-bit sums.
    fn rewrite_truncate(&mut self, a: Value, ty: Type) -> Option<Value> {
        if let Some(field) = self.find_field(a, 0, ty) {
            return Some(field);
        }
        match self.definition(a)? {
            (&Op::Convert(conversion @ (ZeroExtend | SignExtend | Truncate)), &[original]) => {
                let conversion = if self.function.types[original] > ty { Truncate } else { conversion };
                Some(self.build(Op::Convert(conversion), &[original], ty))
            }
            (&Op::Binary(op), &[x, y]) if self.function.types[a] == Type::B64 && self.narrows(a, ty, self.depth) => {
                let [x, y] = [x, y].map(|operand| self.build(Op::Convert(Truncate), &[operand], ty));
                Some(self.binary(op, x, y))
            }
            _ => None,
        }
    }

    /// Whether a truncation that sinks into this value's operands would meet a constant or an extension.
    fn narrows(&self, value: Value, ty: Type, depth: u32) -> bool {
        match self.definition(value) {
            _ if depth >= super::MAX_DEPTH => false,
            Some((Op::Const(_) | Op::Convert(ZeroExtend | SignExtend), _)) => true,
            Some((Op::Binary(Add | Sub | Mul | And), &[a, b])) => {
                self.narrows(b, ty, depth + 1) || self.narrows(a, ty, depth + 1)
            }
            Some((Op::Binary(Shl), &[_, count])) => self.constant(count).is_some_and(|count| count < ty.bits().into()),
            _ => false,
        }
    }
}
