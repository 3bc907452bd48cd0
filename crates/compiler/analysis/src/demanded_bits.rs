//! Which bits of a value its uses look at.
//!
//! The compiler may widen a read-only load over the end of an array, and then use half of the last word. This is
//! LLVM's backward analysis of the same name, for the few operations with which a part of a word is taken out.

use softwarp_ir::{BinaryOp, Conversion, Inst, Op, Value};

use crate::uses::{UseGraph, User};

/// Extracting a field takes a few instructions; whatever lies further on counts as using all that it gets.
const MAX_DEPTH: u32 = 5;

/// The bytes at the end of a load that nothing uses, if it uses any.
pub fn unused_tail(graph: &UseGraph, load: Inst) -> u32 {
    let mut tail = 0;
    for &element in graph.function.insts[load].results.iter().rev() {
        let bytes = graph.function.types[element].bytes();
        let used = (u64::BITS - demanded(graph, element, MAX_DEPTH).leading_zeros()).div_ceil(8);
        tail += bytes - used;
        if used != 0 {
            return tail;
        }
    }
    0
}

fn demanded(graph: &UseGraph, value: Value, depth: u32) -> u64 {
    let ty = graph.function.types[value];
    let sign = 1 << (ty.bits() - 1);
    let by_user = |user: &User| {
        let User::Operand(inst, operand) = *user else { return u64::MAX };
        let data = &graph.function.insts[inst];
        let of_result = || demanded(graph, data.results[0], depth - 1);
        let other = || graph.constant(data.args[1 - operand]);
        let count = || other().filter(|&count| operand == 0 && count < ty.bits().into());
        match data.op {
            _ if depth == 0 => u64::MAX,
            Op::Convert(Conversion::Truncate | Conversion::ZeroExtend) | Op::Binary(BinaryOp::Or | BinaryOp::Xor) => {
                of_result()
            }
            Op::Convert(Conversion::SignExtend) => of_result() | sign,
            Op::Binary(BinaryOp::And) => of_result() & other().unwrap_or(u64::MAX),
            Op::Binary(BinaryOp::Shl) => count().map_or(u64::MAX, |count| of_result() >> count),
            Op::Binary(BinaryOp::ShrU) => count().map_or(u64::MAX, |count| of_result() << count),
            Op::Binary(BinaryOp::ShrS) => count().map_or(u64::MAX, |count| of_result() << count | sign),
            // A carry only moves upwards.
            Op::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul) => {
                u64::MAX.unbounded_shr(of_result().leading_zeros())
            }
            _ => u64::MAX,
        }
    };
    let mut all = 0;
    for user in graph.users(value) {
        all |= by_user(user) & ty.mask();
        if all == ty.mask() {
            break;
        }
    }
    all
}
