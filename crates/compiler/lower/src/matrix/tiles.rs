//! `ldmatrix`, `stmatrix` and `movmatrix`: 8×8 tiles of 16-bit elements.

use softwarp_ir::Type;
use softwarp_ir::intrinsic::MatrixOp;
use softwarp_ptx::Scalar;

use super::together;
use crate::{Context, Instruction, Result};

const COUNTS: &[(&str, usize)] = &[("x1", 1), ("x2", 2), ("x4", 4)];

pub(super) fn load(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let transposed = tile_form(inst)?;
    let count = inst.require(COUNTS)?;
    let space = inst.space();
    let [d, address] = inst.operands()?;
    let row = cx.shared_address(address, space)?;
    let tiles = together(cx, inst, MatrixOp::LoadTiles { transposed }, &[row], (Type::B32, count));
    cx.write_vector(d, Scalar::B32, &tiles)
}

pub(super) fn store(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let transposed = tile_form(inst)?;
    let count = inst.require(COUNTS)?;
    let space = inst.space();
    let [address, tiles] = inst.operands()?;
    let mut args = vec![cx.shared_address(address, space)?];
    args.extend(cx.read_vector(tiles, Scalar::B32, count)?);
    together(cx, inst, MatrixOp::StoreTiles { transposed }, &args, (Type::B32, 0));
    Ok(())
}

pub(super) fn transpose(cx: &Context, inst: &mut Instruction) -> Result<()> {
    tile_form(inst)?;
    let [d, a] = inst.operands()?;
    let tile = together(cx, inst, MatrixOp::Transpose, &[cx.read(a, Scalar::B32)?], (Type::B32, 1));
    cx.write(d, Scalar::B32, tile[0])
}

/// Takes the one shape and type that there are, and tells whether the tile is transposed.
fn tile_form(inst: &mut Instruction) -> Result<bool> {
    inst.require(&[("m8n8", ())])?;
    inst.require(&[("b16", ())])?;
    Ok(inst.flag("trans"))
}
