//! Joins straight chains of blocks, skips empty ones, and drops the unreachable.

use crate::cfg::Cfg;
use crate::substitution::Substitution;
use crate::{Block, BlockData, Entity, EntityVec, Function, Terminator};

pub(super) fn simplify_control_flow(function: &mut Function) {
    let cfg = Cfg::new(function);
    let mut removed = EntityVec::filled(false, function.blocks.len());
    let mut substitution = Substitution::default();
    // A block swallows each successor that nothing else leads to.
    for &block in &cfg.order {
        while !removed[block]
            && let Terminator::Jump(edge) = &function.blocks[block].terminator
            && cfg.predecessors[edge.target].len() == 1
        {
            let edge = edge.clone();
            let next = take(&mut function.blocks[edge.target]);
            removed[edge.target] = true;
            for (&param, arg) in next.params.iter().zip(edge.args) {
                substitution.replace(param, arg);
            }
            let data = &mut function.blocks[block];
            data.insts.extend(next.insts);
            data.terminator = next.terminator;
            data.loc = next.loc;
        }
    }
    // An edge to a block that only jumps on goes straight there.
    for &block in &cfg.order {
        for index in 0..function.blocks[block].terminator.edges().len() {
            let target = function.blocks[block].terminator.edges()[index].target;
            let BlockData { params, insts, terminator: Terminator::Jump(onward), .. } = &function.blocks[target] else {
                continue;
            };
            // Lanes meet again at a block that has several ways in, or that closes a loop, even if it is empty.
            let is_meeting = cfg.predecessors[target].len() > 1 || cfg.position[onward.target] <= cfg.position[target];
            if params.is_empty() && insts.is_empty() && !is_meeting {
                function.blocks[block].terminator.edges_mut()[index] = onward.clone();
                removed[target] = true;
            }
        }
    }
    keep_only(function, cfg.order.into_iter().filter(|&block| !removed[block]));
    substitution.apply(function);
}

fn take(block: &mut BlockData) -> BlockData {
    let empty = BlockData { params: Vec::new(), insts: Vec::new(), terminator: Terminator::Exit, loc: block.loc };
    std::mem::replace(block, empty)
}

fn keep_only(function: &mut Function, kept: impl Iterator<Item = Block>) {
    let mut old = std::mem::take(&mut function.blocks);
    let mut numbers = EntityVec::filled(Block::new(0), old.len());
    for block in kept {
        numbers[block] = function.blocks.push(take(&mut old[block]));
    }
    for edge in function.blocks.values_mut().flat_map(|block| block.terminator.edges_mut()) {
        edge.target = numbers[edge.target];
    }
}
