//! Numbers instructions and values densely and in order, so that an engine's tables have no gaps.

use crate::{EntityVec, Function, Value};

pub(super) fn renumber(function: &mut Function) {
    let insts = std::mem::take(&mut function.insts);
    let types = std::mem::take(&mut function.types);
    let mut numbers = EntityVec::filled(Value(0), types.len());
    let mut number = |value: &mut Value| {
        numbers[*value] = function.types.push(types[*value]);
        *value = numbers[*value];
    };
    for block in function.blocks.values_mut() {
        for param in &mut block.params {
            number(param);
        }
        for inst in &mut block.insts {
            let mut data = insts[*inst].clone();
            for result in &mut data.results {
                number(result);
            }
            *inst = function.insts.push(data);
        }
    }
    // Only now are all numbers known: a use may stand in an earlier block than its definition.
    let operands = function.insts.values_mut().flat_map(|inst| &mut inst.args);
    for value in operands.chain(function.blocks.values_mut().flat_map(|block| block.terminator.uses_mut())) {
        *value = numbers[*value];
    }
}
