//! What each pure primitive computes. The interpreter and constant folding both call these functions.
//!
//! Operands and results are bits, zero-extended to a `u64`. Everything is inlined, so that a loop over lanes with a
//! constant operation and type compiles to that one operation.

use crate::float::{Format, Rounding};
use crate::{BinaryOp, Condition, Conversion, Op, Type, UnaryOp};

/// The result of a primitive that depends on its operands alone, or `None` for any other operation.
/// `operand` is the type of the first operand.
#[inline]
pub fn primitive(op: &Op, operand: Type, result: Type, args: &[u64]) -> Option<u64> {
    Some(match (op, args) {
        (Op::Const(bits), []) => *bits,
        (Op::Unary(op), &[a]) => unary(*op, result, a),
        (Op::Binary(op), &[a, b]) => binary(*op, result, a, b),
        (Op::Fma, &[a, b, c]) => fma(result, a, b, c),
        (Op::Compare(condition), &[a, b]) => compare(*condition, operand, a, b).into(),
        (Op::Select, &[condition, a, b]) => select(condition, a, b),
        (Op::Convert(conversion), &[a]) => convert(*conversion, operand, result, a),
        _ => return None,
    })
}

/// Evaluates an expression over floats of the given type, which `B32` makes f32 and anything else f64.
macro_rules! with_floats {
    ($ty:expr, |$($name:ident),+| $body:expr) => {
        if $ty == Type::B32 {
            $(let $name = f32::from_bits($name as u32);)+
            $body
        } else {
            $(let $name = f64::from_bits($name);)+
            $body
        }
    };
}

trait Float {
    /// The bits of the result of an arithmetic operation.
    fn result(self) -> u64;
}

impl Float for f32 {
    #[inline(always)]
    fn result(self) -> u64 {
        if self.is_nan() { Format::F32.nan() } else { self.to_bits().into() }
    }
}

impl Float for f64 {
    #[inline(always)]
    fn result(self) -> u64 {
        self.to_bits()
    }
}

#[inline(always)]
pub fn unary(op: UnaryOp, ty: Type, a: u64) -> u64 {
    let unused = 64 - ty.bits();
    match op {
        UnaryOp::Not => a ^ ty.mask(),
        UnaryOp::Abs => ty.sign_extend(a).unsigned_abs() & ty.mask(),
        UnaryOp::PopCount => a.count_ones().into(),
        UnaryOp::LeadingZeros => (a << unused).leading_zeros().min(ty.bits()).into(),
        UnaryOp::BitReverse => a.reverse_bits() >> unused,
        UnaryOp::FNeg => a ^ (1 << (ty.bits() - 1)),
        UnaryOp::FAbs => a & (ty.mask() >> 1),
        UnaryOp::FFlush if with_floats!(ty, |a| a.is_subnormal()) => a & (1 << (ty.bits() - 1)),
        UnaryOp::FFlush => a,
        UnaryOp::FSqrt => with_floats!(ty, |a| a.sqrt().result()),
        UnaryOp::FFloor => with_floats!(ty, |a| a.floor().result()),
        UnaryOp::FCeil => with_floats!(ty, |a| a.ceil().result()),
        UnaryOp::FTrunc => with_floats!(ty, |a| a.trunc().result()),
        UnaryOp::FRoundEven => with_floats!(ty, |a| a.round_ties_even().result()),
    }
}

