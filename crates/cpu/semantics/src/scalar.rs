//! The pure intrinsics: f64 arithmetic that rounds in a chosen direction, and `fns`.
//!
//! Finite operands are multiplied, added and divided as integers, and rounded once. Zeros, infinities and NaNs make
//! a result exact, so the host computes those.

use softwarp_ir::float::{Exact, Format, Rounding};
use softwarp_ir::intrinsic::ScalarOp;

use crate::{Call, Lanes};

pub fn execute(call: &Call, op: ScalarOp, results: &mut Lanes) {
    for lane in call.lanes() {
        results[lane] = evaluate(op, std::array::from_fn(|index| call.args.get(index).map_or(0, |arg| arg[lane])));
    }
}

/// Operands that the operation does not have are ignored.
pub(crate) fn evaluate(op: ScalarOp, args: [u64; 3]) -> u64 {
    let [a, b, c] = args.map(f64::from_bits);
    match op {
        ScalarOp::Fma(rounding) => fma(a, b, c, rounding),
        ScalarOp::Multiply(rounding) if ordinary(a) && ordinary(b) => Format::F64.round(product(a, b), rounding),
        ScalarOp::Multiply(_) => (a * b).to_bits(),
        ScalarOp::Divide(rounding) if ordinary(a) && ordinary(b) => Format::F64.round(quotient(a, b), rounding),
        ScalarOp::Divide(_) => (a / b).to_bits(),
        ScalarOp::SquareRoot(rounding) if ordinary(a) && a > 0.0 => Format::F64.round(root(a), rounding),
        ScalarOp::SquareRoot(_) => a.sqrt().to_bits(),
        ScalarOp::FindNthSet => find_nth_set(args[0] as u32, args[1] as u32, args[2] as i32).unwrap_or(u32::MAX).into(),
    }
}

fn ordinary(value: f64) -> bool {
    value.is_finite() && value != 0.0
}

fn fma(a: f64, b: f64, c: f64, rounding: Rounding) -> u64 {
    if !(a.is_finite() && b.is_finite() && c.is_finite()) {
        return a.mul_add(b, c).to_bits();
    }
    let product = product(a, b);
    let addend = Exact::of(c);
    let mut total = match (product.significand, addend.significand) {
        (_, 0) => product,
        (0, _) => addend,
        _ => sum(product, addend),
    };
    if total.significand == 0 && product.negative != addend.negative {
        total.negative = rounding == Rounding::Down;
    }
    Format::F64.round(total, rounding)
}

fn product(a: f64, b: f64) -> Exact {
    let a = Exact::of(a);
    let b = Exact::of(b);
    Exact {
        negative: a.negative != b.negative,
        significand: a.significand * b.significand,
        exponent: a.exponent + b.exponent,
    }
}

/// Of two nonzero numbers of at most 106 bits.
fn sum(a: Exact, b: Exact) -> Exact {
    let a = with_top_bit(a, 126);
    let b = with_top_bit(b, 126);
    let (large, small) = if (a.exponent, a.significand) >= (b.exponent, b.significand) { (a, b) } else { (b, a) };
    let distance = (large.exponent - small.exponent).min(127);
    let kept = small.significand >> distance;
    let aligned = kept | u128::from(kept << distance != small.significand);
    let significand = if a.negative == b.negative { large.significand + aligned } else { large.significand - aligned };
    Exact { significand, ..large }
}

fn quotient(a: f64, b: f64) -> Exact {
    let a = with_top_bit(Exact::of(a), 127);
    let b = Exact::of(b);
    Exact {
        negative: a.negative != b.negative,
        significand: (a.significand / b.significand) | u128::from(!a.significand.is_multiple_of(b.significand)),
        exponent: a.exponent - b.exponent,
    }
}

fn root(a: f64) -> Exact {
    let a = with_top_bit(Exact::of(a), 126);
    let square = a.significand << (a.exponent & 1);
    let root = square.isqrt();
    Exact { negative: false, significand: root | u128::from(root * root != square), exponent: a.exponent >> 1 }
}

/// The same nonzero number, shifted left until `bit` is the highest set.
fn with_top_bit(number: Exact, bit: u32) -> Exact {
    let shift = bit - number.significand.ilog2();
    Exact { significand: number.significand << shift, exponent: number.exponent - shift as i32, ..number }
}

fn find_nth_set(mask: u32, base: u32, offset: i32) -> Option<u32> {
    let set = |position: &u32| mask >> position & 1 == 1;
    let skipped = (offset.unsigned_abs() as usize).saturating_sub(1);
    match offset {
        _ if base >= u32::BITS => None,
        0 => Some(base).filter(set),
        1.. => (base..u32::BITS).filter(set).nth(skipped),
        _ => (0..=base).rev().filter(set).nth(skipped),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(op: ScalarOp, args: [f64; 3]) -> f64 {
        f64::from_bits(evaluate(op, args.map(f64::to_bits)))
    }

    #[test]
    fn nearest_agrees_with_the_host_and_the_directions_enclose_it() {
        let mut state = 1u64;
        let mut random = |exponents: u64| {
            state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
            f64::from_bits(state & 0x800f_ffff_ffff_ffff | (1023 - exponents / 2 + (state >> 40) % exponents) << 52)
        };
        for exponents in [2, 120, 2047].into_iter().cycle().take(6000) {
            let args @ [a, b, c] = [random(exponents), random(exponents), random(exponents)];
            let operations: [(fn(_) -> _, f64); 3] =
                [(ScalarOp::Fma, a.mul_add(b, c)), (ScalarOp::Multiply, a * b), (ScalarOp::Divide, a / b)];
            for (op, host) in operations.into_iter().chain((a > 0.0).then_some((ScalarOp::SquareRoot as _, a.sqrt()))) {
                assert_eq!(apply(op(Rounding::Nearest), args).to_bits(), host.to_bits());
                let down = apply(op(Rounding::Down), args);
                let up = apply(op(Rounding::Up), args);
                assert!(down <= host && host <= up && down.next_up() >= up);
            }
        }
    }

    #[test]
    fn distant_and_cancelling_addends() {
        assert_eq!(apply(ScalarOp::Fma(Rounding::Zero), [1e-200, -1e-200, 1.0]), 1f64.next_down());
        assert!(apply(ScalarOp::Fma(Rounding::Down), [2.0, 3.0, -6.0]).is_sign_negative());
        assert!(apply(ScalarOp::Fma(Rounding::Up), [2.0, -3.0, 6.0]).is_sign_positive());
    }

    #[test]
    fn set_bits_are_counted_from_the_base() {
        let found =
            [(3, 1), (3, -1), (2, 1), (2, -1), (2, 0), (3, 16)].map(|(base, n)| find_nth_set(0xaaaa_aaaa, base, n));
        assert_eq!(found, [Some(3), Some(3), Some(3), Some(1), None, None]);
    }
}
