//! The video instructions: integer arithmetic on the bytes and half-words of registers.
//!
//! The scalar ones follow the H100 where it departs from the PTX manual; `docs/reference/arithmetic.md` lists those places.

use softwarp_ir::{BinaryOp, Type};
use softwarp_ptx::Scalar::B32;
use softwarp_ptx::ast::Operand;

use super::compare::{Relation, SIGNED};
use super::operands::{count_mode, integer_range, signed_word};
use super::term::Term;
use crate::{Context, Error, Instruction, Opcodes, Result};

pub const OPCODES: Opcodes = &[
    ("vadd", scalar),
    ("vsub", scalar),
    ("vabsdiff", scalar),
    ("vmin", scalar),
    ("vmax", scalar),
    ("vshl", scalar),
    ("vshr", scalar),
    ("vset", scalar),
    ("vmad", multiply_add),
    ("vadd2", packed),
    ("vsub2", packed),
    ("vavrg2", packed),
    ("vabsdiff2", packed),
    ("vmin2", packed),
    ("vmax2", packed),
    ("vset2", packed),
    ("vadd4", packed),
    ("vsub4", packed),
    ("vavrg4", packed),
    ("vabsdiff4", packed),
    ("vmin4", packed),
    ("vmax4", packed),
    ("vset4", packed),
];

/// Computed on signed values that are wide enough not to overflow.
#[derive(Clone, Copy)]
enum Operation {
    Binary(BinaryOp),
    AbsoluteDifference,
    Average,
    Shift(BinaryOp, fn(Term) -> Term),
    Compare(Relation),
}

struct Modifiers {
    operation: Operation,
    d_signed: bool,
    a_signed: bool,
    b_signed: bool,
    saturate: bool,
}

impl Modifiers {
    fn take(inst: &mut Instruction) -> Result<Self> {
        let operation = match inst.opcode.trim_end_matches(['2', '4']) {
            "vadd" => Operation::Binary(BinaryOp::Add),
            "vsub" => Operation::Binary(BinaryOp::Sub),
            "vmin" => Operation::Binary(BinaryOp::MinS),
            "vmax" => Operation::Binary(BinaryOp::MaxS),
            "vabsdiff" => Operation::AbsoluteDifference,
            "vavrg" => Operation::Average,
            "vshl" => Operation::Shift(BinaryOp::Shl, count_mode(inst)?),
            "vshr" => Operation::Shift(BinaryOp::ShrS, count_mode(inst)?),
            _ => Operation::Compare(inst.require(SIGNED)?),
        };
        let d_signed = signed_word(inst)?;
        // A comparison names no type for its result, and takes that of its first source.
        let a_signed = if matches!(operation, Operation::Compare(_)) { d_signed } else { signed_word(inst)? };
        let b_signed = signed_word(inst)?;
        Ok(Self { operation, d_signed, a_signed, b_signed, saturate: inst.flag("sat") })
    }

    fn exact<'a>(&self, a: Term<'a>, b: Term<'a>) -> Term<'a> {
        match self.operation {
            Operation::Binary(op) => a.binary(op, b),
            Operation::AbsoluteDifference => (a - b).abs(),
            // Halves round away from zero.
            Operation::Average => (a + b + 1 + (a + b).sign_mask()).shr_signed(1),
            // The intermediate result has 34 bits.
            Operation::Shift(op, limit) => a.binary(op, limit(b)).field(0, 34, true),
            Operation::Compare(relation) => relation.holds(a, b).to(a.ty()),
        }
    }

    /// The operation, saturated to `bits` bits if that is asked for.
    fn apply<'a>(&self, a: Term<'a>, b: Term<'a>, bits: u64) -> Term<'a> {
        let result = self.exact(a, b);
        let (low, high) = integer_range(bits, self.d_signed);
        if self.saturate { result.clamp_signed(low, high) } else { result }
    }

    /// Like [`Self::apply`], but with the limits that the scalar instructions miss.
    fn apply_scalar<'a>(&self, a: Term<'a>, b: Term<'a>, bits: u64) -> Term<'a> {
        match (self.saturate, self.d_signed, bits) {
            (true, false, 32) if self.is_additive() => self.exact(a, b).max_signed(0),
            (true, true, ..32) => self.exact(a, b).min_unsigned((1 << (bits - 1)) - 1),
            _ => self.apply(a, b, bits),
        }
    }

    fn is_additive(&self) -> bool {
        matches!(self.operation, Operation::Binary(BinaryOp::Add | BinaryOp::Sub) | Operation::AbsoluteDifference)
    }
}

fn scalar(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let modifiers = Modifiers::take(inst)?;
    let (min, max) =
        if modifiers.d_signed { (BinaryOp::MinS, BinaryOp::MaxS) } else { (BinaryOp::MinU, BinaryOp::MaxU) };
    let second = inst.choice(&[("add", BinaryOp::Add), ("min", min), ("max", max)]);
    let ([d, a, b], _) = inst.leading_operands()?;
    let (d, selector) = split(d);
    let (start, length) = part(selector)?;
    let mut result =
        modifiers.apply_scalar(read_part(cx, a, modifiers.a_signed)?, read_part(cx, b, modifiers.b_signed)?, length);
    if second.is_none() && selector.is_none() {
        // With nothing to merge or combine, a fourth operand has no effect.
        return cx.assign(&d, B32, result.to(Type::B32));
    }
    let [.., c] = inst.operands::<4>()?;
    let c = cx.term(c, B32)?;
    if let Some(op) = second {
        if modifiers.is_additive() {
            result = result.field(0, 32, true);
        }
        result = result.binary(op, c.resize(Type::B64, modifiers.d_signed));
    }
    if selector == Some("h1") {
        // The upper half of the result is merged, not the lower.
        result = result >> 16;
    }
    cx.assign(&d, B32, merge(c, result.to(Type::B32), start, length))
}

