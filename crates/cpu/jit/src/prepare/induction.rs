//! Splits a loop variable that starts differently in each thread, but advances alike, into that start and a distance.
//!
//! The distance is uniform, so it costs one register for the gang, and address analysis sees through to the start.

use softwarp_ir::cfg::Cfg;
use softwarp_ir::{BinaryOp, Block, Builder, Emit, Function, InstData, Op, Type, Value};

use super::{Definitions, Dependence, dependences};

/// The longest chain of additions that is followed back to the loop variable.
const MAX_STEPS: usize = 16;

pub fn split_induction_variables(function: &mut Function, cfg: &Cfg) {
    let definitions = Definitions::new(function, cfg);
    let dependences = dependences(function, cfg);
    for (index, current) in cfg.loops.iter().enumerate() {
        let header = current.header;
        let &[a, b] = cfg.predecessors[header].as_slice() else { continue };
        let (latch, entry) = if cfg.in_loop(a, index) { (a, b) } else { (b, a) };
        for place in 0..function.blocks[header].params.len() {
            let variable = function.blocks[header].params[place];
            let ty = function.types[variable];
            let start = *argument(function, entry, place);
            if !matches!(ty, Type::B32 | Type::B64) || dependences[start] == Dependence::Block {
                continue;
            }
            let next = *argument(function, latch, place);
            let Some(steps) =
                steps(function, &definitions, |step| dependences[step] == Dependence::Block, variable, next)
            else {
                continue;
            };

            let loc = function.blocks[header].loc;
            // The distance becomes the parameter, and the variable keeps its name as their sum, so no use changes.
            let distance = function.types.push(ty);
            function.blocks[header].params[place] = distance;
            let args = [start, distance].into_iter().collect();
            let results = [variable].into_iter().collect();
            let sum = function.insts.push(InstData { op: Op::Binary(BinaryOp::Add), args, results, loc });
            function.blocks[header].insts.insert(0, sum);

            let mut builder = Builder::new(function, loc);
            let zero = builder.constant(ty, 0);
            builder.append_to(entry);
            *argument(function, entry, place) = zero;

            let mut builder = Builder::new(function, loc);
            let advanced = steps.into_iter().fold(distance, |sum, step| builder.binary(BinaryOp::Add, sum, step));
            builder.append_to(latch);
            *argument(function, latch, place) = advanced;
        }
    }
}

fn argument(function: &mut Function, source: Block, place: usize) -> &mut Value {
    &mut function.blocks[source].terminator.edges_mut()[0].args[place]
}

/// What is added to `variable` to give `next`, if `accepts` takes every part of it.
pub fn steps(
    function: &Function,
    definitions: &Definitions,
    accepts: impl Fn(Value) -> bool,
    variable: Value,
    mut next: Value,
) -> Option<Vec<Value>> {
    let mut steps = Vec::new();
    while next != variable {
        let data = definitions.data(function, next).filter(|data| data.op == Op::Binary(BinaryOp::Add))?;
        let step = data.args.iter().position(|&arg| accepts(arg))?;
        steps.push(data.args[step]);
        next = data.args[1 - step];
        if steps.len() > MAX_STEPS {
            return None;
        }
    }
    Some(steps)
}
