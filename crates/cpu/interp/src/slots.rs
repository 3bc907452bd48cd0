//! Gives values registers by a linear scan, so that a warp's registers grow with what is live, not with the kernel.
//!
//! Lanes write only their own part of a register, so it is enough to think of one thread.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use softwarp_ir::cfg::Cfg;
use softwarp_ir::{Block, EntityVec, Function, Op, Value};

use crate::code::Register;

/// Each value's register, and how many there are. Constants get none.
pub fn assign(function: &Function, cfg: &Cfg) -> (EntityVec<Value, Register>, usize) {
    let mut registers = EntityVec::filled(0, function.types.len());
    let mut occupied: BinaryHeap<Reverse<(usize, Register)>> = BinaryHeap::new();
    let mut free = Vec::new();
    let mut count = 0;
    for (value, start, end) in lifetimes(function, cfg) {
        // Strictly before the start, so that a result never takes the register of one of its own operands.
        while let Some(&Reverse((_, register))) = occupied.peek().filter(|Reverse((until, _))| *until < start) {
            occupied.pop();
            free.push(register);
        }
        registers[value] = free.pop().unwrap_or_else(|| {
            count += 1;
            count - 1
        });
        occupied.push(Reverse((end, registers[value])));
    }
    (registers, count as usize)
}

/// The first and last position at which each value may be live, in the order of their definitions.
fn lifetimes(function: &Function, cfg: &Cfg) -> impl Iterator<Item = (Value, usize, usize)> {
    let mut definitions = Vec::new();
    let mut last_use = EntityVec::<Value, usize>::filled(0, function.types.len());
    let mut starts = EntityVec::<Block, usize>::filled(usize::MAX, function.blocks.len());
    let mut back_edges = Vec::new();
    let mut position = 0;
    for &block in &cfg.order {
        let data = &function.blocks[block];
        starts[block] = position;
        definitions.extend(data.params.iter().map(|&param| (param, position)));
        for inst in data.insts.iter().map(|&inst| &function.insts[inst]).filter(|inst| !matches!(inst.op, Op::Const(_)))
        {
            position += 1;
            for &arg in inst.args.iter() {
                last_use[arg] = position;
            }
            definitions.extend(inst.results.iter().map(|&result| (result, position)));
        }
        position += 1;
        for value in data.terminator.uses() {
            last_use[value] = position;
        }
        let targets = data.terminator.edges().iter().map(|edge| starts[edge.target]);
        back_edges.extend(targets.filter(|&target| target < position).map(|target| (target, position)));
        position += 1;
    }
    back_edges.sort_unstable();
    definitions.into_iter().map(move |(value, start)| {
        // A value that is live where a backward edge lands is live where that edge starts.
        let mut end = last_use[value].max(start);
        for &(target, source) in &back_edges[back_edges.partition_point(|&(target, _)| target <= start)..] {
            if target > end {
                break;
            }
            end = end.max(source);
        }
        (value, start, end)
    })
}
