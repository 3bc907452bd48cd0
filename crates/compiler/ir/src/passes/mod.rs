//! Optimizations that both engines benefit from.
//!
//! No pass removes, merges or moves an access to global or shared memory, or anything else that has an effect: the
//! checker and the profiler must see what the PTX does. An instruction keeps its source location.

mod compact;
mod control_flow;
mod dead_code;
mod flushes;
mod fuse;
mod params;
mod promote;
mod simplify;
mod spaces;

use crate::{Function, Kernel, Value, Var};

/// What lowering knows about a function and the IR does not say.
#[derive(Default)]
pub struct Facts {
    /// Bytes of the kernel's parameters.
    pub parameter_size: u32,
    /// The local variables that need not stay in memory, with their sizes.
    pub promotable: Vec<(Var, u32)>,
    /// The results of `FMul`, `FAdd` and `FSub` that ptxas would be free to fuse. It fuses only those that have
    /// the same number: one for each basic block of the PTX and treatment of subnormals.
    pub fusable: Vec<(Value, u32)>,
    /// The variables in global memory.
    pub globals: Vec<Var>,
}

/// Afterwards every block is reachable, and the function has no instruction or value that it does not list.
pub fn optimize(function: &mut Function, facts: &Facts) {
    control_flow::run(function);
    params::run(function);
    fuse::run(function, &facts.fusable);
    simplify_fully(function, facts.parameter_size);
    if promote::run(function, &facts.promotable) {
        params::run(function);
        simplify_fully(function, facts.parameter_size);
    }
    if spaces::run(function, &facts.globals) {
        simplify_fully(function, facts.parameter_size);
    }
    flushes::run(function);
    compact::run(function);
}

/// Tidies a kernel that has been instrumented since it was optimized.
pub fn clean_up(kernel: &mut Kernel) {
    let parameter_size = kernel.parameter_size();
    for function in kernel.functions.values_mut() {
        control_flow::run(function);
        simplify_fully(function, parameter_size);
        compact::run(function);
    }
}

/// A branch that folds can make more values constant, which can fold more branches.
const MAX_ROUNDS: usize = 3;

fn simplify_fully(function: &mut Function, parameter_size: u32) {
    for _ in 0..MAX_ROUNDS {
        simplify::run(function, parameter_size);
        control_flow::run(function);
        if !params::run(function) {
            break;
        }
    }
    dead_code::run(function);
}
