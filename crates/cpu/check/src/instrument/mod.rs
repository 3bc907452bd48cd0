//! Rewrites a kernel so that it checks itself.
//!
//! Bounds and shadows are ordinary values, which an engine computes as fast as any other. The observer hears only of
//! the accesses that the [`CheckPlan`] cannot prove harmless, through one probe each.

mod bounds;
mod emit;
mod memory;
mod plan;
mod rewriter;
mod shadow;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use softwarp_analysis::KernelAnalysis;
use softwarp_analysis::memory_op::MemoryOp;
use softwarp_analysis::taint::Taint;
use softwarp_ir::cfg::Cfg;
use softwarp_ir::intrinsic::{SystemOp, WarpOp};
use softwarp_ir::{Block, Emit, Function, Inst, Intrinsic, Kernel, Op, Parameter, Terminator, Type};

use crate::libraries;
use crate::site::{Instrumented, Site, SiteKind, Usage};
pub use plan::CheckPlan;
use plan::KernelContext;
use rewriter::Rewriter;

pub fn instrument(original: &Kernel, analysis: &KernelAnalysis, plan: CheckPlan) -> Instrumented {
    let bounds_offset = original.parameter_size().next_multiple_of(8);
    let mut context =
        KernelContext { original, analysis, plan, bounds_offset, shadows_local: false, shuffled: Taint::Clean };
    let taints = context.spread_taints();

    let mut kernel = original.clone();
    kernel.parameters.push(Parameter { offset: bounds_offset, size: 16 * analysis.roots.pointers.len() as u32 });
    let mut sites = Vec::new();
    for func in original.functions.keys() {
        Rewriter::new(&context, func, &mut kernel.functions[func], &taints[func], &mut sites).run();
    }
    softwarp_ir::passes::clean_up(&mut kernel);

    let mut intrinsics = FxHashMap::default();
    for (func, function) in kernel.functions.iter() {
        for &inst in function.blocks.values().flat_map(|block| &block.insts) {
            if matches!(&function.insts[inst].op, Op::Intrinsic(intrinsic) if !intrinsic.is_pure()) {
                intrinsics.insert((func, inst), sites.len() as u32);
                sites.push(Site { loc: function.insts[inst].loc, kind: SiteKind::Intrinsic });
            }
        }
    }
    Instrumented { kernel: Arc::new(kernel), sites, intrinsics, bounds_offset }
}

impl Rewriter<'_> {
    /// Rewrites the function a block at a time, each after its dominators.
    fn run(mut self) {
        let order = Cfg::new(self.original).order;
        for block in self.function.blocks.values_mut() {
            block.insts.clear();
            block.terminator = Terminator::Exit;
        }
        self.find_wanted_bounds();
        for &block in &order[1..] {
            self.add_bounds_params(block);
            self.add_shadow_params(block);
        }
        for block in order {
            self.rewrite_block(block);
        }
        self.function.blocks[Function::ENTRY].insts.splice(..0, self.prologue);
    }

    fn rewrite_block(&mut self, block: Block) {
        let data = &self.original.blocks[block];
        self.block = block;
        self.loc = data.loc;
        self.tested.clear();
        if block == Function::ENTRY {
            for &param in data.params.iter() {
                self.look_up_if_wanted(param);
            }
        }
        for &inst in &data.insts {
            self.rewrite_inst(inst);
        }
        self.loc = data.loc;
        let mut terminator = data.terminator.clone();
        if let Terminator::Branch(condition, _) = terminator {
            self.test_use(condition, Usage::Branch);
        }
        for edge in terminator.edges_mut() {
            let extra = [self.bounds_args(edge), self.shadow_args(edge)];
            edge.args.extend(extra.into_iter().flatten());
        }
        self.function.blocks[self.block].terminator = terminator;
    }

    fn rewrite_inst(&mut self, inst: Inst) {
        let data = &self.original.insts[inst];
        self.loc = data.loc;
        self.check_extents(data);
        match (MemoryOp::of(self.original, data), &data.op) {
            (Some(op), _) => self.rewrite_access(inst, op),
            (None, Op::Intrinsic(Intrinsic::System(SystemOp::Malloc))) => {
                self.keep(inst);
                self.probe(SiteKind::Malloc, &[data.args[0], data.results[0]], &[]);
            }
            (None, Op::Intrinsic(Intrinsic::System(SystemOp::Free))) => {
                self.function.insts[inst].args[0] = self.probe(SiteKind::Free, &data.args, &[Type::B64])[0];
                self.keep(inst);
            }
            _ => {
                self.check_mask(data);
                self.keep(inst);
                self.propagate_shadow(data);
                if matches!(data.op, Op::Intrinsic(Intrinsic::Warp(WarpOp::Shuffle(_))))
                    && libraries::shuffle_synchronises(self.context.original, data)
                {
                    self.emit(Op::Intrinsic(Intrinsic::Warp(WarpOp::Sync)), &data.args[..1], &[]);
                }
                self.choose_bounds_if_wanted(data);
            }
        }
        for &result in data.results.iter() {
            self.look_up_if_wanted(result);
        }
    }
}
