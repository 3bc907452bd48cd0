//! Instructions that make, convert and test addresses.

use softwarp_ir::layout::{
    CLUSTER_RANK_BITS, CLUSTER_RANK_SHIFT, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, WINDOW_SIZE,
};
use softwarp_ir::{BinaryOp, Condition, Op, Space, Type, Value};
use softwarp_ptx::Scalar;

use crate::{Context, Error, Instruction, Result, width};

const ADDRESS_TYPES: &[Scalar] = &[Scalar::U32, Scalar::U64];

const DEFAULT_ALLOCA_ALIGNMENT: u64 = 8;
const MAX_ALLOCA_ALIGNMENT: u64 = 1 << 23;

pub(super) fn cvta(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let ty = inst.ty_among(ADDRESS_TYPES)?;
    let space = named_space(inst)?;
    let [d, a] = inst.operands()?;
    let result = if inst.flag("to") {
        cx.to_space(cx.address(a, Space::Generic)?, space)
    } else {
        let (address, own) = cx.address_and_space(a, space)?;
        cx.to_generic(address, own.unwrap_or(space))
    };
    cx.write(d, ty, cx.resize(result, width(ty), false))
}

pub(super) fn isspacep(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let whole_cluster = inst.modifiers().contains(&"shared::cluster");
    let [p, a] = inst.operands()?;
    let address = cx.address(a, Space::Generic)?;
    let within = |start: Value, size| cx.compare_imm(Condition::LtU, cx.binary(BinaryOp::Sub, address, start), size);
    let in_window = |window, size| within(cx.constant(Type::B64, window), size);
    let either = |a, b| cx.binary(BinaryOp::Or, a, b);
    let result = match named_space(inst)? {
        Space::Shared if !whole_cluster => in_window(SHARED_WINDOW, 1 << CLUSTER_RANK_SHIFT),
        Space::Shared => in_window(SHARED_WINDOW, WINDOW_SIZE),
        Space::Local => in_window(LOCAL_WINDOW, WINDOW_SIZE),
        Space::Param => in_window(PARAM_WINDOW, WINDOW_SIZE),
        Space::Const => {
            let inside = cx.constant_variables().into_iter().map(|(start, size)| within(start, size));
            inside.fold(cx.constant(Type::Pred, 0), either)
        }
        // Constants and parameters lie inside the hardware's global window.
        Space::Global | Space::Generic => {
            cx.not(either(in_window(SHARED_WINDOW, WINDOW_SIZE), in_window(LOCAL_WINDOW, WINDOW_SIZE)))
        }
    };
    cx.write(p, Scalar::Pred, result)
}

/// Mapping an address to the thread's own block gives the address that the block itself uses.
pub(super) fn mapa(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let ty = inst.ty_among(ADDRESS_TYPES)?;
    let [d, a, rank] = inst.operands()?;
    let address = cx.address(a, inst.space())?;
    let rank = cx.read(rank, Scalar::U32)?;
    let remote = cx.binary_imm(BinaryOp::Shl, cx.binary_imm(BinaryOp::Add, rank, 1), CLUSTER_RANK_SHIFT.into());
    let tag = cx.select(cx.compare(Condition::Eq, rank, cx.cluster_rank()), cx.constant(Type::B32, 0), remote);
    let untagged = cx.binary_imm(BinaryOp::And, address, !CLUSTER_RANK_BITS);
    // Through a sum, a checker can trace the result to its array.
    let mapped = cx.binary(BinaryOp::Add, untagged, cx.resize(tag, cx.type_of(address), false));
    cx.write(d, ty, cx.resize(mapped, width(ty), false))
}

pub(super) fn getctarank(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ty_among(ADDRESS_TYPES)?;
    let [d, a] = inst.operands()?;
    let address = cx.to_space(cx.address(a, inst.space())?, Space::Shared);
    let tag = cx.binary_imm(BinaryOp::ShrU, address, CLUSTER_RANK_SHIFT.into());
    let is_own = cx.compare_imm(Condition::Eq, tag, 0);
    cx.write(d, Scalar::U32, cx.select(is_own, cx.cluster_rank(), cx.binary_imm(BinaryOp::Sub, tag, 1)))
}

pub(super) fn alloca(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ignore(&["local"]);
    let ty = inst.ty_among(ADDRESS_TYPES)?;
    let ([d, size], rest) = inst.leading_operands()?;
    let align = rest.first().map_or(Ok(DEFAULT_ALLOCA_ALIGNMENT), |align| cx.immediate(align))?;
    if !align.is_power_of_two() || align > MAX_ALLOCA_ALIGNMENT {
        return Err(Error::malformed(format!("the alignment cannot be {align}")));
    }
    let size = cx.resize(cx.binary_imm(BinaryOp::MinU, cx.read(size, ty)?, u32::MAX.into()), Type::B32, false);
    cx.write(d, ty, cx.resize(cx.value(Op::Alloca(align as u32), &[size], Type::B32), width(ty), false))
}

pub(super) fn stacksave(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let ty = inst.ty_among(ADDRESS_TYPES)?;
    let [d] = inst.operands()?;
    cx.write(d, ty, cx.resize(cx.value(Op::StackSave, &[], Type::B32), width(ty), false))
}

pub(super) fn stackrestore(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ty_among(ADDRESS_TYPES)?;
    let [a] = inst.operands()?;
    cx.emit(Op::StackRestore, &[cx.address(a, Space::Local)?], &[]);
    Ok(())
}

fn named_space(inst: &mut Instruction) -> Result<Space> {
    match inst.space() {
        Space::Generic => Err(Error::malformed("a state space is missing")),
        space => Ok(space),
    }
}
