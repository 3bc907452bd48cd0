//! Reads an instruction's operands as terms, and writes its result.

use softwarp_ir::float::{Format, Rounding};
use softwarp_ir::{Op, Type, Value};
use softwarp_ptx::Scalar;
use softwarp_ptx::ast::Operand;

use super::term::{Sink, Term};
use crate::{Context, Error, Instruction, Result, width};

pub const ROUNDINGS: &[(&str, Rounding)] =
    &[("rn", Rounding::Nearest), ("rz", Rounding::Zero), ("rm", Rounding::Down), ("rp", Rounding::Up)];

impl Sink for Context<'_> {
    fn emit(&self, op: Op, args: &[Value], ty: Type) -> Value {
        self.value(op, args, ty)
    }
}

impl Context<'_> {
    pub(super) fn term(&self, operand: &Operand, ty: Scalar) -> Result<Term<'_>> {
        let value = self.read(operand, ty)?;
        Ok(match self.known_constant(value) {
            Some(bits) => Term::constant(self, width(ty), bits),
            None => Term::of(self, width(ty), value),
        })
    }

    pub(super) fn assign(&self, operand: &Operand, ty: Scalar, term: Term) -> Result<()> {
        self.write(operand, ty, term.value())
    }

    /// The destination, and the sources read as these types.
    pub(super) fn sources<'i, const N: usize>(
        &self,
        inst: &Instruction<'i>,
        types: [Scalar; N],
    ) -> Result<(&'i Operand<'i>, [Term<'_>; N])> {
        let found = inst.operands.len();
        if found != N + 1 {
            return Err(Error::malformed(format!("expected {} operands, found {found}", N + 1)));
        }
        let mut terms = [Term::constant(self, Type::Pred, 0); N];
        for ((term, operand), ty) in terms.iter_mut().zip(&inst.operands[1..]).zip(types) {
            *term = self.term(operand, ty)?;
        }
        Ok((&inst.operands[0], terms))
    }

    /// Lowers an instruction whose sources and result have one type.
    pub(super) fn compute<'a, const N: usize>(
        &'a self,
        inst: &Instruction,
        ty: Scalar,
        formula: impl Fn([Term<'a>; N]) -> Term<'a>,
    ) -> Result<()> {
        let (destination, sources) = self.sources(inst, [ty; N])?;
        self.assign(destination, ty, each_half(ty, sources, formula))
    }
}

/// Applies a formula to the halves of a packed type in turn, and to any other type whole.
pub fn each_half<'a, const N: usize>(
    ty: Scalar,
    sources: [Term<'a>; N],
    formula: impl Fn([Term<'a>; N]) -> Term<'a>,
) -> Term<'a> {
    if !is_packed(ty) {
        return formula(sources);
    }
    let halves = sources.map(Term::halves);
    Term::join([0, 1].map(|half| formula(halves.map(|source| source[half]))))
}

/// Whether a type is a pair of 16-bit values.
pub fn is_packed(ty: Scalar) -> bool {
    matches!(ty, Scalar::U16x2 | Scalar::S16x2 | Scalar::F16x2 | Scalar::Bf16x2)
}

/// The format of a floating-point type, or of each of its halves.
pub fn format(ty: Scalar) -> Option<Format> {
    match ty {
        Scalar::E4m3x2 => Some(Format::E4m3),
        Scalar::E5m2x2 => Some(Format::E5m2),
        Scalar::F16 | Scalar::F16x2 => Some(Format::F16),
        Scalar::Bf16 | Scalar::Bf16x2 => Some(Format::Bf16),
        Scalar::Tf32 => Some(Format::Tf32),
        Scalar::F32 => Some(Format::F32),
        Scalar::F64 => Some(Format::F64),
        _ => None,
    }
}

/// The types that floating-point arithmetic takes.
pub const FLOATS: &[Scalar] = &[Scalar::F16, Scalar::F16x2, Scalar::Bf16, Scalar::Bf16x2, Scalar::F32, Scalar::F64];

/// The types that integer arithmetic takes.
pub const INTEGERS: &[Scalar] = &[Scalar::U16, Scalar::U32, Scalar::U64, Scalar::S16, Scalar::S32, Scalar::S64];

pub const BITS: &[Scalar] = &[Scalar::B16, Scalar::B32, Scalar::B64];

/// Takes the next type, which must be in one of these groups.
pub fn ty_in(inst: &mut Instruction, groups: &[&[Scalar]]) -> Result<Scalar> {
    let ty = inst.ty()?;
    if groups.iter().any(|group| group.contains(&ty)) {
        Ok(ty)
    } else {
        Err(Error::malformed(format!("the type cannot be {ty}")))
    }
}

/// Takes `.u32` or `.s32`, and says whether it is signed.
pub fn signed_word(inst: &mut Instruction) -> Result<bool> {
    Ok(inst.ty_among(&[Scalar::U32, Scalar::S32])?.is_signed())
}

/// Takes `.clamp` or `.wrap`, and gives what it makes of a count of bits in a word.
pub fn count_mode(inst: &mut Instruction) -> Result<fn(Term) -> Term> {
    inst.require::<fn(Term) -> Term>(&[("clamp", |count| count.min_unsigned(32)), ("wrap", |count| count & 31)])
}

/// The least and the greatest integer of `bits` bits, which must be fewer than 64.
pub fn integer_range(bits: u64, signed: bool) -> (i64, i64) {
    if signed { (-1 << (bits - 1), !(-1 << (bits - 1))) } else { (0, !(-1 << bits)) }
}
