//! The pure primitives over a warp. [`eval`] says what they mean; this only chooses the operation before the loop
//! over lanes instead of inside it, for the common ones.

use softwarp_ir::{BinaryOp, Condition, Conversion, Type, UnaryOp, eval};

use crate::code::{Operand, Register};
use crate::registers::Registers;

/// Compiles `body` once for each listed value of `variable`, in which it is a constant, and once for the rest.
macro_rules! specialise {
    ($variable:ident in $enum:ident [$($variant:ident),*] => $body:expr) => {
        match $variable {
            $($enum::$variant => {
                #[allow(non_upper_case_globals)]
                const $variable: $enum = $enum::$variant;
                $body
            })*
            _ => $body,
        }
    };
}

impl Registers<'_> {
    pub fn unary(&mut self, result: Register, op: UnaryOp, ty: Type, a: Operand) {
        specialise!(op in UnaryOp [Not, FNeg, FAbs, FFlush] => self.compute(result, [a], |[a]| eval::unary(op, ty, a)));
    }

    pub fn binary(&mut self, result: Register, op: BinaryOp, ty: Type, args: [Operand; 2]) {
        specialise!(op in BinaryOp [Add, Sub, Mul, And, Or, Xor, Shl, ShrU, ShrS, FAdd, FSub, FMul] => {
            specialise!(ty in Type [B32] => self.compute(result, args, |[a, b]| eval::binary(op, ty, a, b)))
        });
    }

    pub fn fma(&mut self, result: Register, ty: Type, args: [Operand; 3]) {
        specialise!(ty in Type [B32] => self.compute(result, args, |[a, b, c]| eval::fma(ty, a, b, c)));
    }

    pub fn compare(&mut self, result: Register, condition: Condition, ty: Type, args: [Operand; 2]) {
        specialise!(condition in Condition [Eq, Ne, LtU, LeU, LtS, LeS, FLt, FLe] => {
            self.compute(result, args, |[a, b]| eval::compare(condition, ty, a, b).into())
        });
    }

    pub fn select(&mut self, result: Register, args: [Operand; 3]) {
        self.compute(result, args, |[condition, a, b]| eval::select(condition, a, b));
    }

    pub fn convert(&mut self, result: Register, conversion: Conversion, [from, to]: [Type; 2], a: Operand) {
        specialise!(conversion in Conversion [ZeroExtend, SignExtend, Truncate] => {
            self.compute(result, [a], |[a]| eval::convert(conversion, from, to, a))
        });
    }
}