#[inline(always)]
pub fn binary(op: BinaryOp, ty: Type, a: u64, b: u64) -> u64 {
    let signed_a = ty.sign_extend(a);
    let signed_b = ty.sign_extend(b);
    let bits = match op {
        BinaryOp::Add => a.wrapping_add(b),
        BinaryOp::Sub => a.wrapping_sub(b),
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::MulHiU => ((u128::from(a) * u128::from(b)) >> ty.bits()) as u64,
        BinaryOp::MulHiS => ((i128::from(signed_a) * i128::from(signed_b)) >> ty.bits()) as u64,
        BinaryOp::DotU => dot(a, b, [false, false]),
        BinaryOp::DotS => dot(a, b, [true, true]),
        BinaryOp::DotUS => dot(a, b, [false, true]),
        BinaryOp::DivU => a.checked_div(b).unwrap_or(u64::MAX),
        BinaryOp::RemU => a.checked_rem(b).unwrap_or(u64::MAX),
        BinaryOp::DivS | BinaryOp::RemS if signed_b == 0 => u64::MAX,
        BinaryOp::DivS => signed_a.wrapping_div(signed_b) as u64,
        BinaryOp::RemS => signed_a.wrapping_rem(signed_b) as u64,
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::Shl | BinaryOp::ShrU if b >= 64 => 0,
        BinaryOp::Shl => a << b,
        BinaryOp::ShrU => a >> b,
        BinaryOp::ShrS => (signed_a >> b.min(63)) as u64,
        BinaryOp::MinU => a.min(b),
        BinaryOp::MinS => signed_a.min(signed_b) as u64,
        BinaryOp::MaxU => a.max(b),
        BinaryOp::MaxS => signed_a.max(signed_b) as u64,
        BinaryOp::FAdd => with_floats!(ty, |a, b| (a + b).result()),
        BinaryOp::FSub => with_floats!(ty, |a, b| (a - b).result()),
        BinaryOp::FMul => with_floats!(ty, |a, b| (a * b).result()),
        BinaryOp::FDiv => with_floats!(ty, |a, b| (a / b).result()),
        // Equal operands can differ only in the sign of zero.
        BinaryOp::FMin if compare(Condition::FEq, ty, a, b) => a | b,
        BinaryOp::FMax if compare(Condition::FEq, ty, a, b) => a & b,
        BinaryOp::FMin => with_floats!(ty, |a, b| if a < b || b.is_nan() { a } else { b }.result()),
        BinaryOp::FMax => with_floats!(ty, |a, b| if a > b || b.is_nan() { a } else { b }.result()),
    };
    bits & ty.mask()
}

#[inline(always)]
fn dot(a: u64, b: u64, [a_signed, b_signed]: [bool; 2]) -> u64 {
    let byte = |word: u64, place: u32, signed: bool| {
        let bits = (word >> (8 * place)) as u8;
        if signed { i32::from(bits as i8) } else { i32::from(bits) }
    };
    (0..4).map(|place| byte(a, place, a_signed) * byte(b, place, b_signed)).sum::<i32>() as u64
}

#[inline(always)]
pub fn fma(ty: Type, a: u64, b: u64, c: u64) -> u64 {
    with_floats!(ty, |a, b, c| a.mul_add(b, c).result())
}

/// `ty` is the type of the operands.
#[inline(always)]
pub fn compare(condition: Condition, ty: Type, a: u64, b: u64) -> bool {
    let unordered = with_floats!(ty, |a, b| a.is_nan() | b.is_nan());
    match condition {
        Condition::Eq => a == b,
        Condition::Ne => a != b,
        Condition::LtU => a < b,
        Condition::LeU => a <= b,
        Condition::LtS => ty.sign_extend(a) < ty.sign_extend(b),
        Condition::LeS => ty.sign_extend(a) <= ty.sign_extend(b),
        Condition::FEq => with_floats!(ty, |a, b| a == b),
        Condition::FNe => !unordered & with_floats!(ty, |a, b| a != b),
        Condition::FLt => with_floats!(ty, |a, b| a < b),
        Condition::FLe => with_floats!(ty, |a, b| a <= b),
        Condition::FOrdered => !unordered,
        Condition::FEqOrNan => unordered | with_floats!(ty, |a, b| a == b),
        Condition::FNeOrNan => with_floats!(ty, |a, b| a != b),
        Condition::FLtOrNan => unordered | with_floats!(ty, |a, b| a < b),
        Condition::FLeOrNan => unordered | with_floats!(ty, |a, b| a <= b),
        Condition::FUnordered => unordered,
    }
}

#[inline(always)]
pub fn select(condition: u64, a: u64, b: u64) -> u64 {
    if condition & 1 != 0 { a } else { b }
}