fn multiply_add(cx: &Context, inst: &mut Instruction) -> Result<()> {
    // The sign of the result follows from the operands, whatever its type says.
    signed_word(inst)?;
    let a_signed = signed_word(inst)?;
    let b_signed = signed_word(inst)?;
    let plus_one = inst.flag("po");
    let saturate = inst.flag("sat");
    let scale = inst.choice(&[("shr7", 7), ("shr15", 15)]).unwrap_or(0);
    let [d, a, b, c] = inst.operands()?;
    let [(a, negate_a), (b, negate_b), (c, negate_c)] = [a, b, c].map(|operand| match operand {
        Operand::Negate(inner) => (&**inner, true),
        _ => (operand, false),
    });
    let signed = a_signed || b_signed || negate_a != negate_b || negate_c;

    // A whole word counts as signed, whatever its type says.
    let product = read_part(cx, a, a_signed)?.field(0, 32, true) * read_part(cx, b, b_signed)?.field(0, 32, true);
    let addend = cx.term(c, B32)?.resize(Type::B64, true);
    let sum = if negate_a != negate_b { -product } else { product } + if negate_c { -addend } else { addend };
    let sum = sum + u64::from(plus_one);
    let scaled = if signed { sum.shr_signed(scale) } else { sum >> scale };
    let (low, high) = integer_range(32, signed);
    let result = if saturate { scaled.clamp_signed(low, high) } else { scaled };
    cx.assign(d, B32, result.to(Type::B32))
}

fn packed(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let (count, prefix) = if inst.opcode.ends_with('2') { (2, 'h') } else { (4, 'b') };
    let bits = 32 / count;
    let modifiers = Modifiers::take(inst)?;
    let accumulate = inst.flag("add");
    let [(d, mask), (a, a_selector), (b, b_selector), (c, _)] = inst.operands()?.each_ref().map(split);
    let words = [cx.term(&a, B32)?, cx.term(&b, B32)?];
    let written = indices(mask, prefix, 0..count, count)?;
    let a_parts = indices(a_selector, prefix, 0..count, 2 * count)?;
    let b_parts = indices(b_selector, prefix, count..2 * count, 2 * count)?;
    if [&a_parts, &b_parts].iter().any(|parts| parts.len() as u64 != count) {
        return Err(Error::malformed(format!("a selector must name {count} parts")));
    }

    let element = |index: u64, signed| words[(index / count) as usize].field(index % count * bits, bits, signed);
    let mut result = cx.term(&c, B32)?;
    for place in written {
        let a = a_parts[place as usize];
        let b = b_parts[place as usize];
        let value = modifiers.apply(element(a, modifiers.a_signed), element(b, modifiers.b_signed), bits);
        result = if accumulate { result + value } else { merge(result, value, place * bits, bits) };
    }
    cx.assign(&d, B32, result)
}

/// An operand without its selector, and the selector.
fn split<'a>(operand: &Operand<'a>) -> (Operand<'a>, Option<&'a str>) {
    match *operand {
        Operand::Component(name, selector) if selector.starts_with(['b', 'h']) && selector.len() > 1 => {
            (Operand::Name(name), Some(selector))
        }
        _ => (operand.clone(), None),
    }
}

/// The first bit and the length of the part of a word that a selector names.
fn part(selector: Option<&str>) -> Result<(u64, u64)> {
    match selector.map(str::as_bytes) {
        None => Ok((0, 32)),
        Some(&[b'b', digit @ b'0'..=b'3']) => Ok((8 * u64::from(digit - b'0'), 8)),
        Some(&[b'h', digit @ b'0'..=b'1']) => Ok((16 * u64::from(digit - b'0'), 16)),
        Some(_) => Err(bad_selector(selector.unwrap_or_default())),
    }
}

/// The digits of a selector such as `.b3210`, last first, each below `limit`.
fn indices(selector: Option<&str>, prefix: char, default: std::ops::Range<u64>, limit: u64) -> Result<Vec<u64>> {
    let Some(selector) = selector else { return Ok(default.collect()) };
    let index = |digit: char| digit.to_digit(10).map(u64::from).filter(|&index| index < limit);
    let indices = selector.strip_prefix(prefix).and_then(|digits| digits.chars().rev().map(index).collect());
    indices.ok_or_else(|| bad_selector(selector))
}

fn bad_selector(selector: &str) -> Error {
    Error::malformed(format!("the selector cannot be .{selector}"))
}

/// The selected part of an operand, extended to 64 bits.
fn read_part<'a>(cx: &'a Context, operand: &Operand, signed: bool) -> Result<Term<'a>> {
    let (operand, selector) = split(operand);
    let (start, length) = part(selector)?;
    Ok(cx.term(&operand, B32)?.field(start, length, signed).resize(Type::B64, signed))
}

fn merge<'a>(word: Term<'a>, value: Term<'a>, start: u64, length: u64) -> Term<'a> {
    let mask = ((1 << length) - 1) << start;
    (word & !mask) | ((value << start) & mask)
}
