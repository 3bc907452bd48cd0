//! The places at which lanes may have to stop, and later go on.

use softwarp_ir::intrinsic::BarrierKind;
use softwarp_ir::{Block, EntityVec, Inst, InstData, Intrinsic, Op, Terminator, dataflow};

use super::Divergence;
use crate::prepare::Body;

/// Why lanes may stop at the end of a block. They go on at the target of its jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// They always stop, until the whole block has arrived.
    Barrier(Inst),
    /// They stop if the machine says that this instruction must wait.
    Wait(Inst),
    /// They stop now and then, since the loop that ends here may be waiting for other threads.
    Poll,
}

/// Whether this is `__syncthreads()`.
fn is_plain_barrier(body: &Body, data: &InstData) -> bool {
    matches!(data.op, Op::Intrinsic(Intrinsic::Barrier { kind: BarrierKind::Sync, .. }))
        && data.args.iter().all(|&arg| body.definitions.constant(&body.function, arg) == Some(0))
}

pub fn cuts(body: &Body, divergence: &Divergence) -> EntityVec<Block, Option<Cut>> {
    let order = &body.cfg.order;
    let mut cuts = EntityVec::filled(None, body.function.blocks.len());
    let mut within_warp = Vec::new();
    // Barriers with a thread count might share a number with the plain ones; then the machine must see them all.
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
                cuts[block] = Some(if plain { Cut::Barrier(inst) } else { Cut::Wait(inst) });
            }
        } else if let Terminator::Jump(edge) = &body.function.blocks[block].terminator {
            let cycle = polls.get(body.cfg.position[edge.target]..=position).unwrap_or_default();
            cuts[block] = (cycle.iter().any(|p| p.reads) && cycle.iter().any(|p| p.steers)).then_some(Cut::Poll);
        }
    }

    // A warp operation waits only for lanes that stand elsewhere: in the frontier, or stopped at an earlier cut.
    let stops = order.iter().copied().filter(|&block| cuts[block].is_some());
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
        cuts[block] = Some(Cut::Wait(inst));
    }
    cuts
}

struct Polling {
    /// The block reads something that other threads may change.
    reads: bool,
    /// It branches on what was read that way, or leaves it in memory for another block to branch on.
    steers: bool,
}

/// For each place in the running order.
fn polling_blocks(body: &Body) -> Vec<Polling> {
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
