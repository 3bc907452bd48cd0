//! The tensor cores: `mma`, `wmma`, `wgmma`, and the instructions that move tiles.

mod mma;
mod tiles;
mod wgmma;
mod wmma;

use softwarp_ir::intrinsic::matrix::{Arithmetic, Element, Product};
use softwarp_ir::intrinsic::{MatrixOp, WarpOp};
use softwarp_ir::{Function, Intrinsic, Op, Type, Value, Values};
use softwarp_ptx::Scalar;
use softwarp_ptx::ast::Operand;
use softwarp_ptx::isa;

use crate::{Context, Error, Instruction, Opcodes, Result};

pub(crate) const OPCODES: Opcodes = &[
    ("mma", mma::mma),
    ("wmma.load", wmma::load),
    ("wmma.store", wmma::store),
    ("wmma.mma", wmma::mma),
    ("wgmma.mma_async", wgmma::mma),
    ("wgmma.fence", wgmma::fence),
    ("wgmma.commit_group", wgmma::commit),
    ("wgmma.wait_group", wgmma::wait),
    ("ldmatrix", tiles::load),
    ("stmatrix", tiles::store),
    ("movmatrix", tiles::transpose),
];

const ELEMENTS: &[(&str, Element)] = &[
    ("b1", Element::B1),
    ("s4", Element::S4),
    ("u4", Element::U4),
    ("s8", Element::S8),
    ("u8", Element::U8),
    ("e4m3", Element::E4m3),
    ("e5m2", Element::E5m2),
    ("f16", Element::F16),
    ("bf16", Element::Bf16),
    ("tf32", Element::Tf32),
    ("f32", Element::F32),
    ("s32", Element::S32),
    ("f64", Element::F64),
];

/// Makes the lanes of a warp wait for each other before the first matrix operation of each block. They cannot part
/// again inside the block, so the operations themselves, of which a block may have thousands, never have to wait.
pub(crate) fn gather_warps(function: &mut Function) {
    for block in function.blocks.keys() {
        let insts = &function.blocks[block].insts;
        let is_matrix = |&inst| matches!(function.insts[inst].op, Op::Intrinsic(Intrinsic::Matrix(_)));
        let Some(first) = insts.iter().position(is_matrix) else { continue };
        let loc = function.insts[insts[first]].loc;
        let everyone = function.add_inst(Op::Const(Type::B32.mask()), &[], &[Type::B32], loc);
        let members = function.insts[everyone].results.clone();
        let meet = function.add_inst(Op::Intrinsic(Intrinsic::Warp(WarpOp::Sync)), &members, &[], loc);
        function.blocks[block].insts.splice(first..first, [everyone, meet]);
    }
}

/// Emits an operation that the whole warp executes together.
fn together(cx: &Context, inst: &mut Instruction, op: MatrixOp, args: &[Value], results: (Type, usize)) -> Values {
    inst.ignore(&["sync", "aligned"]);
    cx.intrinsic(Intrinsic::Matrix(op), args, &vec![results.0; results.1])
}

/// Takes `.m<M>n<N>k<K>`. Which shapes, layouts and types go together is left to the table.
fn shape(inst: &mut Instruction) -> Result<[u16; 3]> {
    inst.ensure_described()?;
    let shape = inst.take(isa::shape).ok_or_else(|| Error::malformed("the shape is missing"))?;
    Ok(shape.map(|side| side as u16))
}

/// Takes the next layout, and tells whether it is `.row`.
fn by_rows(inst: &mut Instruction) -> Result<bool> {
    inst.require(&[("row", true), ("col", false)])
}

fn is_sparse(inst: &mut Instruction) -> bool {
    inst.flag("sp") || inst.flag("sp::ordered_metadata")
}

/// Makes a dense product of the types D, A, B and C, and takes the modifiers that choose its arithmetic.
fn product(inst: &mut Instruction, [m, n, k]: [u16; 3], [d, a, b, c]: [Element; 4]) -> Product {
    inst.ignore(&["popc", "and", "rn"]);
    let arithmetic = inst.choice(&[
        ("satfinite", Arithmetic::Saturating),
        ("xor", Arithmetic::Xor),
        ("rz", Arithmetic::TowardZero),
        ("rm", Arithmetic::Down),
        ("rp", Arithmetic::Up),
    ]);
    Product { m, n, k, a, b, c, d, arithmetic: arithmetic.unwrap_or(Arithmetic::Plain), sparse: None }
}

/// Reads which lanes hold a sparse product's metadata. The more of it there is, the fewer choices there are.
fn selector(cx: &Context, product: &Product, operand: &Operand) -> Result<u8> {
    let selector = cx.immediate(operand)?;
    if selector >= 4 / product.metadata_lanes() as u64 {
        return Err(Error::malformed(format!("the sparsity selector cannot be {selector}")));
    }
    Ok(selector as u8)
}

fn register_type(element: Element) -> Scalar {
    if element.register() == Type::B64 { Scalar::B64 } else { Scalar::B32 }
}

fn read_registers(cx: &Context, operand: &Operand, element: Element, count: usize) -> Result<Values> {
    cx.read_vector(operand, register_type(element), count)
}
