//! Arithmetic on one lane that is too rare, and too long, to be spelt out in primitives.

use crate::float::Rounding;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScalarOp {
    /// `(a, b, c: f64) -> a * b + c`
    Fma(Rounding),
    /// `(a, b: f64) -> a * b`
    Multiply(Rounding),
    /// `(a, b: f64) -> a / b`
    Divide(Rounding),
    /// `(a: f64) -> f64`
    SquareRoot(Rounding),
    /// `(mask, base, offset: b32) -> b32`: the position of the set bit that is `offset` such bits from `base`.
    FindNthSet,
}
