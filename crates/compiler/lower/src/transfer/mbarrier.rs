//! `mbarrier`, and the stores and reductions that report their bytes to one.

use softwarp_ir::intrinsic::TransferOp;
use softwarp_ir::intrinsic::transfer::{MbarrierOp, TOKEN_PENDING_SHIFT};
use softwarp_ir::{Access, BinaryOp, Intrinsic, Op, Ordering, Scope, Space, Type, Value};
use softwarp_ptx::Scalar;
use softwarp_ptx::ast::Operand;

use super::{COUNTS_BYTES, bulk, transfer};
use crate::{Context, Error, Instruction, Result};

pub(super) fn init(cx: &Context, inst: &mut Instruction) -> Result<()> {
    with_count(cx, inst, MbarrierOp::Init, Ordering::Weak)
}

pub(super) fn expect_bytes(cx: &Context, inst: &mut Instruction) -> Result<()> {
    with_count(cx, inst, MbarrierOp::ExpectBytes, Ordering::Relaxed)
}

pub(super) fn complete_bytes(cx: &Context, inst: &mut Instruction) -> Result<()> {
    with_count(cx, inst, MbarrierOp::CompleteBytes, Ordering::Relaxed)
}

pub(super) fn invalidate(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let [address] = inst.operands()?;
    let (op, barrier) = operation(cx, inst, MbarrierOp::Invalidate, Ordering::Weak, address)?;
    transfer(cx, op, &[barrier])
}

pub(super) fn arrive(cx: &Context, inst: &mut Instruction, leave: bool) -> Result<()> {
    inst.ignore(&["noComplete"]);
    let ([token, address], rest) = inst.leading_operands()?;
    let one = cx.constant(Type::B32, 1);
    let zero = cx.constant(Type::B32, 0);
    let (arrivals, bytes) = match (inst.flag("expect_tx"), rest) {
        (false, []) => (one, zero),
        (false, [arrivals]) => (cx.read(arrivals, Scalar::B32)?, zero),
        (true, [bytes]) => (one, cx.read(bytes, Scalar::B32)?),
        _ => return Err(Error::malformed("the number of operands is wrong")),
    };
    let (op, barrier) = operation(cx, inst, MbarrierOp::Arrive { leave }, Ordering::Release, address)?;
    cx.write(token, Scalar::B64, cx.intrinsic(Intrinsic::Transfer(op), &[barrier, arrivals, bytes], &[Type::B64])[0])
}

/// `test_wait`, and `try_wait`, which is free to return at once whatever time limit it is given.
pub(super) fn test(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let ([done, address, phase], _) = inst.leading_operands()?;
    let phase = cx.read(phase, if inst.flag("parity") { Scalar::B32 } else { Scalar::B64 })?;
    let parity = cx.binary_imm(BinaryOp::And, cx.resize(phase, Type::B32, false), 1);
    let (op, barrier) = operation(cx, inst, MbarrierOp::Test, Ordering::Acquire, address)?;
    cx.write(done, Scalar::Pred, cx.intrinsic(Intrinsic::Transfer(op), &[barrier, parity], &[Type::Pred])[0])
}

pub(super) fn pending_count(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ty_among(&[Scalar::B64])?;
    let [count, token] = inst.operands()?;
    let pending = cx.binary_imm(BinaryOp::ShrU, cx.read(token, Scalar::B64)?, TOKEN_PENDING_SHIFT.into());
    cx.write(count, Scalar::B32, cx.resize(pending, Type::B32, false))
}

/// `st.async`
pub(super) fn store(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ignore(&["weak", "cluster"]);
    let space = inst.space();
    let count = inst.vector();
    let ty = inst.ty()?;
    let [address, values, barrier] = inst.operands()?;
    let mut args = vec![cx.shared_address(address, space)?];
    args.extend(cx.read_vector(values, ty, count)?);
    cx.emit(Op::Store(Access::plain(Space::Shared)), &args, &[]);
    report_bytes(cx, inst, cx.shared_address(barrier, space)?, count as u32 * ty.bytes())
}

/// `red.async`
pub(super) fn reduce(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ignore(&["relaxed", "cluster"]);
    let space = inst.space();
    let reduction = bulk::reduction(inst)?;
    let [address, value, barrier] = inst.operands()?;
    let value = cx.read(value, if reduction.element == Type::B64 { Scalar::B64 } else { Scalar::B32 })?;
    let access = Access { ordering: Ordering::Relaxed, scope: Scope::Cluster, ..Access::plain(Space::Shared) };
    cx.value(Op::Atomic(access, reduction.op), &[cx.shared_address(address, space)?, value], cx.type_of(value));
    report_bytes(cx, inst, cx.shared_address(barrier, space)?, reduction.element.bytes())
}

fn report_bytes(cx: &Context, inst: &mut Instruction, barrier: Value, bytes: u32) -> Result<()> {
    inst.require(&[(COUNTS_BYTES, ())])?;
    let op = TransferOp::Mbarrier(MbarrierOp::CompleteBytes, Ordering::Release, Scope::Cluster);
    transfer(cx, op, &[barrier, cx.constant(Type::B32, bytes.into())])
}

fn with_count(cx: &Context, inst: &mut Instruction, op: MbarrierOp, default: Ordering) -> Result<()> {
    let [address, count] = inst.operands()?;
    let (op, barrier) = operation(cx, inst, op, default, address)?;
    transfer(cx, op, &[barrier, cx.read(count, Scalar::B32)?])
}

/// Takes the modifiers that all operations on a barrier share, and reads its address.
fn operation(
    cx: &Context,
    inst: &mut Instruction,
    op: MbarrierOp,
    default: Ordering,
    address: &Operand,
) -> Result<(TransferOp, Value)> {
    inst.ty_among(&[Scalar::B64])?;
    let op = TransferOp::Mbarrier(op, inst.ordering().unwrap_or(default), inst.scope().unwrap_or(Scope::Block));
    Ok((op, cx.shared_address(address, inst.space())?))
}
