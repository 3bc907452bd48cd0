//! What the order of a thread's own instructions says about the fences that Hopper's asynchronous work needs.
//!
//! Both answers lean towards "needs none": working libraries leave fences out wherever the hardware lets them.

use rustc_hash::FxHashSet;
use softwarp_ir::intrinsic::transfer::{AsyncOrder, MbarrierOp};
use softwarp_ir::intrinsic::{MatrixOp, TransferOp};
use softwarp_ir::{Inst, Intrinsic, Op, Value};

use crate::uses::UseGraph;

/// How many instructions past a load are looked at.
const MAX_DISTANCE: usize = 2048;

/// Whether a load may still be under way when its thread next arrives at an mbarrier, so that only a proxy fence keeps
/// a bulk copy from overtaking it. A barrier waits for the load, and so does an instruction that has an effect and
/// needs the value; arithmetic does not, since the assembler may put that after the arrival.
pub fn may_outlast_arrival(graph: &UseGraph, load: Inst) -> bool {
    let function = graph.function;
    let (first_block, number) = graph.position(load);
    let mut dependents: FxHashSet<Value> = function.insts[load].results.iter().copied().collect();
    let mut reached = FxHashSet::from_iter([graph.block_of(load)]);
    let mut distance = 0;
    for &block in &graph.cfg.order[first_block..] {
        if !reached.contains(&block) {
            continue;
        }
        let data = &function.blocks[block];
        let skipped = if block == graph.block_of(load) { number + 1 } else { 0 };
        for inst in data.insts[skipped..].iter().map(|&inst| &function.insts[inst]) {
            let is_dependent = inst.args.iter().any(|arg| dependents.contains(arg));
            match inst.op {
                Op::Intrinsic(Intrinsic::Barrier { .. }) | Op::Fence(..) => return false,
                _ if is_dependent && !inst.op.is_pure() => return false,
                _ if is_dependent => dependents.extend(&inst.results),
                Op::Intrinsic(Intrinsic::Transfer(TransferOp::Mbarrier(MbarrierOp::Arrive { .. }, ..))) => return true,
                _ => {}
            }
        }
        distance += data.insts.len();
        if distance > MAX_DISTANCE {
            break;
        }
        for edge in data.terminator.edges() {
            reached.insert(edge.target);
            for (&param, arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                if dependents.contains(arg) {
                    dependents.insert(param);
                }
            }
        }
    }
    false
}

/// The `wgmma`s of a function that take a register which ordinary code has written since an earlier one was waited for.
pub fn products_with_new_registers(graph: &UseGraph) -> FxHashSet<Inst> {
    let function = graph.function;
    let mut found = FxHashSet::default();
    let mut last_wait = None;
    for &inst in graph.cfg.order.iter().flat_map(|&block| &function.blocks[block].insts) {
        let data = &function.insts[inst];
        match data.op {
            Op::Intrinsic(Intrinsic::Transfer(TransferOp::Order(AsyncOrder::ProductWait { .. }))) => {
                last_wait = Some(graph.position(inst));
            }
            Op::Intrinsic(Intrinsic::Matrix(MatrixOp::MultiplyShared(shared))) => {
                let a_operands = if shared.a_in_registers { shared.product.a_registers() } else { 1 };
                let a = &data.args[..if shared.a_in_registers { a_operands } else { 0 }];
                let sums = &data.args[a_operands + 2..][..shared.product.c_registers()];
                let own_loop = graph.cfg.loop_of[graph.block_of(inst)];
                let is_new = |writer: Inst| {
                    let is_ordinary = !matches!(
                        function.insts[writer].op,
                        Op::Const(_) | Op::Intrinsic(Intrinsic::Matrix(MatrixOp::MultiplyShared(_)))
                    );
                    let is_recent = match own_loop {
                        Some(index) => graph.cfg.in_loop(graph.block_of(writer), index),
                        None => last_wait.is_some_and(|wait| wait < graph.position(writer)),
                    };
                    is_ordinary && is_recent
                };
                let writers = |&value: &Value| {
                    let candidates = std::iter::once(value).chain(graph.sources(value).iter().copied());
                    candidates.filter_map(|value| graph.definition(value))
                };
                if a.iter().chain(sums).flat_map(writers).any(is_new) {
                    found.insert(inst);
                }
            }
            _ => {}
        }
    }
    found
}
