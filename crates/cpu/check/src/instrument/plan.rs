//! Which checks one version of a kernel gets.

use softwarp_analysis::KernelAnalysis;
use softwarp_analysis::memory_op::MemoryOp;
use softwarp_analysis::roots::{Reach, RootSet};
use softwarp_analysis::taint::{self, Taint, Taints};
use softwarp_findings::{Kind, Kinds};
use softwarp_ir::cfg::Cfg;
use softwarp_ir::intrinsic::WarpOp;
use softwarp_ir::{EntityVec, Func, Intrinsic, Kernel, Op};

/// What the memory of one launch calls for. Launches with equal plans share their code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CheckPlan {
    pub kinds: Kinds,
    /// The memory that the launch may write, so that reading it may be a race.
    pub written: RootSet,
    /// The memory that other work may use at the same time.
    pub contended: RootSet,
    /// The memory in which some bytes have no value.
    pub unwritten: RootSet,
}

impl CheckPlan {
    /// The plan that suits every launch.
    pub fn general(kinds: Kinds) -> Self {
        Self { kinds, written: RootSet::ALL, contended: RootSet::ALL, unwritten: RootSet::ALL }
    }

    pub(super) fn checks_addresses(&self) -> bool {
        [Kind::OutOfBounds, Kind::Misaligned, Kind::UseAfterFree, Kind::InvalidPointer]
            .into_iter()
            .any(|kind| self.kinds.contains(kind))
    }
}

/// What is the same in all functions of the kernel.
pub(super) struct KernelContext<'a> {
    pub(super) original: &'a Kernel,
    pub(super) analysis: &'a KernelAnalysis,
    pub(super) plan: CheckPlan,
    pub(super) bounds_offset: u32,
    /// Whether undefined values may be stored in local memory, and so be loaded from it.
    pub(super) shadows_local: bool,
    /// The worst that any shuffle moves. Lanes at different shuffles may meet, so all must shuffle alike.
    pub(super) shuffled: Taint,
}

impl KernelContext<'_> {
    pub(super) fn may_load_undefined(&self, op: &MemoryOp, reach: Reach) -> bool {
        let is_unwritten =
            reach.has_shared() || reach.global.meets(self.plan.unwritten) || (reach.local && self.shadows_local);
        self.plan.kinds.contains(Kind::UninitializedRead) && op.reads() && is_unwritten
    }

    fn taints(&self, func: Func) -> Taints {
        let function = &self.original.functions[func];
        let provenances = &self.analysis.provenances[func];
        taint::analyse(function, &Cfg::new(function), self.plan.kinds.contains(Kind::WarpMask), |inst| {
            let data = &function.insts[inst];
            MemoryOp::of(function, data)
                .is_some_and(|op| self.may_load_undefined(&op, provenances.reach(op.access.space, data.args[0])))
        })
    }

    /// Finds the undefined values of every function, and settles the fields that depend on them.
    pub(super) fn spread_taints(&mut self) -> EntityVec<Func, Taints> {
        let all: Vec<Taints> = self.original.functions.keys().map(|func| self.taints(func)).collect();
        let mut stores_local = false;
        for ((func, function), taints) in self.original.functions.iter().zip(&all) {
            for inst in function.instructions() {
                match inst.op {
                    Op::Store(access) if self.analysis.provenances[func].reach(access.space, inst.args[0]).local => {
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
