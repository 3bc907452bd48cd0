//! Follows single bits through packing and unpacking.

use super::{MAX_DEPTH, Simplifier};
use crate::BinaryOp::{And, Or, Shl, ShrU, Xor};
use crate::Conversion::{SignExtend, Truncate, ZeroExtend};
use crate::{Op, Type, Value, eval};

impl Simplifier<'_> {
    /// The bits that an operation's result may have set.
    pub(super) fn possible_bits(&self, op: &Op, args: &[Value], ty: Type) -> u64 {
        let bits = |index: usize| self.facts[args[index]].bits;
        match *op {
            Op::Const(bits) => bits,
            Op::Binary(And) => bits(0) & bits(1),
            Op::Binary(Or | Xor) => bits(0) | bits(1),
            Op::Binary(op @ (Shl | ShrU)) if let Some(count) = self.constant(args[1]) => {
                eval::binary(op, ty, bits(0), count)
            }
            Op::Select => bits(1) | bits(2),
            Op::Convert(ZeroExtend | Truncate) => bits(0) & ty.mask(),
            _ => ty.mask(),
        }
    }

    /// An existing value of type `ty` that equals the bits of `value` from `shift` up.
    pub(super) fn find_field(&self, mut value: Value, mut shift: u32, ty: Type) -> Option<Value> {
        for _ in 0..2 * MAX_DEPTH {
            let own = self.function.types[value];
            if shift + ty.bits() > own.bits() {
                return None;
            }
            if own == ty {
                return Some(value);
            }
            let wanted = ty.mask() << shift;
            let count = |count| self.constant(count).filter(|&count| count < 64).map(|count| count as u32);
            (value, shift) = match self.definition(value)? {
                (Op::Convert(ZeroExtend | SignExtend | Truncate), &[a]) => (a, shift),
                (Op::Binary(ShrU), &[a, b]) => (a, shift + count(b)?),
                (Op::Binary(Shl), &[a, b]) => (a, shift.checked_sub(count(b)?)?),
                (Op::Binary(Or), &[a, b]) if self.facts[b].bits & wanted == 0 => (a, shift),
                (Op::Binary(Or), &[a, b]) if self.facts[a].bits & wanted == 0 => (b, shift),
                _ => return None,
            };
        }
        None
    }

    /// `a | b`, if both are parts of one value that are back in their places.
    pub(super) fn rejoin(&mut self, a: Value, b: Value) -> Option<Value> {
        let (whole, a_mask) = self.part_of(a)?;
        let (other, b_mask) = self.part_of(b)?;
        (whole == other).then(|| self.binary_imm(And, whole, a_mask | b_mask))
    }

    /// A value and a mask that together equal `part`.
    fn part_of(&self, part: Value) -> Option<(Value, u64)> {
        if let Some(masked) = self.with_constant(And, part) {
            return Some(masked);
        }
        let ty = self.function.types[part];
        let (mut lowered, shift) = self.with_constant(Shl, part).unwrap_or((part, 0));
        let mut mask = ty.mask();
        if let Some((Op::Convert(ZeroExtend), &[narrow])) = self.definition(lowered)
            && let Some((Op::Convert(Truncate), &[wide])) = self.definition(narrow)
            && self.function.types[wide] == ty
        {
            lowered = wide;
            mask = self.function.types[narrow].mask();
        }
        let (whole, back) = if shift == 0 { (lowered, 0) } else { self.with_constant(ShrU, lowered)? };
        (back == shift).then(|| (whole, eval::binary(Shl, ty, mask, shift)))
    }
}
