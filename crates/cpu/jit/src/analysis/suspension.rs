//! Finds the places at which lanes may have to stop, and later go on.
//!
//! # Terms
//!
//! A *suspension point* is the end of a basic block at which a gang's code may return to its caller, as a coroutine
//! does. The values that are live across it lie in the gang's *frame*. A loop *polls* if it reads memory that other
//! threads may change, or a clock, and branches on what it read.
//!
//! # Steps
//!
//! 1. Every instruction that may wait for another warp is a suspension point. `prepare` has ended a block at each.
//! 2. So is the jump that closes a polling loop: the thread that it waits for may need this core.
//! 3. A warp operation is one only if lanes of its warp can stand elsewhere. They can in a block with a frontier, and
//!    in all that follows a suspension point with one, since lanes that stop apart are resumed apart.
//!
//! `plan` then gives each value its storage class, `emit::control` writes the stops and the ways back in, and
//! `run::strands` schedules what has stopped.
//!
//! # Source
//!
//! Running a block's threads in loops between its barriers is the method of MCUDA and of PoCL. Here each stop returns
//! its number, so barriers need not be reached by all threads or lie in structured code.
//!
//! # Limits
//!
//! A loop that waits through plain loads is not seen to poll. It spins until the launch is cancelled if the thread that
//! it waits for is in its own block. A loop is taken to be all blocks between its ends in the running order, so some
//! that never wait count as polling, which costs only time.

use softwarp_ir::intrinsic::BarrierKind;
use softwarp_ir::{Block, EntityVec, Inst, InstData, Intrinsic, Op, Terminator, dataflow};

use super::Divergence;
use crate::prepare::PreparedKernel;

/// Why lanes may stop at the end of a block. They go on at the target of its jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspension {
    /// They always stop, until the whole block has arrived.
    Barrier(Inst),
    /// They stop if `semantics` says that this instruction must wait.
    Wait(Inst),
    /// They stop now and then, since the loop that ends here may be waiting for other threads.
    Poll,
}

/// Whether this is `__syncthreads()`.
fn is_plain_barrier(body: &PreparedKernel, data: &InstData) -> bool {
    matches!(data.op, Op::Intrinsic(Intrinsic::Barrier { kind: BarrierKind::Sync, .. }))
        && data.args.iter().all(|&arg| body.definitions.constant(&body.function, arg) == Some(0))
}

pub fn suspensions(body: &PreparedKernel, divergence: &Divergence) -> EntityVec<Block, Option<Suspension>> {
    let order = &body.cfg.order;
    let mut suspensions = EntityVec::filled(None, body.function.blocks.len());
    let mut within_warp = Vec::new();
    // Barriers with a thread count might share a number with the plain ones; then `semantics` must see them all.
    let all_plain = body.all_insts().all(|(_, data)| match data.op {
        Op::Intrinsic(Intrinsic::Barrier { .. }) => body.definitions.constant(&body.function, data.args[1]) == Some(0),
        _ => true,
    });
    let polls = polling_blocks(body);
    for (position, &block) in order.iter().enumerate() {
        if let Some((inst, data @ InstData { op: Op::Intrinsic(intrinsic), .. })) = body.insts(block).next_back()
            && intrinsic.may_block()
        {
            if intrinsic.waits_within_warp() {
                within_warp.push((block, inst));
            } else {
                let plain = all_plain && is_plain_barrier(body, data);
                suspensions[block] = Some(if plain { Suspension::Barrier(inst) } else { Suspension::Wait(inst) });
            }
        } else if let Terminator::Jump(edge) = &body.function.blocks[block].terminator {
            let cycle = polls.get(body.cfg.position[edge.target]..=position).unwrap_or_default();
            suspensions[block] =
                (cycle.iter().any(|p| p.reads) && cycle.iter().any(|p| p.steers)).then_some(Suspension::Poll);
        }
    }

    // A warp operation waits only for lanes that stand elsewhere: in the frontier, or stopped at an earlier suspension
    // point.
    let stops = order.iter().copied().filter(|&block| suspensions[block].is_some());
    let stops = stops.chain(within_warp.iter().map(|&(block, _)| block));
    let mut work: Vec<Block> = stops.filter(|&block| !divergence.frontier[block].is_empty()).collect();
    let mut scattered = EntityVec::filled(false, body.function.blocks.len());
    while let Some(block) = work.pop() {
        if !std::mem::replace(&mut scattered[block], true) {
            work.extend(body.function.blocks[block].terminator.edges().iter().map(|edge| edge.target));
            work.extend(&divergence.frontier[block]);
        }
    }
    for (block, inst) in within_warp.into_iter().filter(|&(block, _)| scattered[block]) {
        suspensions[block] = Some(Suspension::Wait(inst));
    }
    suspensions
}

struct Polling {
    /// The block reads something that other threads may change.
    reads: bool,
    /// It branches on what was read that way, or leaves it in memory for another block to branch on.
    steers: bool,
}

/// For each place in the running order.
fn polling_blocks(body: &PreparedKernel) -> Vec<Polling> {
    let function = &body.function;
    let polled = dataflow::solve_ordered(function, &body.cfg, false, |polled, inst, _| {
        let data = &function.insts[inst];
        data.op.polls() || data.args.iter().any(|&arg| polled[arg])
    });
    let steers = |&block: &Block| {
        let stores = body.insts(block).filter(|(_, data)| matches!(data.op, Op::Store(_)));
        stores.flat_map(|(_, data)| &data.args).any(|&arg| polled[arg])
            || matches!(function.blocks[block].terminator, Terminator::Branch(condition, _) if polled[condition])
    };
    let reads = |&block: &Block| body.insts(block).any(|(_, data)| data.op.polls());
    body.cfg.order.iter().map(|block| Polling { reads: reads(block), steers: steers(block) }).collect()
}
