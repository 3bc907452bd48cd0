//! Shuffles, votes, matches and reductions, among lanes that have met.

use softwarp_ir::intrinsic::{ReduceOp, ShuffleMode, VoteMode, WarpOp};

use crate::lanes::{fill_lanes, groups};
use crate::{LaneMask, Lanes, each_lane, lanes_where};

/// `args` starts with each lane's mask of members.
pub(super) fn run(op: WarpOp, present: LaneMask, args: &[Lanes], results: &mut [Lanes]) {
    // The sets of lanes that gave the same mask, each with those that take part: the named ones, and itself.
    let teams = groups(present, &args[0]).map(|(named, lanes)| (lanes, named as LaneMask & present | lanes));
    match op {
        WarpOp::Sync => {}
        WarpOp::Shuffle(mode) => shuffle(mode, present, args, results),
        WarpOp::Vote(mode) => {
            for (lanes, team) in teams {
                fill_lanes(lanes, vote(mode, team, &args[1]), &mut results[0]);
            }
        }
        WarpOp::MatchAny => {
            for (lanes, team) in teams {
                for (_, equal) in groups(team, &args[1]) {
                    fill_lanes(lanes & equal, equal.into(), &mut results[0]);
                }
            }
        }
        WarpOp::MatchAll => {
            for (lanes, team) in teams {
                let all_equal = groups(team, &args[1]).nth(1).is_none();
                fill_lanes(lanes, if all_equal { team.into() } else { 0 }, &mut results[0]);
                fill_lanes(lanes, all_equal.into(), &mut results[1]);
            }
        }
        WarpOp::Reduce(op) => {
            for (lanes, team) in teams {
                let total = each_lane(team).map(|lane| args[1][lane] as u32).reduce(|a, b| reduce(op, a, b));
                fill_lanes(lanes, total.unwrap_or(0).into(), &mut results[0]);
            }
        }
        WarpOp::Elect => {
            for (lanes, team) in teams {
                let leader = team.trailing_zeros() as usize;
                fill_lanes(lanes, leader as u64, &mut results[0]);
                for lane in each_lane(lanes) {
                    results[1][lane] = (lane == leader).into();
                }
            }
        }
    }
}

/// A lane that reads from one that is not present gets 0.
fn shuffle(mode: ShuffleMode, present: LaneMask, args: &[Lanes], results: &mut [Lanes]) {
    let ([_, values, operands, controls], [shuffled, in_range]) = (args, results) else { return };
    for lane in each_lane(present) {
        let own = lane as i32;
        let operand = operands[lane] as i32 & 31;
        let control = controls[lane] as i32;
        let segment = control >> 8 & 31;
        let limit = own & segment | control & 31 & !segment;
        let source = match mode {
            ShuffleMode::Up => own - operand,
            ShuffleMode::Down => own + operand,
            ShuffleMode::Butterfly => own ^ operand,
            ShuffleMode::Index => own & segment | operand & !segment,
        };
        let valid = if mode == ShuffleMode::Up { source >= limit } else { source <= limit };
        let source = if valid { source as usize & 31 } else { lane };
        shuffled[lane] = if present >> source & 1 != 0 { values[source] } else { 0 };
        in_range[lane] = valid.into();
    }
}

fn vote(mode: VoteMode, team: LaneMask, predicates: &Lanes) -> u64 {
    let ballot = lanes_where(team, |lane| predicates[lane] != 0);
    match mode {
        VoteMode::All => (ballot == team).into(),
        VoteMode::Any => (ballot != 0).into(),
        VoteMode::Uniform => (ballot == 0 || ballot == team).into(),
        VoteMode::Ballot => ballot.into(),
    }
}

fn reduce(op: ReduceOp, a: u32, b: u32) -> u32 {
    match op {
        ReduceOp::Add => a.wrapping_add(b),
        ReduceOp::MinU => a.min(b),
        ReduceOp::MaxU => a.max(b),
        ReduceOp::MinS => (a as i32).min(b as i32) as u32,
        ReduceOp::MaxS => (a as i32).max(b as i32) as u32,
        ReduceOp::And => a & b,
        ReduceOp::Or => a | b,
        ReduceOp::Xor => a ^ b,
    }
}
