//! Spells out which lane a shuffle reads, so that shape analysis finds the permutations that are constant.

use softwarp_ir::cfg::Cfg;
use softwarp_ir::intrinsic::{ShuffleMode, WarpOp};
use softwarp_ir::{BinaryOp, Condition, Emit, Function, Intrinsic, Op, Special, Type, rewrite_instructions};

use super::Definitions;

/// The place of the operand that this pass adds: the source lane. The one after it says whether that was in range.
pub const SHUFFLE_SOURCE: usize = 4;

pub fn expand_shuffles(function: &mut Function) {
    let definitions = Definitions::new(function, &Cfg::new(function));
    rewrite_instructions(function, |builder, inst| {
        let data = &builder.function.insts[inst];
        if let Op::Intrinsic(Intrinsic::Warp(WarpOp::Shuffle(mode))) = data.op {
            let operand = data.args[2];
            let control = data.args[3];
            let [lane_bits, eight] = [31, 8].map(|bits| builder.constant(Type::B32, bits));
            let thread = builder.special(Special::LinearThreadIndex);
            let segment = builder.binary(BinaryOp::ShrU, control, eight);
            let [lane, operand, clamp, segment] =
                [thread, operand, control, segment].map(|value| builder.binary(BinaryOp::And, value, lane_bits));
            let within = builder.binary(BinaryOp::Xor, segment, lane_bits);
            let first = builder.binary(BinaryOp::And, lane, segment);
            let clamp = builder.binary(BinaryOp::And, clamp, within);
            let limit = builder.binary(BinaryOp::Or, first, clamp);
            let wanted = match mode {
                ShuffleMode::Up => builder.binary(BinaryOp::Sub, lane, operand),
                ShuffleMode::Down => builder.binary(BinaryOp::Add, lane, operand),
                ShuffleMode::Butterfly => builder.binary(BinaryOp::Xor, lane, operand),
                ShuffleMode::Index => {
                    let index = builder.binary(BinaryOp::And, operand, within);
                    builder.binary(BinaryOp::Or, first, index)
                }
            };
            let ordered = if mode == ShuffleMode::Up { [limit, wanted] } else { [wanted, limit] };
            let in_range = builder.value(Op::Compare(Condition::LeS), &ordered, Type::Pred);
            // An index into a whole segment is always in range, and a broadcast should look like one.
            let whole_segment = mode == ShuffleMode::Index
                && definitions.constant(builder.function, control).is_some_and(|bits| bits & 31 == 31);
            let source = if whole_segment { wanted } else { builder.select(in_range, wanted, lane) };
            builder.function.insts[inst].args.extend([source, in_range]);
        }
        builder.keep(inst);
    });
}
