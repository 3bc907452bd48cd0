//! Removes the values that nothing needs since addresses were taken apart.

use softwarp_ir::cfg::Cfg;
use softwarp_ir::{EntityVec, Function, Terminator, Value};

use super::Definitions;

pub fn remove_unused_values(function: &mut Function, cfg: &Cfg) {
    let definitions = Definitions::new(function, cfg);
    let mut work: Vec<Value> = Vec::new();
    for &block in &cfg.order {
        let insts = function.blocks[block].insts.iter().map(|&inst| &function.insts[inst]);
        work.extend(insts.filter(|data| !data.op.is_pure()).flat_map(|data| &data.args));
        if let Terminator::Branch(condition, _) = function.blocks[block].terminator {
            work.push(condition);
        }
    }
    let mut needed = EntityVec::filled(false, function.types.len());
    while let Some(value) = work.pop() {
        if std::mem::replace(&mut needed[value], true) {
            continue;
        }
        if let Some(data) = definitions.data(function, value) {
            work.extend(&data.args);
            continue;
        }
        let block = definitions.block(value);
        let Some(place) = function.blocks[block].params.iter().position(|&param| param == value) else { continue };
        let edges = cfg.predecessors[block].iter().flat_map(|&source| function.blocks[source].terminator.edges());
        work.extend(edges.filter(|edge| edge.target == block).map(|edge| edge.args[place]));
    }

    // Edges must still know which parameters their targets had, after those have gone.
    let kept: EntityVec<_, Vec<bool>> =
        Vec::from_iter(function.blocks.values().map(|data| data.params.iter().map(|&p| needed[p]).collect())).into();
    for &block in &cfg.order {
        let data = &mut function.blocks[block];
        data.params.retain(|&param| needed[param]);
        data.insts.retain(|&inst| {
            let data = &function.insts[inst];
            !data.op.is_pure() || data.results.iter().any(|&result| needed[result])
        });
        for edge in data.terminator.edges_mut() {
            let mut kept = kept[edge.target].iter();
            edge.args.retain(|_| kept.next() == Some(&true));
        }
    }
}
