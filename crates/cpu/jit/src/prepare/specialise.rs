//! Builds the block's shape and the addresses of its variables into the code, and folds what follows from them.

use smallvec::SmallVec;
use softwarp_ir::cfg::Cfg;
use softwarp_ir::{
    BinaryOp, Emit, EntityVec, Function, InstData, Kernel, Op, Space, Special, Terminator, Value, eval,
    rewrite_instructions,
};

use super::Definitions;

pub fn specialise(function: &mut Function, kernel: &Kernel, block: [u32; 3]) {
    let mut constants: EntityVec<Value, Option<u64>> = EntityVec::filled(None, function.types.len());
    for current in Cfg::new(function).order {
        for index in 0..function.blocks[current].insts.len() {
            let inst = function.blocks[current].insts[index];
            if let Some(bits) = fold(function, &function.insts[inst], &constants, kernel, block) {
                let data = &mut function.insts[inst];
                data.op = Op::Const(bits);
                data.args.clear();
                constants[data.results[0]] = Some(bits);
            }
        }
        let terminator = &mut function.blocks[current].terminator;
        if let Terminator::Branch(condition, edges) = terminator
            && let Some(holds) = constants[*condition]
        {
            *terminator = Terminator::Jump(edges[usize::from(holds == 0)].clone());
        }
    }
}

pub fn divide_by_shifting(function: &mut Function) {
    let definitions = Definitions::new(function, &Cfg::new(function));
    rewrite_instructions(function, |builder, inst| {
        let data = &builder.function.insts[inst];
        if let Op::Binary(op @ (BinaryOp::DivU | BinaryOp::RemU)) = data.op
            && let Some(divisor) =
                definitions.constant(builder.function, data.args[1]).filter(|divisor| divisor.is_power_of_two())
        {
            let (op, operand) = match op {
                BinaryOp::DivU => (BinaryOp::ShrU, u64::from(divisor.ilog2())),
                _ => (BinaryOp::And, divisor - 1),
            };
            let operand = builder.constant(builder.function.types[data.args[1]], operand);
            let data = &mut builder.function.insts[inst];
            data.op = Op::Binary(op);
            data.args[1] = operand;
        }
        builder.keep(inst);
    });
}

fn fold(
    function: &Function,
    data: &InstData,
    constants: &EntityVec<Value, Option<u64>>,
    kernel: &Kernel,
    block: [u32; 3],
) -> Option<u64> {
    match data.op {
        Op::Const(bits) => Some(bits),
        Op::Special(Special::BlockSize(axis)) => Some(block[axis as usize].into()),
        Op::Special(Special::ThreadIndex(axis)) => (block[axis as usize] == 1).then_some(0),
        Op::Address(var) => {
            let variable = &kernel.variables[var];
            matches!(variable.space, Space::Shared | Space::Local | Space::Param).then_some(variable.offset.into())
        }
        _ => {
            let args: SmallVec<[u64; 3]> = data.args.iter().map(|&arg| constants[arg]).collect::<Option<_>>()?;
            let operand = function.types[*data.args.first()?];
            let result = function.types[*data.results.first()?];
            eval::primitive(&data.op, operand, result, &args)
        }
    }
}
