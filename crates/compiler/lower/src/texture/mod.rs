//! Texture and surface objects.

mod sample;
mod surface;

use softwarp_ir::intrinsic::TextureOp;
use softwarp_ir::intrinsic::texture::{Geometry, Query};
use softwarp_ir::{Intrinsic, Type, Value, Values};
use softwarp_ptx::Scalar;
use softwarp_ptx::ast::Operand;

use crate::{Context, Error, Instruction, Opcodes, Result};

pub(crate) const OPCODES: Opcodes = &[
    ("tex", sample::sample),
    ("tld4", sample::gather),
    ("txq", query_texture),
    ("suld.b", surface::load),
    ("sust.b", surface::store),
    ("sust.p", surface::store_formatted),
    ("sured.b", surface::reduce),
    ("suq", query_surface),
];

const GEOMETRIES: &[(&str, Geometry)] = &[
    ("1d", Geometry::Line),
    ("2d", Geometry::Plane),
    ("3d", Geometry::Volume),
    ("cube", Geometry::Cube),
    ("a1d", Geometry::LayeredLine),
    ("a2d", Geometry::LayeredPlane),
    ("acube", Geometry::LayeredCube),
];

const QUERIES: &[(&str, Query)] = &[
    ("width", Query::Width),
    ("height", Query::Height),
    ("depth", Query::Depth),
    ("array_size", Query::Layers),
    ("num_mipmap_levels", Query::Levels),
];

/// Reads `[handle, {position}]`.
fn handle_and_position(cx: &Context, operand: &Operand, geometry: Geometry) -> Result<Values> {
    let Operand::Address(parts) = operand else { return Err(Error::malformed("an operand must be in brackets")) };
    let [object, position] = &parts[..] else { return Err(Error::unsupported("separate samplers are not supported")) };
    let mut args = Values::from_slice(&[handle(cx, object)?]);
    args.extend(padded_vector(cx, position, geometry.position_operands())?);
    Ok(args)
}

fn handle(cx: &Context, operand: &Operand) -> Result<Value> {
    if cx.register_type(operand).is_none() {
        return Err(Error::unsupported("texture and surface references are not supported; use objects"));
    }
    cx.read(operand, Scalar::B64)
}

/// Reads the first `count` elements of a vector, which has a fourth if it needs three.
fn padded_vector(cx: &Context, operand: &Operand, count: usize) -> Result<Values> {
    let listed = if let Operand::Vector(elements) = operand { elements.len() } else { count.next_power_of_two() };
    let mut values = cx.read_vector(operand, Scalar::B32, listed.max(count))?;
    values.truncate(count);
    Ok(values)
}

fn query_texture(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let level = match (inst.flag("level"), inst.operands) {
        (true, [_, _, level]) => cx.read(level, Scalar::B32)?,
        (false, [_, _]) => cx.constant(Type::B32, 0),
        _ => return Err(Error::malformed("the number of operands is wrong")),
    };
    query(cx, inst, TextureOp::QueryTexture, Some(level))
}

fn query_surface(cx: &Context, inst: &mut Instruction) -> Result<()> {
    query(cx, inst, TextureOp::QuerySurface, None)
}

fn query(cx: &Context, inst: &mut Instruction, op: fn(Query) -> TextureOp, level: Option<Value>) -> Result<()> {
    let op = op(inst.require(QUERIES)?);
    let ty = inst.ty_among(&[Scalar::B32])?;
    let ([d, Operand::Address(object)], _) = inst.leading_operands()? else {
        return Err(Error::malformed("an operand must be in brackets"));
    };
    let args: Values = std::iter::once(handle(cx, &object[0])?).chain(level).collect();
    cx.write(d, ty, cx.intrinsic(Intrinsic::Texture(op), &args, &[Type::B32])[0])
}
