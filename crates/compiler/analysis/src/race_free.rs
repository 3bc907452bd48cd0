//! Finds the accesses to shared memory that cannot race, whatever their addresses.
//!
//! A *barrier interval* is the code that can run from the start of the kernel, or from one `__syncthreads`, up to the
//! next. All threads of a block leave a barrier together, so two accesses are concurrent only if they lie in one
//! interval. For each interval we collect the arrays that it reads and writes; an access is race-free if no interval
//! that holds it has a conflicting use of its array. A tile that is only read between two barriers is the usual case.
//!
//! Limits: arrays count as wholes, all of dynamic shared memory is one array, and a kernel with calls gets no answer.

use rustc_hash::FxHashSet;
use softwarp_ir::intrinsic::{BarrierKind, MatrixOp, SystemOp, TransferOp};
use softwarp_ir::{Block, EntityVec, Function, Inst, InstData, Intrinsic, Kernel, Op};

use crate::memory_op::{MemoryOp, extents};
use crate::provenance::Provenances;
use crate::roots::RootSet;

/// Past this many barriers times instructions, every access is watched.
const MAX_WORK: usize = 1 << 24;

/// The arrays that some accesses reach.
#[derive(Clone, Copy, Default)]
struct ArrayUses {
    plain: RootSet,
    plain_written: RootSet,
    atomic: RootSet,
    atomic_written: RootSet,
}

impl ArrayUses {
    fn add(&mut self, arrays: RootSet, writes: bool, atomic: bool) {
        let (any, written) = if atomic {
            (&mut self.atomic, &mut self.atomic_written)
        } else {
            (&mut self.plain, &mut self.plain_written)
        };
        *any |= arrays;
        if writes {
            *written |= arrays;
        }
    }

    fn conflict_with(&self, arrays: RootSet, writes: bool, atomic: bool) -> bool {
        arrays.meets(match (writes, atomic) {
            (true, false) => self.plain | self.atomic,
            (true, true) => self.plain,
            (false, false) => self.plain_written | self.atomic_written,
            (false, true) => self.plain_written,
        })
    }
}

pub fn accesses(kernel: &Kernel, provenances: &Provenances) -> FxHashSet<Inst> {
    let function = kernel.entry();
    let is_barrier = |inst: Inst| is_block_barrier(&function.insts[inst], provenances);
    let mut starts = vec![(Function::ENTRY, 0)];
    for (block, data) in function.blocks.iter() {
        starts.extend(
            data.insts.iter().enumerate().filter(|&(_, &inst)| is_barrier(inst)).map(|(at, _)| (block, at + 1)),
        );
    }
    if kernel.functions.len() > 1
        || function.instructions().any(outlasts_barriers)
        || starts.len() * function.insts.len() > MAX_WORK
    {
        return FxHashSet::default();
    }
    let shared_use = |inst: Inst| {
        let data = &function.insts[inst];
        let op = MemoryOp::of(function, data)?;
        Some((provenances.reach(op.access.space, data.args[0]).shared, op.writes(), op.is_atomic()))
    };
    let all = function.blocks.values().flat_map(|block| &block.insts).copied();
    // A `cp.async` may be in flight in any interval, so its array is always watched.
    let copies = function.instructions().filter(|inst| matches!(inst.op, Op::Intrinsic(Intrinsic::Transfer(_))));
    let copied = copies
        .flat_map(extents)
        .fold(RootSet::NONE, |all, extent| all | provenances.reach(extent.space, extent.address).shared);
    let mut race_free: FxHashSet<Inst> =
        all.filter(|&inst| shared_use(inst).is_some_and(|(arrays, ..)| !arrays.meets(copied))).collect();
    for start in starts {
        let interval = interval(function, start, is_barrier);
        let mut uses = ArrayUses::default();
        for &inst in &interval {
            if let Some((arrays, writes, atomic)) = shared_use(inst) {
                uses.add(arrays, writes, atomic);
            }
            for extent in extents(&function.insts[inst]) {
                uses.add(provenances.reach(extent.space, extent.address).shared, extent.writes, false);
            }
        }
        for inst in interval {
            if shared_use(inst).is_some_and(|(arrays, writes, atomic)| uses.conflict_with(arrays, writes, atomic)) {
                race_free.remove(&inst);
            }
        }
    }
    race_free
}

fn is_block_barrier(inst: &InstData, provenances: &Provenances) -> bool {
    matches!(inst.op, Op::Intrinsic(Intrinsic::Barrier { kind, aligned: true }) if kind != BarrierKind::Arrive)
        && provenances.constant(inst.args[1]) == Some(0)
}

/// Whether an instruction shows that shared memory is used by something that a block's barrier does not stop.
fn outlasts_barriers(inst: &InstData) -> bool {
    matches!(
        inst.op,
        Op::Intrinsic(
            Intrinsic::Transfer(TransferOp::Bulk { .. } | TransferOp::Tensor { .. } | TransferOp::Mbarrier(..))
                | Intrinsic::Matrix(MatrixOp::MultiplyShared(_))
                | Intrinsic::System(SystemOp::ClusterArrive(_))
        )
    )
}

/// The instructions that can follow a place before the next barrier.
fn interval(function: &Function, start: (Block, usize), is_barrier: impl Fn(Inst) -> bool) -> Vec<Inst> {
    let mut seen: EntityVec<Block, bool> = EntityVec::filled(false, function.blocks.len());
    let mut work = vec![start];
    let mut insts = Vec::new();
    while let Some((block, first)) = work.pop() {
        let rest = &function.blocks[block].insts[first..];
        let barrier = rest.iter().position(|&inst| is_barrier(inst));
        insts.extend(&rest[..barrier.unwrap_or(rest.len())]);
        for edge in function.blocks[block].terminator.edges().iter().filter(|_| barrier.is_none()) {
            if !std::mem::replace(&mut seen[edge.target], true) {
                work.push((edge.target, 0));
            }
        }
    }
    insts
}
