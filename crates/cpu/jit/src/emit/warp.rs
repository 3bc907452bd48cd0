//! Shuffles, votes and reductions as register operations, for when the lanes that they name are all present.

use softwarp_ir::intrinsic::{ReduceOp, VoteMode, WarpOp};
use softwarp_ir::layout::WARP_SIZE;
use softwarp_ir::{Inst, InstData, Type};

use super::Emitter;
use super::code::{Alias, Odds, Ty, Val};
use super::values::Held;
use crate::analysis::{Shape, Suspension};
use crate::gang::Rows;
use crate::prepare::SHUFFLE_SOURCE;

impl Emitter<'_> {
    pub fn warp_mask(&self, warp: usize) -> Val {
        self.bits_of(&self.active(), warp * WARP_SIZE, WARP_SIZE)
    }

    fn warp_of(&self, row: usize) -> usize {
        row / self.gang.rows_per_warp()
    }

    fn warp_rows(&self, held: &Held, warp: usize) -> Vec<Val> {
        let count = self.gang.rows_per_warp();
        (warp * count..(warp + 1) * count).map(|row| self.row(held, row)).collect()
    }

    /// A shape with one scalar for each warp, or else a vector for each row.
    fn warp_shape(&self, uniform: bool) -> Shape {
        if uniform {
            Shape::scalar(Rows::per_warp(self.gang))
        } else {
            Shape::varying(self.gang, Rows::distinct(self.gang))
        }
    }

    pub fn active_mask(&self, data: &InstData) {
        let masks = self.build(Type::B32, &self.warp_shape(true), |row| self.warp_mask(self.warp_of(row)));
        self.define(data.results[0], &masks);
    }

    pub fn warp_operation(&self, inst: Inst, op: WarpOp) {
        let data = &self.body.function.insts[inst];
        let operands = self.read_all(&data.args);
        let uniform = operands[0].shape.is_warp_uniform(self.gang);
        let inline = || match op {
            WarpOp::Shuffle(_) => {
                vec![self.shuffle(&operands[1], &operands[SHUFFLE_SOURCE]), operands[SHUFFLE_SOURCE + 1].clone()]
            }
            WarpOp::Vote(mode) => vec![self.vote(mode, &operands[0], &operands[1], uniform)],
            WarpOp::Reduce(op) => vec![self.reduce(op, &operands[0], &operands[1])],
            _ => Vec::new(),
        };
        let results = match op {
            WarpOp::MatchAny | WarpOp::MatchAll | WarpOp::Elect => self.execute(inst),
            WarpOp::Reduce(_) if !uniform => self.execute(inst),
            _ if self.is_masked() && self.plan.points.iter().any(|point| point.kind == Suspension::Wait(inst)) => {
                let slow = || {
                    let (results, blocked) = self.execute_with(inst, &operands);
                    self.flatten(&data.results, results).chain([blocked]).collect()
                };
                let fast = || self.flatten(&data.results, inline()).chain([Ty::BOOL.constant(0)]).collect();
                let mut parts = self.code.choose(&self.misses_members(&operands[0], uniform), Odds::Never, slow, fast);
                self.blocked.set(parts.pop());
                self.unflatten(&data.results, parts)
            }
            _ => inline(),
        };
        self.define_all(&data.results, results);
    }

    /// Whether an active lane names one that is not.
    fn misses_members(&self, members: &Held, uniform: bool) -> Val {
        let code = &self.code;
        let rows = self.warp_shape(uniform).rows;
        let misses = |row: usize| {
            let active = self.warp_mask(self.warp_of(row));
            let (named, asking) = match uniform {
                true => (self.scalar(members, row), code.compare_with("ne", &active, 0)),
                false => {
                    let own = self.bits_of(&self.active(), self.gang.first_lane(row), self.gang.width);
                    (self.row(members, row), code.to_predicates(&own))
                }
            };
            let absent = code.binary("and", &named, &code.splat(&code.not(&active), named.ty.lanes));
            code.any(&code.binary("and", &code.compare_with("ne", &absent, 0), &asking))
        };
        code.fold("or", &rows.leaders().map(misses).collect::<Vec<_>>())
    }

    fn shuffle(&self, value: &Held, source: &Held) -> Held {
        let code = &self.code;
        let gang = self.gang;
        let uniform = source.shape.is_warp_uniform(gang);
        self.build(Type::B32, &self.warp_shape(uniform), |row| {
            let rows = self.warp_rows(value, self.warp_of(row));
            if uniform {
                let lane = code.binary_with("and", &self.scalar(source, row), 31);
                return code.extract_at(&code.concat(&rows), &lane);
            }
            if let Some(table) = source.shape.known() {
                return code
                    .pick(&code.concat(&rows), gang.lanes_of(row).map(|lane| table.at(lane) as usize % WARP_SIZE));
            }
            let lanes = code.binary_with("and", &self.row(source, row), 31);
            if let (Some(permute), [low, high]) = (self.host.permute, rows.as_slice()) {
                return code.call(permute, lanes.ty, &[low, &lanes, high]);
            }
            let buffer = code.alloca(Ty::I32.times(WARP_SIZE));
            code.set(&buffer, &code.concat(&rows));
            self.gather(&buffer, &code.binary_with("mul", &lanes, 4), Ty::I32, Alias::Any.aligned(4))
        })
    }

    fn vote(&self, mode: VoteMode, members: &Held, predicate: &Held, uniform: bool) -> Held {
        let code = &self.code;
        let ballot = self.mask_of(predicate);
        let ty = if mode == VoteMode::Ballot { Type::B32 } else { Type::Pred };
        self.build(ty, &self.warp_shape(uniform), |row| {
            let warp = self.warp_of(row);
            let named = if uniform { self.scalar(members, row) } else { self.row(members, row) };
            let among = |lanes: &Val, within: &Val| code.binary("and", &code.splat(lanes, within.ty.lanes), within);
            let voters = among(&self.warp_mask(warp), &named);
            let yes = among(&self.bits_of(&ballot, warp * WARP_SIZE, WARP_SIZE), &voters);
            match mode {
                VoteMode::Ballot => yes,
                VoteMode::Any => code.compare_with("ne", &yes, 0),
                VoteMode::All => code.compare("eq", &yes, &voters),
                VoteMode::Uniform => {
                    code.binary("or", &code.compare_with("eq", &yes, 0), &code.compare("eq", &yes, &voters))
                }
            }
        })
    }

    fn reduce(&self, op: ReduceOp, members: &Held, value: &Held) -> Held {
        self.build(Type::B32, &self.warp_shape(true), |row| {
            let warp = self.warp_of(row);
            let lanes = self.code.binary("and", &self.warp_mask(warp), &self.scalar(members, row));
            self.reduce_lanes(op, &self.code.concat(&self.warp_rows(value, warp)), &lanes)
        })
    }

    /// Combines the lanes of a vector that an integer mask names.
    pub fn reduce_lanes(&self, op: ReduceOp, values: &Val, lanes: &Val) -> Val {
        let least = i64::MIN >> (64 - values.ty.bits());
        let (name, neutral) = match op {
            ReduceOp::Add => ("add", 0),
            ReduceOp::MinU => ("umin", -1),
            ReduceOp::MinS => ("smin", !least),
            ReduceOp::MaxU => ("umax", 0),
            ReduceOp::MaxS => ("smax", least),
            ReduceOp::And => ("and", -1),
            ReduceOp::Or => ("or", 0),
            ReduceOp::Xor => ("xor", 0),
        };
        let values = self.code.select(&self.code.to_predicates(lanes), values, &values.ty.constant(neutral));
        if values.ty.lanes == 1 {
            return values;
        }
        self.code.call(&format!("llvm.vector.reduce.{name}.{}", values.ty.suffix()), values.ty.scalar(), &[&values])
    }
}