#[inline(always)]
pub fn convert(conversion: Conversion, from: Type, to: Type, a: u64) -> u64 {
    match (conversion, to) {
        (Conversion::ZeroExtend | Conversion::Truncate, _) => a & to.mask(),
        (Conversion::SignExtend, _) => from.sign_extend(a) as u64 & to.mask(),
        (Conversion::SignedToFloat, Type::B32) => (from.sign_extend(a) as f32).result(),
        (Conversion::SignedToFloat, _) => (from.sign_extend(a) as f64).result(),
        (Conversion::UnsignedToFloat, Type::B32) => (a as f32).result(),
        (Conversion::UnsignedToFloat, _) => (a as f64).result(),
        (Conversion::FloatToSigned, Type::B32) => with_floats!(from, |a| (a as i32).cast_unsigned().into()),
        (Conversion::FloatToSigned, _) => with_floats!(from, |a| (a as i64).cast_unsigned()),
        (Conversion::FloatToUnsigned, Type::B32) => with_floats!(from, |a| (a as u32).into()),
        (Conversion::FloatToUnsigned, _) => with_floats!(from, |a| a as u64),
        (Conversion::FloatToFloat, _) => {
            let value = match from {
                Type::B16 => Format::F16.decode(a),
                Type::B32 => Format::F32.decode(a),
                _ => f64::from_bits(a),
            };
            match to {
                Type::B16 => Format::F16.encode(value, Rounding::Nearest),
                Type::B32 => (value as f32).result(),
                _ => value.result(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Type::{B16, B32, B64, Pred};

    const NAN: u64 = 0xffc0_0001;
    const MINUS_ZERO: u64 = 0x8000_0000;
    const ONE: u64 = 0x3f80_0000;

    #[test]
    fn integer_operations_are_total() {
        assert_eq!(binary(BinaryOp::DivS, B32, 0x8000_0000, 0xffff_ffff), 0x8000_0000);
        assert_eq!(binary(BinaryOp::RemS, B64, 1 << 63, u64::MAX), 0);
        assert_eq!(binary(BinaryOp::RemU, B16, 7, 0), 0xffff);
        assert_eq!(binary(BinaryOp::Shl, B32, 1, 32), 0);
        assert_eq!(binary(BinaryOp::ShrS, B16, 0x8000, 0xffff), 0xffff);
        assert_eq!(binary(BinaryOp::MulHiS, B32, 0xffff_ffff, 2), 0xffff_ffff);
        assert_eq!(unary(UnaryOp::LeadingZeros, B32, 0), 32);
        assert_eq!(unary(UnaryOp::Abs, B16, 0x8000), 0x8000);
        assert_eq!(unary(UnaryOp::Not, Pred, 1), 0);
    }

    #[test]
    fn nans_and_zeros_follow_the_hardware() {
        assert_eq!(binary(BinaryOp::FAdd, B32, NAN, ONE), 0x7fff_ffff);
        assert_eq!(binary(BinaryOp::FMin, B32, NAN, ONE), ONE);
        assert_eq!(binary(BinaryOp::FMax, B32, ONE, NAN), ONE);
        assert_eq!(binary(BinaryOp::FMax, B32, NAN, NAN), 0x7fff_ffff);
        assert_eq!(binary(BinaryOp::FMin, B32, 0, MINUS_ZERO), MINUS_ZERO);
        assert_eq!(binary(BinaryOp::FMax, B32, MINUS_ZERO, 0), 0);
        assert!(!compare(Condition::FNe, B32, NAN, ONE) && compare(Condition::FNeOrNan, B32, NAN, ONE));
    }

    #[test]
    fn conversions_saturate() {
        assert_eq!(convert(Conversion::FloatToSigned, B32, B32, 0xff80_0000), 0x8000_0000);
        assert_eq!(convert(Conversion::FloatToUnsigned, B32, B64, NAN), 0);
        assert_eq!(convert(Conversion::FloatToFloat, B32, B16, NAN), 0x7fff);
        assert_eq!(convert(Conversion::FloatToFloat, B16, B32, 0x3c00), ONE);
        assert_eq!(convert(Conversion::SignExtend, Pred, B32, 1), 0xffff_ffff);
    }
}
