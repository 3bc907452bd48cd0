//! All that is known of one kernel before it runs.

use rustc_hash::FxHashSet;
use softwarp_ir::cfg::Cfg;
use softwarp_ir::intrinsic::{SystemOp, TransferOp, transfer::Route};
use softwarp_ir::{EntityVec, Func, Inst, Intrinsic, Kernel, Op, Ordering, Scope, Space, Special, Type};

use crate::memory_op::{MemoryOp, extents};
use crate::provenance::{self, Provenances};
use crate::race_free;
use crate::roots::{RootSet, Roots};

/// The facts about a kernel that hold for every launch in which the same parameters are pointers.
pub struct KernelAnalysis {
    pub roots: Roots,
    pub provenances: EntityVec<Func, Provenances>,
    /// The global memory that the kernel may read, and may write.
    pub read: RootSet,
    pub written: RootSet,
    /// What it may load through the read-only path.
    pub read_only: RootSet,
    /// Accesses of the entry function that cannot race in shared memory.
    pub race_free: FxHashSet<Inst>,
    pub scopes: Scopes,
    /// Whether it calls `free`, so that bounds may end while it runs.
    pub frees: bool,
    /// Whether it knows its cluster, so that a pointer to a shared array may lie in another block.
    pub may_map: bool,
}

/// How a kernel uses the memory model.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scopes {
    /// Whether it has a fence, or an access that releases or acquires.
    pub synchronises: bool,
    /// Whether it uses these narrow scopes.
    pub block: bool,
    pub cluster: bool,
    pub cluster_barrier: bool,
    /// Whether it lets the next kernel start before it has ended.
    pub launches_dependents: bool,
    /// Whether a bulk copy may write shared memory.
    pub bulk_loads: bool,
}

impl KernelAnalysis {
    /// `pointers` are the offsets of the parameters that point into an allocation.
    pub fn new(kernel: &Kernel, pointers: &[u32]) -> Self {
        let roots = Roots::new(kernel, pointers);
        let analyse = |function| provenance::analyse(function, &Cfg::new(function), &roots);
        let provenances: EntityVec<Func, _> = kernel.functions.values().map(analyse).collect::<Vec<_>>().into();
        let insts = || kernel.functions.values().flat_map(|function| function.instructions());
        let may_map = insts().any(|inst| matches!(inst.op, Op::Special(Special::ClusterSize(_))));
        // A block's barriers do not order the accesses of other blocks.
        let race_free =
            if may_map { FxHashSet::default() } else { race_free::accesses(kernel, &provenances[Kernel::ENTRY]) };
        let [read, written, read_only] = global_uses(kernel, &provenances);
        let frees = insts().any(|inst| inst.op == Op::Intrinsic(Intrinsic::System(SystemOp::Free)));
        Self { roots, provenances, read, written, read_only, race_free, scopes: Scopes::of(kernel), frees, may_map }
    }
}

/// The offsets of the 64-bit words that a kernel reads from its parameters.
pub fn parameter_words(kernel: &Kernel) -> Vec<u32> {
    let mut offsets: Vec<u32> = (kernel.functions.values())
        .flat_map(|function| {
            function.instructions().filter_map(|inst| match inst.op {
                Op::Param(offset) if function.types[inst.results[0]] == Type::B64 => Some(offset),
                _ => None,
            })
        })
        .collect();
    offsets.sort_unstable();
    offsets.dedup();
    offsets
}

fn global_uses(kernel: &Kernel, provenances: &EntityVec<Func, Provenances>) -> [RootSet; 3] {
    let mut read = RootSet::NONE;
    let mut written = RootSet::NONE;
    let mut read_only = RootSet::NONE;
    for (func, function) in kernel.functions.iter() {
        let global = |space: Space, address| provenances[func].reach(space, address).global;
        for inst in function.instructions() {
            if let Some(op) = MemoryOp::of(function, inst) {
                let reached = global(op.access.space, inst.args[0]);
                read |= if op.reads() { reached } else { RootSet::NONE };
                read_only |= if op.access.read_only { reached } else { RootSet::NONE };
                written |= if op.writes() { reached } else { RootSet::NONE };
            } else if let Op::Intrinsic(
                Intrinsic::Transfer(TransferOp::Tensor { route: Route::SharedToGlobal, .. })
                | Intrinsic::System(SystemOp::Runtime(_)),
            ) = inst.op
            {
                written |= RootSet::UNKNOWN;
            }
            for extent in extents(inst) {
                *if extent.writes { &mut written } else { &mut read } |= global(extent.space, extent.address);
            }
        }
    }
    [read, written, read_only]
}

impl Scopes {
    fn of(kernel: &Kernel) -> Self {
        let mut scopes = Self::default();
        for inst in kernel.functions.values().flat_map(|function| function.instructions()) {
            scopes.cluster_barrier |= inst.op == Op::Intrinsic(Intrinsic::System(SystemOp::ClusterWait));
            scopes.launches_dependents |= inst.op == Op::Intrinsic(Intrinsic::System(SystemOp::LaunchDependents));
            if let Op::Intrinsic(Intrinsic::Transfer(
                TransferOp::Bulk { route, .. } | TransferOp::Tensor { route, .. },
            )) = inst.op
            {
                scopes.bulk_loads |= route != Route::SharedToGlobal;
            }
            let (ordering, scope) = match inst.op {
                Op::Fence(ordering, scope) => (ordering, scope),
                Op::Load(access)
                | Op::Store(access)
                | Op::Atomic(access, _)
                | Op::Intrinsic(Intrinsic::System(SystemOp::Atomic128(access, _))) => (access.ordering, access.scope),
                _ => continue,
            };
            if !matches!(ordering, Ordering::Weak | Ordering::Volatile) {
                scopes.synchronises |= ordering != Ordering::Relaxed;
                scopes.block |= scope == Scope::Block;
                scopes.cluster |= scope == Scope::Cluster;
            }
        }
        scopes
    }
}
