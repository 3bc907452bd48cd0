//! `tex` and `tld4`.

use softwarp_ir::intrinsic::TextureOp;
use softwarp_ir::intrinsic::texture::{Geometry, Level};
use softwarp_ir::{Conversion, Intrinsic, Type, Values};
use softwarp_ptx::Scalar;
use softwarp_ptx::ast::Operand;

use super::{GEOMETRIES, handle_and_position, padded_vector};
use crate::{Context, Error, Instruction, Result};

pub(super) fn sample(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let levels = [("base", Level::Base), ("level", Level::Explicit), ("grad", Level::Gradient)];
    let level = inst.choice(&levels).unwrap_or(Level::Base);
    let geometry = inst.require(GEOMETRIES)?;
    inst.vector();
    let ty = inst.ty_among(&[Scalar::U32, Scalar::S32, Scalar::F32, Scalar::F16, Scalar::F16x2])?;
    let indexed =
        inst.ty_among(if geometry.is_cube() { &[Scalar::F32] } else { &[Scalar::F32, Scalar::S32] })? == Scalar::S32;
    let ([d, place], rest) = inst.leading_operands()?;
    let mut args = handle_and_position(cx, place, geometry)?;
    let rest = match (level, rest) {
        (Level::Base, rest) => rest,
        (Level::Explicit, [level, rest @ ..]) => {
            let level = cx.read(level, if indexed { Scalar::S32 } else { Scalar::F32 })?;
            args.push(if indexed { cx.convert(Conversion::SignedToFloat, level, Type::B32) } else { level });
            rest
        }
        (Level::Gradient, [along_x, along_y, rest @ ..]) => {
            args.extend(padded_vector(cx, along_x, geometry.coordinates())?);
            args.extend(padded_vector(cx, along_y, geometry.coordinates())?);
            rest
        }
        _ => return Err(Error::malformed("operands are missing")),
    };
    let offset = read_offsets(cx, geometry, rest, &mut args)?;
    fetch(cx, TextureOp::Sample { geometry, indexed, level, offset }, &args, d, ty)
}

pub(super) fn gather(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let channel = inst.require(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)])?;
    let geometry = inst.require(GEOMETRIES)?;
    if geometry.coordinates() != 2 && !geometry.is_cube() {
        return Err(Error::malformed("only planes and cube maps can be gathered from"));
    }
    inst.vector();
    let ty = inst.ty_among(&[Scalar::U32, Scalar::S32, Scalar::F32])?;
    inst.ty_among(&[Scalar::F32])?;
    let ([d, place], rest) = inst.leading_operands()?;
    let mut args = handle_and_position(cx, place, geometry)?;
    let offset = read_offsets(cx, geometry, rest, &mut args)?;
    fetch(cx, TextureOp::Gather { geometry, channel, offset }, &args, d, ty)
}

/// Adds the offsets to `args`, and tells whether there are any.
fn read_offsets(cx: &Context, geometry: Geometry, operands: &[Operand], args: &mut Values) -> Result<bool> {
    match operands {
        [] => Ok(false),
        [offsets @ Operand::Vector(_)] if !geometry.is_cube() => {
            args.extend(padded_vector(cx, offsets, geometry.coordinates())?);
            Ok(true)
        }
        _ => Err(Error::unsupported("depth comparison is not supported")),
    }
}

fn fetch(cx: &Context, op: TextureOp, args: &Values, destination: &Operand, ty: Scalar) -> Result<()> {
    let mut channels = cx.intrinsic(Intrinsic::Texture(op), args, &[Type::B32; 4]);
    if matches!(ty, Scalar::F16 | Scalar::F16x2) {
        channels = channels.iter().map(|&channel| cx.convert(Conversion::FloatToFloat, channel, Type::B16)).collect();
    }
    if ty == Scalar::F16x2 {
        channels = channels.chunks(2).map(|pair| cx.pack(pair, Type::B32)).collect();
    }
    // No array is sparse, so every texel is resident.
    let (registers, resident) = destination.pair();
    cx.write_vector(registers, ty, &channels)?;
    resident.map_or(Ok(()), |resident| cx.write(resident, Scalar::Pred, cx.constant(Type::Pred, 1)))
}
