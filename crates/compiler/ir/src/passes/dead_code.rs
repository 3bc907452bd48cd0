//! Removes the pure instructions and the block parameters that nothing with an effect depends on.

use rustc_hash::FxHashMap;

use super::params;
use crate::{EntityVec, Function, Terminator, Value};

pub(super) fn remove_dead_code(function: &mut Function) {
    let definitions = function.definitions();
    let mut arguments = FxHashMap::<Value, Vec<Value>>::default();
    let mut work = Vec::new();
    for block in function.blocks.values() {
        match &block.terminator {
            Terminator::Branch(condition, _) => work.push(*condition),
            Terminator::Return(values) => work.extend(values),
            Terminator::Jump(_) | Terminator::Exit => {}
        }
        for edge in block.terminator.edges() {
            for (&param, &arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                arguments.entry(param).or_default().push(arg);
            }
        }
    }
    work.extend(function.instructions().filter(|inst| !inst.op.is_pure()).flat_map(|inst| &inst.args));

    let mut live = EntityVec::filled(false, function.types.len());
    while let Some(value) = work.pop() {
        if !std::mem::replace(&mut live[value], true) {
            match definitions[value] {
                Some(inst) => work.extend(&function.insts[inst].args),
                None => work.extend(arguments.remove(&value).unwrap_or_default()),
            }
        }
    }
    for block in function.blocks.values_mut() {
        block.insts.retain(|&inst| {
            let inst = &function.insts[inst];
            inst.results.iter().any(|&result| live[result]) || !inst.op.is_pure()
        });
    }
    params::retain(function, |param| live[param]);
}
