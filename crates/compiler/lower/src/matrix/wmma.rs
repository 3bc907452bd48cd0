//! `wmma`. PTX leaves the layout of a fragment open, but programs rely on it, so it is the H100's.

use softwarp_ir::intrinsic::MatrixOp;
use softwarp_ir::intrinsic::matrix::{Element, Fragment, Product, Role};
use softwarp_ir::{Type, Value, Values};
use softwarp_ptx::Scalar;
use softwarp_ptx::ast::Operand;

use super::{ELEMENTS, by_rows, product, read_registers, register_type, shape, together};
use crate::{Context, Error, Instruction, Result};

/// An f16 fragment of A or B has this many registers whatever its shape, and repeats itself to fill them.
const F16_REGISTERS: usize = 8;

/// The hardware computes this shape as its transpose, Dᵀ = Bᵀ × Aᵀ + Cᵀ.
const WIDE: [u16; 3] = [8, 32, 16];
const TALL: [u16; 3] = [32, 8, 16];

pub(super) fn load(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let role = inst.require(&[("a", Role::A), ("b", Role::B), ("c", Role::Sums)])?;
    let fragment = fragment(inst, role)?;
    let ([d, address], stride) = inst.leading_operands()?;
    let args = [cx.address(address, fragment.space)?, read_stride(cx, &fragment, stride)?];
    let results = (fragment.element.register(), fragment.registers());
    let loaded = together(cx, inst, MatrixOp::LoadFragment(fragment), &args, results);
    let count = if role == Role::Sums { loaded.len() } else { listed(fragment.element, loaded.len()) };
    let registers: Values = loaded.iter().copied().cycle().take(count).collect();
    cx.write_vector(d, register_type(fragment.element), &registers)
}

pub(super) fn store(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let role = inst.require(&[("d", Role::Sums)])?;
    let fragment = fragment(inst, role)?;
    let ([address, d], stride) = inst.leading_operands()?;
    let mut args = vec![cx.address(address, fragment.space)?, read_stride(cx, &fragment, stride)?];
    args.extend(read_registers(cx, d, fragment.element, fragment.registers())?);
    together(cx, inst, MatrixOp::StoreFragment(fragment), &args, (Type::B32, 0));
    Ok(())
}

pub(super) fn mma(cx: &Context, inst: &mut Instruction) -> Result<()> {
    // Fragments are laid out the same whatever order they had in memory.
    inst.ignore(&["row", "col"]);
    let shape = shape(inst)?;
    let types = match std::iter::from_fn(|| inst.choice(ELEMENTS)).collect::<Vec<_>>()[..] {
        [d, c] => [d, Element::F16, Element::F16, c],
        [d, a, b, c] => [d, a, b, c],
        _ => return Err(Error::malformed("expected two or four types")),
    };
    let mut product = product(inst, shape, types);
    let [d, mut a, mut b, c] = inst.operands()?.each_ref();
    if shape == WIDE {
        (a, b) = (b, a);
        product = Product { m: product.n, n: product.m, a: product.b, b: product.a, ..product };
    }
    let mut args = Values::new();
    for (operand, element, count) in [(a, product.a, product.a_registers()), (b, product.b, product.b_registers())] {
        args.extend_from_slice(&read_registers(cx, operand, element, listed(element, count))?[..count]);
    }
    args.extend(read_registers(cx, c, product.c, product.c_registers())?);
    let sums = together(cx, inst, MatrixOp::Multiply(product), &args, (product.d.register(), product.d_registers()));
    cx.write_vector(d, register_type(product.d), &sums)
}

/// How many registers an instruction lists for a fragment of A or B that needs `count`.
fn listed(element: Element, count: usize) -> usize {
    if element == Element::F16 { F16_REGISTERS } else { count }
}

fn fragment(inst: &mut Instruction, role: Role) -> Result<Fragment> {
    let shape = shape(inst)?;
    let by_rows = by_rows(inst)?;
    let space = inst.space();
    let element = inst.require(ELEMENTS)?;
    let ([m, n, k], role, by_rows) = match (shape, role) {
        (WIDE, Role::A) => (TALL, Role::B, !by_rows),
        (WIDE, Role::B) => (TALL, Role::A, !by_rows),
        (WIDE, Role::Sums) => (TALL, Role::Sums, !by_rows),
        _ => (shape, role, by_rows),
    };
    let (lines, length, transposed) = match role {
        Role::A => (m, k, !by_rows),
        Role::B => (n, k, by_rows),
        Role::Sums => (m, n, !by_rows),
    };
    Ok(Fragment { space, role, element, lines, length, transposed })
}

fn read_stride(cx: &Context, fragment: &Fragment, operands: &[Operand]) -> Result<Value> {
    match operands {
        [] => Ok(cx.constant(Type::B32, fragment.row_length().into())),
        [stride] => cx.read(stride, Scalar::B32),
        _ => Err(Error::malformed("there are too many operands")),
    }
}
