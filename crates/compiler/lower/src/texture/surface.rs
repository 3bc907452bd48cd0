//! `suld`, `sust` and `sured`.

use softwarp_ir::intrinsic::TextureOp;
use softwarp_ir::intrinsic::texture::{Boundary, Geometry};
use softwarp_ir::{AtomicOp, Intrinsic};
use softwarp_ptx::Scalar;

use super::{GEOMETRIES, handle_and_position};
use crate::{Context, Error, Instruction, Result, width};

const WIDTHS: &[Scalar] = &[Scalar::B8, Scalar::B16, Scalar::B32, Scalar::B64];

/// The most bytes that one access moves.
const MAX_BYTES: usize = 16;

pub(super) fn load(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let (geometry, boundary) = addressing(inst)?;
    let (count, ty) = elements(inst, WIDTHS)?;
    let [d, place] = inst.operands()?;
    let args = handle_and_position(cx, place, geometry)?;
    let loaded =
        cx.intrinsic(Intrinsic::Texture(TextureOp::Load { geometry, boundary }), &args, &vec![width(ty); count]);
    cx.write_vector(d, ty, &loaded)
}

pub(super) fn store(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let (geometry, boundary) = addressing(inst)?;
    let values = elements(inst, WIDTHS)?;
    write(cx, inst, TextureOp::Store { geometry, boundary }, geometry, values)
}

pub(super) fn store_formatted(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let (geometry, boundary) = addressing(inst)?;
    let values = elements(inst, &[Scalar::B32])?;
    write(cx, inst, TextureOp::StoreFormatted { geometry, boundary }, geometry, values)
}

pub(super) fn reduce(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let (geometry, boundary) = addressing(inst)?;
    let ty = inst.ty_among(&[Scalar::U32, Scalar::U64, Scalar::S32, Scalar::S64, Scalar::B32])?;
    let (min, max) = if ty.is_signed() { (AtomicOp::MinS, AtomicOp::MaxS) } else { (AtomicOp::MinU, AtomicOp::MaxU) };
    let op = inst.require(&[
        ("add", AtomicOp::Add),
        ("min", min),
        ("max", max),
        ("and", AtomicOp::And),
        ("or", AtomicOp::Or),
    ])?;
    write(cx, inst, TextureOp::Reduce { geometry, boundary, op }, geometry, (1, ty))
}

fn write(
    cx: &Context,
    inst: &Instruction,
    op: TextureOp,
    geometry: Geometry,
    (count, ty): (usize, Scalar),
) -> Result<()> {
    let [place, values] = inst.operands()?;
    let mut args = handle_and_position(cx, place, geometry)?;
    args.extend(cx.read_vector(values, ty, count)?);
    cx.intrinsic(Intrinsic::Texture(op), &args, &[]);
    Ok(())
}

fn addressing(inst: &mut Instruction) -> Result<(Geometry, Boundary)> {
    inst.ignore(&["ca", "cg", "cs", "cv", "wb", "wt"]);
    let geometry = inst.require(GEOMETRIES)?;
    if geometry.is_cube() {
        return Err(Error::malformed("the faces of a cube are addressed as layers"));
    }
    Ok((geometry, inst.require(&[("trap", Boundary::Trap), ("clamp", Boundary::Clamp), ("zero", Boundary::Zero)])?))
}

fn elements(inst: &mut Instruction, allowed: &[Scalar]) -> Result<(usize, Scalar)> {
    let count = inst.vector();
    let ty = inst.ty_among(allowed)?;
    if count > 4 || count * ty.bytes() as usize > MAX_BYTES {
        return Err(Error::malformed("the vector is too long"));
    }
    Ok((count, ty))
}
