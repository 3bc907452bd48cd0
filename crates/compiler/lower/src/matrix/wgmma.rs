//! `wgmma`: products of four warps, with operands in shared memory.
//!
//! Each warp computes its own rows as soon as it issues the product. A thread that has waited for the product may
//! hand the operands' memory to a writer on behalf of the whole warpgroup, so the four warps meet at the wait.

use softwarp_ir::intrinsic::matrix::{Element, Product, SharedProduct};
use softwarp_ir::intrinsic::transfer::{AsyncOrder, TransferOp};
use softwarp_ir::intrinsic::{BarrierKind, MatrixOp};
use softwarp_ir::layout::{NAMED_BARRIERS, WARPGROUP_SIZE};
use softwarp_ir::{BinaryOp, Intrinsic, Special, Type, Values};
use softwarp_ptx::Scalar;
use softwarp_ptx::ast::Operand;

use super::{ELEMENTS, is_sparse, product, read_registers, selector, shape, together};
use crate::{Context, Error, Instruction, Result};

pub(super) fn mma(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let sparse = is_sparse(inst);
    let [_, n, k] = shape(inst)?;
    let sums = inst.require(ELEMENTS)?;
    let a = inst.require(ELEMENTS)?;
    let b = inst.require(ELEMENTS)?;
    let mut product = product(inst, [16, n, k], [sums, a, b, sums]);

    let ([d, a, b], rest) = inst.leading_operands()?;
    let (metadata, keep_c, immediates) = match rest {
        [metadata, lanes, keep_c, immediates @ ..] if sparse => {
            product.sparse = Some(selector(cx, &product, lanes)?);
            (Some(cx.read(metadata, Scalar::B32)?), keep_c, immediates)
        }
        [keep_c, immediates @ ..] if !sparse => (None, keep_c, immediates),
        _ => return Err(Error::malformed("operands are missing")),
    };
    let shared = with_immediates(cx, product, matches!(a, Operand::Vector(_)), immediates)?;
    let mut args = if shared.a_in_registers {
        read_registers(cx, a, product.a, product.a_registers())?
    } else {
        Values::from_slice(&[cx.read(a, Scalar::B64)?])
    };
    args.extend([cx.read(b, Scalar::B64)?, cx.read(keep_c, Scalar::Pred)?]);
    args.extend(read_registers(cx, d, product.c, product.c_registers())?);
    args.extend(metadata);
    let sums = together(cx, inst, MatrixOp::MultiplyShared(shared), &args, (Type::B32, product.d_registers()));
    cx.write_vector(d, Scalar::B32, &sums)
}

/// Reads the signs of A and B, which floating-point types have, and their orders in memory, which 16-bit types have.
fn with_immediates(
    cx: &Context,
    product: Product,
    a_in_registers: bool,
    operands: &[Operand],
) -> Result<SharedProduct> {
    let values = operands.iter().map(|operand| cx.immediate(operand)).collect::<Result<Vec<_>>>()?;
    let (negated, a_transposed, b_transposed) = match (product.c, product.a.bits(), &values[..]) {
        (Element::S32, _, []) => (false, 0, 0),
        (Element::F16 | Element::F32, 8 | 32, &[a, b]) => (a != b, 0, 0),
        (_, 16, &[a, b, b_transposed]) if a_in_registers => (a != b, 0, b_transposed),
        (_, 16, &[a, b, a_transposed, b_transposed]) if !a_in_registers => (a != b, a_transposed, b_transposed),
        _ => return Err(Error::malformed("the number of operands is wrong")),
    };
    Ok(SharedProduct {
        product,
        a_in_registers,
        a_transposed: a_transposed != 0,
        b_transposed: b_transposed != 0,
        negated,
    })
}

pub(super) fn fence(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.operands::<0>()?;
    order(cx, inst, AsyncOrder::ProductFence);
    Ok(())
}

pub(super) fn commit(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.operands::<0>()?;
    order(cx, inst, AsyncOrder::ProductCommit);
    Ok(())
}

fn order(cx: &Context, inst: &mut Instruction, order: AsyncOrder) {
    inst.ignore(&["sync", "aligned"]);
    cx.intrinsic(Intrinsic::Transfer(TransferOp::Order(order)), &[], &[]);
}

pub(super) fn wait(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let [pending] = inst.operands()?;
    order(cx, inst, AsyncOrder::ProductWait { pending: cx.immediate(pending)? as u32 });
    let warpgroup =
        cx.binary_imm(BinaryOp::ShrU, cx.special(Special::LinearThreadIndex), WARPGROUP_SIZE.ilog2().into());
    let barrier = cx.binary_imm(BinaryOp::Add, warpgroup, NAMED_BARRIERS.into());
    let threads = cx.constant(Type::B32, WARPGROUP_SIZE.into());
    cx.intrinsic(Intrinsic::Barrier { kind: BarrierKind::Warpgroup, aligned: true }, &[barrier, threads], &[]);
    Ok(())
}
