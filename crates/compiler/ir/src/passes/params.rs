//! Removes the block parameters that only ever receive one value.

use crate::dataflow::until_stable;
use crate::substitution::Substitution;
use crate::{EntityVec, Function, Terminator, Value};

/// Says whether it removed any. Every block must be reachable.
pub(super) fn remove_redundant_params(function: &mut Function) -> bool {
    let mut incoming = EntityVec::filled(Vec::new(), function.blocks.len());
    for edge in function.blocks.values().flat_map(|block| block.terminator.edges()) {
        incoming[edge.target].push(&edge.args);
    }
    let mut substitution = Substitution::default();
    let mut removed = EntityVec::filled(false, function.types.len());
    until_stable(|| {
        let mut changed = false;
        for (block, data) in function.blocks.iter() {
            for (index, &param) in data.params.iter().enumerate() {
                let args = incoming[block].iter().map(|args| substitution.resolve(args[index]));
                let mut others = args.filter(|&arg| arg != param);
                if !removed[param]
                    && let Some(first) = others.next()
                    && others.all(|arg| arg == first)
                {
                    substitution.replace(param, first);
                    removed[param] = true;
                    changed = true;
                }
            }
        }
        changed
    });
    retain(function, |param| !removed[param]);
    substitution.apply(function);
    !substitution.is_empty()
}

/// Keeps some block parameters, with their arguments. The function's own parameters always stay.
pub(super) fn retain(function: &mut Function, keep: impl Fn(Value) -> bool) {
    for block in function.blocks.keys() {
        let mut terminator = std::mem::replace(&mut function.blocks[block].terminator, Terminator::Exit);
        for edge in terminator.edges_mut() {
            let mut params = function.blocks[edge.target].params.iter();
            edge.args.retain(|_| params.next().is_some_and(|&param| keep(param)));
        }
        function.blocks[block].terminator = terminator;
    }
    for block in function.blocks.values_mut().skip(1) {
        block.params.retain(|&param| keep(param));
    }
}
