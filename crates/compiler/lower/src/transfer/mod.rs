//! Asynchronous copies, the barriers that track them, and tensor maps.

mod bulk;
mod copy;
mod mbarrier;
mod tensor_map;

use softwarp_ir::intrinsic::TransferOp;
use softwarp_ir::intrinsic::transfer::Group;
use softwarp_ir::{Intrinsic, Value};

use crate::{Context, Instruction, Opcodes, Result};

pub(crate) const OPCODES: Opcodes = &[
    ("cp.async", copy::copy),
    ("cp.async.commit_group", |cx, inst| commit(cx, inst, Group::Copy)),
    ("cp.async.wait_group", |cx, inst| wait(cx, inst, Group::Copy)),
    ("cp.async.wait_all", wait_all),
    ("cp.async.mbarrier.arrive", copy::arrive),
    ("cp.async.bulk", bulk::copy),
    ("cp.async.bulk.tensor", bulk::copy_tensor),
    ("cp.async.bulk.prefetch", bulk::prefetch),
    ("cp.async.bulk.prefetch.tensor", bulk::prefetch),
    ("cp.async.bulk.commit_group", |cx, inst| commit(cx, inst, Group::Bulk)),
    ("cp.async.bulk.wait_group", |cx, inst| wait(cx, inst, Group::Bulk)),
    ("cp.reduce.async.bulk", bulk::reduce),
    ("cp.reduce.async.bulk.tensor", bulk::reduce_tensor),
    ("st.async", mbarrier::store),
    ("red.async", mbarrier::reduce),
    ("mbarrier.init", mbarrier::init),
    ("mbarrier.inval", mbarrier::invalidate),
    ("mbarrier.arrive", |cx, inst| mbarrier::arrive(cx, inst, false)),
    ("mbarrier.arrive_drop", |cx, inst| mbarrier::arrive(cx, inst, true)),
    ("mbarrier.expect_tx", mbarrier::expect_bytes),
    ("mbarrier.complete_tx", mbarrier::complete_bytes),
    ("mbarrier.test_wait", mbarrier::test),
    ("mbarrier.try_wait", mbarrier::test),
    ("mbarrier.pending_count", mbarrier::pending_count),
    ("tensormap.replace", tensor_map::replace),
    ("tensormap.cp_fenceproxy", tensor_map::publish),
];

/// The modifier of an instruction that tells a barrier how many bytes it wrote.
const COUNTS_BYTES: &str = "mbarrier::complete_tx::bytes";

/// Emits an operation without results.
fn transfer(cx: &Context, op: TransferOp, args: &[Value]) -> Result<()> {
    cx.intrinsic(Intrinsic::Transfer(op), args, &[]);
    Ok(())
}

fn commit(cx: &Context, inst: &mut Instruction, group: Group) -> Result<()> {
    inst.operands::<0>()?;
    transfer(cx, TransferOp::Commit(group), &[])
}

fn wait(cx: &Context, inst: &mut Instruction, group: Group) -> Result<()> {
    let [pending] = inst.operands()?;
    let pending = u32::try_from(cx.immediate(pending)?).unwrap_or(u32::MAX);
    transfer(cx, TransferOp::Wait { group, pending, sources_only: group == Group::Bulk && inst.flag("read") }, &[])
}

fn wait_all(cx: &Context, inst: &mut Instruction) -> Result<()> {
    commit(cx, inst, Group::Copy)?;
    transfer(cx, TransferOp::Wait { group: Group::Copy, pending: 0, sources_only: false }, &[])
}
