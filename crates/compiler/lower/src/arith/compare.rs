//! Comparisons, tests of a float's class, and selection.

use softwarp_ir::float::Format;
use softwarp_ir::{BinaryOp, Condition};
use softwarp_ptx::Scalar::{self, F32, F64, Pred, S32};
use softwarp_ptx::ast::Operand;

use super::operands::{BITS, FLOATS, INTEGERS, format, is_packed, ty_in};
use super::small;
use super::term::Term;
use crate::{Context, Instruction, Opcodes, Result, width};

pub const OPCODES: Opcodes =
    &[("setp", set_predicate), ("set", set), ("selp", select), ("slct", select_by_sign), ("testp", test_class)];

pub(super) const COMBINERS: &[(&str, BinaryOp)] =
    &[("and", BinaryOp::And), ("or", BinaryOp::Or), ("xor", BinaryOp::Xor)];

/// A condition, and whether it takes its operands in reverse.
#[derive(Clone, Copy)]
pub(super) struct Relation(Condition, bool);

impl Relation {
    pub fn holds<'a>(self, a: Term<'a>, b: Term<'a>) -> Term<'a> {
        let Self(condition, reversed) = self;
        if reversed { b.compare(condition, a) } else { a.compare(condition, b) }
    }
}

pub(super) const SIGNED: &[(&str, Relation)] = &[
    ("eq", Relation(Condition::Eq, false)),
    ("ne", Relation(Condition::Ne, false)),
    ("lt", Relation(Condition::LtS, false)),
    ("le", Relation(Condition::LeS, false)),
    ("gt", Relation(Condition::LtS, true)),
    ("ge", Relation(Condition::LeS, true)),
];

const UNSIGNED: &[(&str, Relation)] = &[
    ("eq", Relation(Condition::Eq, false)),
    ("ne", Relation(Condition::Ne, false)),
    ("lt", Relation(Condition::LtU, false)),
    ("le", Relation(Condition::LeU, false)),
    ("gt", Relation(Condition::LtU, true)),
    ("ge", Relation(Condition::LeU, true)),
    ("lo", Relation(Condition::LtU, false)),
    ("ls", Relation(Condition::LeU, false)),
    ("hi", Relation(Condition::LtU, true)),
    ("hs", Relation(Condition::LeU, true)),
];

const FLOAT: &[(&str, Relation)] = &[
    ("eq", Relation(Condition::FEq, false)),
    ("ne", Relation(Condition::FNe, false)),
    ("lt", Relation(Condition::FLt, false)),
    ("le", Relation(Condition::FLe, false)),
    ("gt", Relation(Condition::FLt, true)),
    ("ge", Relation(Condition::FLe, true)),
    ("equ", Relation(Condition::FEqOrNan, false)),
    ("neu", Relation(Condition::FNeOrNan, false)),
    ("ltu", Relation(Condition::FLtOrNan, false)),
    ("leu", Relation(Condition::FLeOrNan, false)),
    ("gtu", Relation(Condition::FLtOrNan, true)),
    ("geu", Relation(Condition::FLeOrNan, true)),
    ("num", Relation(Condition::FOrdered, false)),
    ("nan", Relation(Condition::FUnordered, false)),
];

/// What `set` and `setp` have in common.
struct Comparison<'a, 'i> {
    destination: &'i Operand<'i>,
    low: Term<'a>,
    /// The outcome for the upper halves of a packed type.
    high: Option<Term<'a>>,
    combiner: Option<(BinaryOp, Term<'a>)>,
}

impl<'a, 'i> Comparison<'a, 'i> {
    fn read(cx: &'a Context, inst: &mut Instruction<'i>) -> Result<Self> {
        let ty = ty_in(inst, &[BITS, INTEGERS, FLOATS])?;
        let format = format(ty);
        let relation = inst.require(match format {
            Some(_) => FLOAT,
            None if ty.is_signed() => SIGNED,
            None => UNSIGNED,
        })?;
        let flush = inst.flag("ftz");
        let (destination, [a, b], combiner) = match inst.choice(COMBINERS) {
            Some(op) => cx.sources(inst, [ty, ty, Pred]).map(|(d, [a, b, c])| (d, [a, b], Some((op, c))))?,
            None => cx.sources(inst, [ty, ty]).map(|(d, sources)| (d, sources, None))?,
        };
        let prepare = |a| format.map_or(a, |format| small::operand(a, format, flush));
        let holds = |a, b| relation.holds(prepare(a), prepare(b));
        let (low, high) = if is_packed(ty) {
            let [a_low, a_high] = a.halves();
            let [b_low, b_high] = b.halves();
            (holds(a_low, b_low), Some(holds(a_high, b_high)))
        } else {
            (holds(a, b), None)
        };
        Ok(Self { destination, low, high, combiner })
    }

    fn combined(&self, outcome: Term<'a>) -> Term<'a> {
        self.combiner.map_or(outcome, |(op, other)| outcome.binary(op, other))
    }
}

fn set_predicate(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let comparison = Comparison::read(cx, inst)?;
    let (first, second) = comparison.destination.pair();
    cx.assign(first, Pred, comparison.combined(comparison.low))?;
    second.map_or(Ok(()), |second| {
        cx.assign(second, Pred, comparison.combined(comparison.high.unwrap_or_else(|| !comparison.low)))
    })
}

fn set(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let ty = ty_in(inst, &[INTEGERS, FLOATS])?;
    let comparison = Comparison::read(cx, inst)?;
    let truth = Term::constant(cx, width(ty), format(ty).map_or(u64::MAX, Format::one));
    let encode = |outcome, truth| comparison.combined(outcome).select(truth, 0);
    let result = match comparison.high {
        Some(high) => Term::join([comparison.low, high].map(|outcome| encode(outcome, truth.halves()[0]))),
        None => encode(comparison.low, truth),
    };
    cx.assign(comparison.destination, ty, result)
}

fn selected_type(inst: &mut Instruction) -> Result<Scalar> {
    ty_in(inst, &[BITS, INTEGERS, &[F32, F64]])
}

fn select(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let ty = selected_type(inst)?;
    let (d, [a, b, condition]) = cx.sources(inst, [ty, ty, Pred])?;
    cx.assign(d, ty, condition.select(a, b))
}

fn select_by_sign(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let ty = selected_type(inst)?;
    let sign_ty = inst.ty_among(&[S32, F32])?;
    let (d, [a, b, c]) = cx.sources(inst, [ty, ty, sign_ty])?;
    let not_negative = match sign_ty {
        F32 => c.bits(0).compare(Condition::FLe, c.flush_if(inst.flag("ftz"))),
        _ => c.bits(0).compare(Condition::LeS, c),
    };
    cx.assign(d, ty, not_negative.select(a, b))
}

fn test_class(cx: &Context, inst: &mut Instruction) -> Result<()> {
    fn subnormal(a: Term) -> Term {
        a.fne(0.0) & a.fabs().flt(a.bits(a.format().min_normal()))
    }
    let test = inst.require::<fn(Term) -> Term>(&[
        ("finite", |a| a.fabs().flt(f64::INFINITY)),
        ("infinite", |a| a.fabs().feq(f64::INFINITY)),
        ("number", |a| !a.is_nan()),
        ("notanumber", |a| a.is_nan()),
        // Zeros count as normal.
        ("normal", |a| a.fabs().flt(f64::INFINITY) & !subnormal(a)),
        ("subnormal", subnormal),
    ])?;
    let ty = inst.ty_among(&[F32, F64])?;
    let (d, [a]) = cx.sources(inst, [ty])?;
    cx.assign(d, Pred, test(a))
}
