//! `cp.async`: each thread copies a few bytes from global to shared memory.

use softwarp_ir::intrinsic::TransferOp;
use softwarp_ir::{Space, Type};
use softwarp_ptx::Scalar;

use super::transfer;
use crate::{Context, Error, Instruction, Result};

pub(super) fn copy(cx: &Context, inst: &mut Instruction) -> Result<()> {
    if (inst.space(), inst.space()) != (Space::Shared, Space::Global) {
        return Err(Error::malformed("the copy must be from global to shared memory"));
    }
    let sizes: &[u64] = inst.require(&[("ca", &[4, 8, 16][..]), ("cg", &[16][..])])?;
    inst.ignore(&["L2::64B", "L2::128B", "L2::256B"]);
    let policies = usize::from(inst.flag("L2::cache_hint"));
    let ([to, from, size], rest) = inst.leading_operands()?;
    let size = cx.immediate(size)?;
    if !sizes.contains(&size) {
        return Err(Error::malformed(format!("the size cannot be {size}")));
    }
    let whole = cx.constant(Type::B32, size);
    let source_size = match &rest[..rest.len().saturating_sub(policies)] {
        [] => whole,
        // The operand is either a predicate that asks to ignore the source, or a size.
        [operand] => match cx.read(operand, Scalar::B32) {
            Ok(source_size) => source_size,
            Err(_) => cx.select(cx.read(operand, Scalar::Pred)?, cx.constant(Type::B32, 0), whole),
        },
        _ => return Err(Error::malformed("there are too many operands")),
    };
    let args = [cx.address(to, Space::Shared)?, cx.address(from, Space::Global)?, source_size];
    transfer(cx, TransferOp::Copy { size: size as u8 }, &args)
}

pub(super) fn arrive(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ty_among(&[Scalar::B64])?;
    let [barrier] = inst.operands()?;
    let barrier = cx.shared_address(barrier, inst.space())?;
    transfer(cx, TransferOp::ArriveAfterCopies { increment: !inst.flag("noinc") }, &[barrier])
}
