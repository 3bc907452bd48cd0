//! Copies a value as it leaves its loop.
//!
//! Lanes may leave in different iterations, so afterwards the value can differ between lanes that agreed on it all
//! through the loop. With a copy, only the copy pays for that. One copy serves all exits, as a parameter of each.

use rustc_hash::FxHashMap;
use softwarp_ir::cfg::Cfg;
use softwarp_ir::{Block, Function, Op, Value};

use super::Definitions;
use crate::analysis::Liveness;

pub fn copy_loop_exits(function: &mut Function, cfg: &Cfg) {
    let definitions = Definitions::new(function, cfg);
    let liveness = Liveness::new(function, cfg, |value| {
        let fixed = |op: &Op| matches!(op, Op::Const(_) | Op::Special(_) | Op::Param(_) | Op::Address(_));
        cfg.loop_of[definitions.block(value)].is_some()
            && !definitions.data(function, value).is_some_and(|data| fixed(&data.op))
    });
    let loop_of = |value| cfg.loop_of[definitions.block(value)];
    let inside = |block, value| loop_of(value).is_none_or(|index| cfg.in_loop(block, index));

    let mut copies: FxHashMap<Value, Value> = FxHashMap::default();
    let mut added: Vec<(Block, Value)> = Vec::new();
    for &block in &cfg.order {
        for &value in liveness.live_in(block) {
            if !inside(block, value) && cfg.predecessors[block].iter().any(|&source| inside(source, value)) {
                let ty = function.types[value];
                let copy = *copies.entry(value).or_insert_with(|| function.types.push(ty));
                function.blocks[block].params.push(copy);
                added.push((block, value));
            }
        }
    }
    for &block in &cfg.order {
        let data = &mut function.blocks[block];
        for edge in data.terminator.edges_mut() {
            let from = added.partition_point(|&(other, _)| cfg.position[other] < cfg.position[edge.target]);
            edge.args.extend(added[from..].iter().take_while(|&&(other, _)| other == edge.target).map(|&(_, v)| v));
        }
        let rename = |value: &mut Value| {
            if let Some(&copy) = copies.get(value).filter(|_| !inside(block, *value)) {
                *value = copy;
            }
        };
        for value in data.terminator.uses_mut() {
            rename(value);
        }
        for &inst in data.insts.iter() {
            for arg in &mut function.insts[inst].args {
                rename(arg);
            }
        }
    }
}
