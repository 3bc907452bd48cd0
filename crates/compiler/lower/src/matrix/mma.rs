//! `mma`: products whose register layouts are documented.

use softwarp_ir::intrinsic::MatrixOp;
use softwarp_ir::intrinsic::matrix::{Element, Product};
use softwarp_ptx::Scalar;

use super::{ELEMENTS, by_rows, is_sparse, product, read_registers, register_type, selector, shape, together};
use crate::{Context, Error, Instruction, Result};

pub(super) fn mma(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let sparse = is_sparse(inst);
    let shape = shape(inst)?;
    let a_by_rows = by_rows(inst)?;
    let b_by_rows = by_rows(inst)?;
    let types = [inst.require(ELEMENTS)?, inst.require(ELEMENTS)?, inst.require(ELEMENTS)?, inst.require(ELEMENTS)?];
    let mut product = product(inst, shape, types);
    if shape == [8, 8, 4] && product.a == Element::F16 && !sparse {
        return in_quads(cx, inst, &product, !a_by_rows, b_by_rows);
    }

    let ([d, a, b, c], rest) = inst.leading_operands()?;
    let metadata = match rest {
        [] if !sparse => None,
        [metadata, lanes] if sparse => {
            product.sparse = Some(selector(cx, &product, lanes)?);
            Some(cx.read(metadata, Scalar::B32)?)
        }
        _ => return Err(Error::malformed("the number of operands is wrong")),
    };
    let mut args = read_registers(cx, a, product.a, product.a_registers())?;
    args.extend(read_registers(cx, b, product.b, product.b_registers())?);
    args.extend(read_registers(cx, c, product.c, product.c_registers())?);
    args.extend(metadata);
    let sums = together(cx, inst, MatrixOp::Multiply(product), &args, (product.d.register(), product.d_registers()));
    cx.write_vector(d, register_type(product.d), &sums)
}

fn in_quads(
    cx: &Context,
    inst: &mut Instruction,
    product: &Product,
    a_by_columns: bool,
    b_by_rows: bool,
) -> Result<()> {
    let [d, a, b, c] = inst.operands()?;
    let mut args = read_registers(cx, a, product.a, 2)?;
    args.extend(read_registers(cx, b, product.b, 2)?);
    args.extend(read_registers(cx, c, product.c, 4 * product.c_registers())?);
    let op = MatrixOp::MultiplyInQuads { a_by_columns, b_by_rows, c: product.c, d: product.d };
    let sums = together(cx, inst, op, &args, (product.d.register(), 4 * product.d_registers()));
    cx.write_vector(d, Scalar::B32, &sums)
}
