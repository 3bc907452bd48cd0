//! `ld`, `ldu` and `st`.

use softwarp_ir::intrinsic::{Atomic128Op, SystemOp};
use softwarp_ir::{Access, Intrinsic, Op, Ordering, Scope, Space, Type, Value};
use softwarp_ptx::Scalar;
use softwarp_ptx::ast::Operand;

use super::{CACHE_HINTS, operands_before_policy};
use crate::{Context, Error, Instruction, Result, width};

/// The widest access that the engines make.
const MAX_ACCESS_BITS: usize = 128;

pub(super) fn load(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let (ty, count) = shape(inst)?;
    let [d, a] = operands_before_policy(inst)?;
    let (access, address) = access(cx, inst, a, Ordering::Acquire)?;
    if ty == Scalar::B128 {
        let halves = cx.emit(wide(access, Op::Load, Atomic128Op::Load), &[address], &[Type::B64; 2]);
        return cx.write_b128(d, [halves[0], halves[1]]);
    }
    cx.write_vector(d, ty, &cx.emit(Op::Load(access), &[address], &[width(ty); 8][..count]))
}

pub(super) fn store(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let (ty, count) = shape(inst)?;
    let [a, b] = operands_before_policy(inst)?;
    let (access, address) = access(cx, inst, a, Ordering::Release)?;
    if matches!(access.space, Space::Const | Space::Param) {
        return Err(Error::malformed("constants and a kernel's parameters cannot be written"));
    }
    if ty == Scalar::B128 {
        let [low, high] = cx.read_b128(b)?;
        cx.emit(wide(access, Op::Store, Atomic128Op::Store), &[address, low, high], &[]);
    } else {
        let mut args = cx.read_vector(b, ty, count)?;
        args.insert(0, address);
        cx.emit(Op::Store(access), &args, &[]);
    }
    Ok(())
}

/// The type of the elements, and their number.
fn shape(inst: &mut Instruction) -> Result<(Scalar, usize)> {
    match (inst.ty()?, inst.vector()) {
        (Scalar::Pred, _) => Err(Error::malformed("a predicate cannot be in memory")),
        (ty, count) if ty.bits() as usize * count > MAX_ACCESS_BITS => {
            Err(Error::unsupported(format!("an access of more than {MAX_ACCESS_BITS} bits cannot be run")))
        }
        shape => Ok(shape),
    }
}

/// `strongest` is the one synchronizing ordering that this kind of access can have.
fn access(cx: &Context, inst: &mut Instruction, operand: &Operand, strongest: Ordering) -> Result<(Access, Value)> {
    let read_only = inst.flag("nc");
    inst.ignore(CACHE_HINTS);
    inst.ignore(&["mmio"]);
    // `.cv` fetches the value again every time.
    let unordered = if inst.flag("cv") { Ordering::Volatile } else { Ordering::Weak };
    let ordering = inst.ordering().unwrap_or(unordered);
    let scope = match (ordering, inst.scope()) {
        (Ordering::Weak | Ordering::Volatile, None) => Scope::System,
        (_, Some(scope)) if ordering == Ordering::Relaxed || ordering == strongest => scope,
        _ => return Err(Error::malformed("this ordering and scope do not go together")),
    };
    let (address, space) = match inst.space() {
        Space::Param => cx.parameter_address(operand)?,
        space => (cx.address(operand, space)?, space),
    };
    Ok((Access { space, ordering, scope, read_only, bounds: None }, address))
}

fn wide(access: Access, weak: fn(Access) -> Op, strong: Atomic128Op) -> Op {
    match access.ordering {
        Ordering::Weak => weak(access),
        _ => Op::Intrinsic(Intrinsic::System(SystemOp::Atomic128(access, strong))),
    }
}
