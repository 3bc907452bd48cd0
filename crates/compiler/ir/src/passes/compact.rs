//! Numbers instructions and values densely and in order, so that an engine's tables have no gaps.

use crate::{EntityVec, Function, Value};

pub(super) fn run(function: &mut Function) {
    let insts = std::mem::take(&mut function.insts);
    let types = std::mem::take(&mut function.types);
    let mut numbers = EntityVec::filled(Value(0), types.len());
    let mut renumber = |value: &mut Value| {
        numbers[*value] = function.types.push(types[*value]);
        *value = numbers[*value];
    };
    for block in function.blocks.values_mut() {
        block.params.iter_mut().for_each(&mut renumber);
        for inst in &mut block.insts {
            let mut data = insts[*inst].clone();
            data.results.iter_mut().for_each(&mut renumber);
            *inst = function.insts.push(data);
        }
    }
    let operands = function.insts.values_mut().flat_map(|inst| &mut inst.args);
    for value in operands.chain(function.blocks.values_mut().flat_map(|block| block.terminator.uses_mut())) {
        *value = numbers[*value];
    }
}
