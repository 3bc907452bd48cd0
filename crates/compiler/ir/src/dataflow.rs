//! Forward dataflow analysis over SSA values.
//!
//! An analysis keeps one *fact* for each value. The solver visits the blocks in reverse postorder, and repeats that
//! until no block parameter changes: the round-robin algorithm of Kam and Ullman ("Global data flow analysis and
//! iterative algorithms", 1976). A definition dominates its uses, so only a parameter can bring a fact to a block that
//! the round has passed. Most kernels take two rounds, and one more for each level of loops.
//!
//! Facts say nothing of where in the function they hold, and every edge is taken to be possible.

use crate::cfg::Cfg;
use crate::entity::{EntityVec, Inst, Value};
use crate::function::Function;

pub type Facts<F> = EntityVec<Value, F>;

/// Raises `facts` to a fixed point. They start at the least fact, but for what is known of the function's parameters.
///
/// - `transfer(facts, inst, result)` gives the fact of one of an instruction's results.
/// - `join(facts, param, arg)` gives the fact of a block parameter, once an edge has passed it `arg` too.
///
/// It ends if `join` can change each parameter only a finite number of times. Unreachable blocks are left alone.
pub fn solve<F: PartialEq>(
    function: &Function,
    cfg: &Cfg,
    facts: &mut Facts<F>,
    mut transfer: impl FnMut(&Facts<F>, Inst, Value) -> F,
    mut join: impl FnMut(&Facts<F>, Value, Value) -> F,
) {
    until_stable(|| {
        let mut changed = false;
        for &block in &cfg.order {
            for &inst in &function.blocks[block].insts {
                for &result in &function.insts[inst].results {
                    facts[result] = transfer(facts, inst, result);
                }
            }
            for edge in function.blocks[block].terminator.edges() {
                for (&param, &arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                    let joined = join(facts, param, arg);
                    changed |= joined != facts[param];
                    facts[param] = joined;
                }
            }
        }
        changed
    });
}

/// [`solve`] for facts in a total order, where a parameter takes the greatest of its arguments.
pub fn solve_ordered<F: Ord + Copy>(
    function: &Function,
    cfg: &Cfg,
    least: F,
    transfer: impl FnMut(&Facts<F>, Inst, Value) -> F,
) -> Facts<F> {
    let mut facts = Facts::filled(least, function.types.len());
    solve(function, cfg, &mut facts, transfer, |facts, param, arg| facts[param].max(facts[arg]));
    facts
}

/// Repeats `round` until it says that it changed nothing.
pub fn until_stable(mut round: impl FnMut() -> bool) {
    while round() {}
}
