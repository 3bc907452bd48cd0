//! Removes flushes of values that cannot be subnormal. Fast math flushes every operand and every result.

use crate::substitution::Substitution;
use crate::{BinaryOp, EntityVec, Function, InstData, Op, UnaryOp, Value, eval};

const FLUSH: Op = Op::Unary(UnaryOp::FFlush);

pub(super) fn remove_flushes(function: &mut Function) {
    if !function.instructions().any(|inst| inst.op == FLUSH) {
        return;
    }
    let subnormal = may_be_subnormal(function);
    let mut substitution = Substitution::default();
    for block in function.blocks.values_mut() {
        block.insts.retain(|&inst| {
            let InstData { op, args, results, .. } = &function.insts[inst];
            let is_idle = *op == FLUSH && !subnormal[args[0]];
            if is_idle {
                substitution.replace(results[0], args[0]);
            }
            !is_idle
        });
    }
    substitution.apply(function);
}

/// Starts from the operations that can make a subnormal, and follows those that can pass one on.
fn may_be_subnormal(function: &Function) -> EntityVec<Value, bool> {
    let mut passed_to = EntityVec::filled(Vec::new(), function.types.len());
    let mut work = function.blocks[Function::ENTRY].params.clone();
    for InstData { op, args, results, .. } in function.instructions() {
        match *op {
            FLUSH => {}
            Op::Const(bits) if function.types[results[0]].bits() >= 32 => {
                let flushed = eval::unary(UnaryOp::FFlush, function.types[results[0]], bits);
                work.extend((flushed != bits).then_some(results[0]));
            }
            Op::Unary(UnaryOp::FNeg | UnaryOp::FAbs) | Op::Binary(BinaryOp::FMin | BinaryOp::FMax) => {
                for &arg in args.iter() {
                    passed_to[arg].push(results[0]);
                }
            }
            Op::Select => {
                for &arg in &args[1..] {
                    passed_to[arg].push(results[0]);
                }
            }
            _ => work.extend(results),
        }
    }
    for edge in function.blocks.values().flat_map(|block| block.terminator.edges()) {
        let params = &function.blocks[edge.target].params;
        for (&arg, &param) in edge.args.iter().zip(params) {
            passed_to[arg].push(param);
        }
    }
    let mut subnormal = EntityVec::filled(false, function.types.len());
    while let Some(value) = work.pop() {
        subnormal[value] = true;
        work.append(&mut passed_to[value]);
    }
    subnormal
}
