//! `cp.async.bulk` and `cp.reduce.async.bulk`: one thread moves a run of bytes, or a box of a tensor.

use softwarp_ir::intrinsic::TransferOp;
use softwarp_ir::intrinsic::transfer::{Combine, Number, Reduction, Route};
use softwarp_ir::{Space, Value};
use softwarp_ptx::Scalar;
use softwarp_ptx::ast::Operand;

use super::{COUNTS_BYTES, transfer};
use crate::{Context, Error, Instruction, Result, width};

const RANKS: &[(&str, u8)] = &[("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)];

const REDUCTIONS: &[(&str, Combine)] = &[
    ("add", Combine::Add),
    ("min", Combine::Min),
    ("max", Combine::Max),
    ("inc", Combine::Increment),
    ("dec", Combine::Decrement),
    ("and", Combine::And),
    ("or", Combine::Or),
    ("xor", Combine::Xor),
];

pub(super) fn copy(cx: &Context, inst: &mut Instruction) -> Result<()> {
    bytes(cx, inst, None)
}

pub(super) fn reduce(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let reduction = reduction(inst)?;
    bytes(cx, inst, Some(reduction))
}

pub(super) fn copy_tensor(cx: &Context, inst: &mut Instruction) -> Result<()> {
    tensor(cx, inst, None)
}

pub(super) fn reduce_tensor(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let reduction = inst.require(REDUCTIONS)?;
    tensor(cx, inst, Some(reduction))
}

/// A prefetch changes nothing that a program can see.
pub(super) fn prefetch(_: &Context, inst: &mut Instruction) -> Result<()> {
    inst.choice(RANKS);
    inst.ignore(&["L2", "global", "tile", "im2col", "L2::cache_hint"]);
    Ok(())
}

/// Takes an operation and its type.
pub(super) fn reduction(inst: &mut Instruction) -> Result<Reduction> {
    inst.ignore(&["noftz"]);
    let operation = inst.require(REDUCTIONS)?;
    let ty = inst.ty()?;
    let number = match ty {
        Scalar::B32 | Scalar::B64 | Scalar::U32 | Scalar::U64 => Some(Number::Unsigned),
        Scalar::S32 | Scalar::S64 => Some(Number::Signed),
        Scalar::F16 | Scalar::F32 | Scalar::F64 => Some(Number::Float),
        Scalar::Bf16 => Some(Number::Bf16),
        _ => None,
    };
    number
        .and_then(|number| operation.on(number, width(ty)))
        .ok_or_else(|| Error::malformed(format!("the type cannot be {ty}")))
}

fn bytes(cx: &Context, inst: &mut Instruction, reduction: Option<Reduction>) -> Result<()> {
    let to_space = inst.space();
    let from_space = inst.space();
    let route = route(inst, to_space, from_space)?;
    let ([to, from, size], rest) = inst.leading_operands()?;
    let mut args = vec![cx.address(to, to_space)?, cx.address(from, from_space)?, cx.read(size, Scalar::B32)?];
    args.extend(completion(cx, inst, route, rest)?);
    transfer(cx, TransferOp::Bulk { route, reduction }, &args)
}

fn tensor(cx: &Context, inst: &mut Instruction, reduction: Option<Combine>) -> Result<()> {
    let rank = inst.require(RANKS)?;
    let to_space = inst.space();
    let from_space = inst.space();
    let route = route(inst, to_space, from_space)?;
    let stores = route == Route::SharedToGlobal;
    let im2col =
        inst.choice(&[("tile", false), (if stores { "im2col_no_offs" } else { "im2col" }, true)]) == Some(true);
    if route == Route::SharedToShared || (reduction.is_some() && !stores) || (im2col && rank < 3) {
        return Err(Error::malformed("there is no such tensor copy"));
    }

    let ([to, from], rest) = inst.leading_operands()?;
    let (in_shared, in_tensor) = if stores { (from, to) } else { (to, from) };
    let coordinates = match in_tensor {
        Operand::Address(parts) if parts.len() == 2 => &parts[1],
        _ => return Err(Error::malformed("expected a tensor map and coordinates")),
    };
    let mut args = vec![cx.address(in_shared, Space::Shared)?, cx.address(in_tensor, Space::Generic)?];
    args.extend(cx.read_vector(coordinates, Scalar::S32, rank.into())?);
    let mut rest = rest.to_vec();
    if im2col && !stores {
        // The offsets follow the barrier.
        if rest.len() < 2 {
            return Err(Error::malformed("the offsets are missing"));
        }
        args.extend(cx.read_vector(&rest.remove(1), Scalar::B16, usize::from(rank) - 2)?);
    }
    args.extend(completion(cx, inst, route, &rest)?);
    transfer(cx, TransferOp::Tensor { route, rank, im2col, reduction }, &args)
}

fn route(inst: &mut Instruction, to: Space, from: Space) -> Result<Route> {
    let (route, mechanism) = match (to, from) {
        (Space::Shared, Space::Global) if inst.flag("multicast::cluster") => (Route::Multicast, COUNTS_BYTES),
        (Space::Shared, Space::Global) => (Route::GlobalToShared, COUNTS_BYTES),
        (Space::Shared, Space::Shared) => (Route::SharedToShared, COUNTS_BYTES),
        (Space::Global, Space::Shared) => (Route::SharedToGlobal, "bulk_group"),
        _ => return Err(Error::malformed("there is no bulk copy between these spaces")),
    };
    inst.require(&[(mechanism, route)])
}

/// Reads the operands that the route adds, and drops a cache policy.
fn completion(cx: &Context, inst: &mut Instruction, route: Route, operands: &[Operand]) -> Result<Vec<Value>> {
    let policies = usize::from(inst.flag("L2::cache_hint"));
    match (route, &operands[..operands.len().saturating_sub(policies)]) {
        (Route::SharedToGlobal, []) => Ok(Vec::new()),
        (Route::GlobalToShared | Route::SharedToShared, [barrier]) => Ok(vec![cx.address(barrier, Space::Shared)?]),
        (Route::Multicast, [barrier, blocks]) => {
            Ok(vec![cx.address(barrier, Space::Shared)?, cx.read(blocks, Scalar::B16)?])
        }
        _ => Err(Error::malformed("the number of operands is wrong")),
    }
}
