//! `ld`, `ldu` and `st`.

use softwarp_ir::intrinsic::{Atomic128Op, SystemOp};
use softwarp_ir::{Access, BinaryOp, Intrinsic, Op, Ordering, Scope, Space, Type, Value, Values};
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
    let (addresses, each) = parts(cx, address, ty, count);
    let load = |address| cx.emit(Op::Load(access), &[address], &[width(ty); 8][..each]);
    cx.write_vector(d, ty, &addresses.into_iter().flat_map(load).collect::<Values>())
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
        let values = cx.read_vector(b, ty, count)?;
        let (addresses, each) = parts(cx, address, ty, count);
        for (address, values) in addresses.into_iter().zip(values.chunks(each)) {
            let args: Values = [address].into_iter().chain(values.iter().copied()).collect();
            cx.emit(Op::Store(access), &args, &[]);
        }
    }
    Ok(())
}

/// The type of the elements, and their number.
fn shape(inst: &mut Instruction) -> Result<(Scalar, usize)> {
    match (inst.ty()?, inst.vector()) {
        (Scalar::Pred, _) => Err(Error::malformed("a predicate cannot be in memory")),
        (ty, count) if ty.bits() as usize * count > 2 * MAX_ACCESS_BITS => {
            Err(Error::unsupported(format!("an access of more than {} bits cannot be run", 2 * MAX_ACCESS_BITS)))
        }
        shape => Ok(shape),
    }
}

/// The addresses of the accesses that make up a vector's, and the elements in each. One of 256 bits, which nvcc emits
/// from sm_100 on, takes two.
fn parts(cx: &Context, address: Value, ty: Scalar, count: usize) -> (Values, usize) {
    if ty.bits() as usize * count <= MAX_ACCESS_BITS {
        return (Values::from_slice(&[address]), count);
    }
    // The whole must be aligned to 32 bytes. Where it is only to 16, the second half is moved by a byte, and faults.
    let skew = cx.binary_imm(BinaryOp::And, cx.binary_imm(BinaryOp::ShrU, address, 4), 1);
    let second = cx.binary(BinaryOp::Add, cx.binary_imm(BinaryOp::Add, address, 16), skew);
    (Values::from_slice(&[address, second]), count / 2)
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
