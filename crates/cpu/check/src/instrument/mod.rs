//! Rewrites a kernel so that it checks itself.
//!
//! Bounds and shadows are ordinary values, which an engine computes as fast as any other. The observer hears only of
//! the accesses that the [`Plan`] cannot prove dull, through one probe each.

mod bounds;
mod emit;
mod memory;
mod shadow;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use softwarp_analysis::Survey;
use softwarp_analysis::memory_op::MemoryOp;
use softwarp_analysis::provenance::{Base, Provenances};
use softwarp_analysis::roots::{Reach, RootSet};
use softwarp_analysis::taint::{self, Taint, Taints};
use softwarp_findings::{Kind, Kinds};
use softwarp_ir::cfg::Cfg;
use softwarp_ir::intrinsic::{SystemOp, WarpOp};
use softwarp_ir::{
    Block, EntityVec, Func, Function, Inst, Intrinsic, Kernel, Loc, Op, Parameter, Terminator, Type, Value,
};

use crate::libraries;
use crate::site::{Instrumented, Site, SiteKind, Usage};
use bounds::Bounds;
use shadow::Shadow;

/// What the memory of one launch calls for. Launches with equal plans share their code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Plan {
    pub kinds: Kinds,
    /// The memory that the launch may write, so that reading it may be a race.
    pub changing: RootSet,
    /// The memory that other work may use at the same time.
    pub contended: RootSet,
    /// The memory in which some bytes have no value.
    pub blank: RootSet,
}

impl Plan {
    /// The plan that suits every launch.
    pub fn general(kinds: Kinds) -> Self {
        Self { kinds, changing: RootSet::ALL, contended: RootSet::ALL, blank: RootSet::ALL }
    }

    fn checks_addresses(&self) -> bool {
        [Kind::OutOfBounds, Kind::Misaligned, Kind::UseAfterFree, Kind::InvalidPointer]
            .into_iter()
            .any(|kind| self.kinds.contains(kind))
    }
}

/// What is the same in all functions of the kernel.
struct Setting<'a> {
    original: &'a Kernel,
    survey: &'a Survey,
    plan: Plan,
    bounds_offset: u32,
    /// Whether undefined values may be stored in local memory, and so be loaded from it.
    shadows_local: bool,
    /// The worst that any shuffle moves. Lanes at different shuffles may meet, so all must shuffle alike.
    shuffled: Taint,
}

impl Setting<'_> {
    fn may_load_undefined(&self, op: &MemoryOp, reach: Reach) -> bool {
        let is_blank = reach.has_shared() || reach.global.meets(self.plan.blank) || (reach.local && self.shadows_local);
        self.plan.kinds.contains(Kind::UninitializedRead) && op.reads() && is_blank
    }

    fn taints(&self, func: Func) -> Taints {
        let function = &self.original.functions[func];
        let provenances = &self.survey.provenances[func];
        taint::analyse(function, &Cfg::new(function), self.plan.kinds.contains(Kind::WarpMask), |inst| {
            let data = &function.insts[inst];
            MemoryOp::of(function, data)
                .is_some_and(|op| self.may_load_undefined(&op, provenances.reach(op.access.space, data.args[0])))
        })
    }

    /// Finds the undefined values of every function, and settles the fields that depend on them.
    fn spread_taints(&mut self) -> EntityVec<Func, Taints> {
        let all: Vec<Taints> = self.original.functions.keys().map(|func| self.taints(func)).collect();
        let mut stores_local = false;
        for ((func, function), taints) in self.original.functions.iter().zip(&all) {
            for inst in function.instructions() {
                match inst.op {
                    Op::Store(access) if self.survey.provenances[func].reach(access.space, inst.args[0]).local => {
                        stores_local |= inst.args[1..].iter().any(|&value| taints[value] != Taint::Clean);
                    }
                    Op::Intrinsic(Intrinsic::Warp(WarpOp::Shuffle(_))) => {
                        self.shuffled = self.shuffled.max(taints[inst.results[0]]);
                    }
                    _ => {}
                }
            }
        }
        if stores_local && !self.shadows_local && self.plan.kinds.contains(Kind::UninitializedRead) {
            self.shadows_local = true;
            return self.spread_taints();
        }
        all.into()
    }
}

pub fn instrument(original: &Kernel, survey: &Survey, plan: Plan) -> Instrumented {
    let bounds_offset = original.parameter_size().next_multiple_of(8);
    let mut setting = Setting { original, survey, plan, bounds_offset, shadows_local: false, shuffled: Taint::Clean };
    let taints = setting.spread_taints();

    let mut kernel = original.clone();
    kernel.parameters.push(Parameter { offset: bounds_offset, size: 16 * survey.roots.pointers.len() as u32 });
    let mut sites = Vec::new();
    for func in original.functions.keys() {
        Rewriter::new(&setting, func, &mut kernel.functions[func], &taints[func], &mut sites).run();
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

/// Rewrites one function, a block at a time and each after its dominators.
struct Rewriter<'a> {
    setting: &'a Setting<'a>,
    func: Func,
    original: &'a Function,
    provenances: &'a Provenances,
    taints: &'a Taints,
    function: &'a mut Function,
    sites: &'a mut Vec<Site>,
    /// The block that is being filled, and the place in the source that its next instruction stands for.
    block: Block,
    loc: Loc,
    /// Instructions without operands, which go before all others.
    prologue: Vec<Inst>,
    leaves: FxHashMap<(Op, Type), Value>,
    /// The loaded and chosen pointers whose bounds some access needs.
    wanted_bounds: FxHashSet<Value>,
    bounds: FxHashMap<Base, Bounds>,
    shadows: EntityVec<Value, Option<Shadow>>,
    /// The tags whose use has been tested since the start of the original block.
    tested: FxHashSet<Value>,
    used: FxHashSet<Value>,
}

impl<'a> Rewriter<'a> {
    fn new(
        setting: &'a Setting<'a>,
        func: Func,
        function: &'a mut Function,
        taints: &'a Taints,
        sites: &'a mut Vec<Site>,
    ) -> Self {
        let original = &setting.original.functions[func];
        let operands = original.instructions().flat_map(|inst| inst.args.iter().copied());
        Self {
            setting,
            func,
            original,
            provenances: &setting.survey.provenances[func],
            taints,
            function,
            sites,
            block: Function::ENTRY,
            loc: original.blocks[Function::ENTRY].loc,
            prologue: Vec::new(),
            leaves: FxHashMap::default(),
            wanted_bounds: FxHashSet::default(),
            bounds: FxHashMap::default(),
            shadows: EntityVec::filled(None, original.types.len()),
            tested: FxHashSet::default(),
            used: operands.chain(original.blocks.values().flat_map(|block| block.terminator.uses())).collect(),
        }
    }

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
        (self.block, self.loc) = (block, data.loc);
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
                    && libraries::shuffle_synchronises(self.setting.original, data)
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
