//! `tensormap`: changing and publishing tensor maps, which comes down to plain loads and stores.

use softwarp_ir::intrinsic::WarpOp;
use softwarp_ir::intrinsic::transfer::tensor_map::{self as map, Field};
use softwarp_ir::layout::WARP_SIZE;
use softwarp_ir::{Access, BinaryOp, Intrinsic, Op, Ordering, Scope, Space, Special, Type};
use softwarp_ptx::Scalar;

use crate::{Context, Error, Instruction, Result};

/// Each field, and whether it has a value for each dimension.
const FIELDS: &[(&str, (Field, bool))] = &[
    ("global_address", (map::ADDRESS, false)),
    ("rank", (map::RANK, false)),
    ("box_dim", (map::BOX, true)),
    ("global_dim", (map::SIZES, true)),
    ("global_stride", (map::STRIDES, true)),
    ("element_stride", (map::STEPS, true)),
    ("elemtype", (map::ELEMENT, false)),
    ("interleave_layout", (map::INTERLEAVE, false)),
    ("swizzle_mode", (map::SWIZZLE, false)),
    ("fill_mode", (map::FILL, false)),
];

pub(super) fn replace(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ignore(&["tile", "b1024"]);
    let (field, is_array) = inst.require(FIELDS)?;
    let space = inst.space();
    let ty = inst.ty_among(&[Scalar::B32, Scalar::B64])?;
    let (address, index, value) = match inst.operands {
        [address, value] if !is_array => (address, 0, value),
        [address, index, value] if is_array => (address, cx.immediate(index)?, value),
        _ => return Err(Error::malformed("the number of operands is wrong")),
    };
    if index >= map::MAX_RANK as u64 {
        return Err(Error::malformed(format!("a tensor has no dimension {index}")));
    }
    let address = cx.offset(cx.address(address, space)?, field.offset(index as usize) as i64);
    cx.emit(Op::Store(Access::plain(space)), &[address, cx.resize(cx.read(value, ty)?, field.ty, false)], &[]);
    Ok(())
}

/// `tensormap.cp_fenceproxy`, in which each lane of the warp copies one word.
pub(super) fn publish(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ignore(&["global", "shared::cta", "tensormap::generic", "release", "sync", "aligned"]);
    let scope = inst.scope().unwrap_or(Scope::Device);
    let [to, from, size] = inst.operands()?;
    if cx.immediate(size)? != map::SIZE as u64 {
        return Err(Error::malformed(format!("the size must be {}", map::SIZE)));
    }
    let lane = cx.binary_imm(BinaryOp::And, cx.special(Special::LinearThreadIndex), WARP_SIZE as u64 - 1);
    let offset = cx.binary_imm(BinaryOp::Mul, lane, Type::B32.bytes().into());
    let from = cx.binary(BinaryOp::Add, cx.address(from, Space::Shared)?, offset);
    let to = cx.binary(BinaryOp::Add, cx.address(to, Space::Global)?, cx.resize(offset, Type::B64, false));
    let sync_warp = || cx.intrinsic(Intrinsic::Warp(WarpOp::Sync), &[cx.constant(Type::B32, u64::MAX)], &[]);
    sync_warp();
    let word = cx.value(Op::Load(Access::plain(Space::Shared)), &[from], Type::B32);
    cx.emit(Op::Store(Access::plain(Space::Global)), &[to, word], &[]);
    sync_warp();
    cx.emit(Op::Fence(Ordering::Release, scope), &[], &[]);
    Ok(())
}
