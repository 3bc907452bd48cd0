//! Every decision about a kernel that precedes its code: the gang, the cuts, and where each value lives.

use std::fmt;
use std::sync::Arc;

use softwarp_ir::{Block, EntityVec, Inst, Op, Terminator, Value};

use crate::analysis::{Cut, Divergence, Liveness, Shape, cuts};
use crate::gang::Gang;
use crate::prepare::Body;
use crate::slot::{Layout, Slot};

/// The most operations that are repeated to spare a value its place in the frame.
const MAX_RECOMPUTED: u32 = 12;

#[derive(Clone, Debug)]
pub enum Home {
    /// Only the block that defines it reads it.
    Temporary,
    /// Computed wherever it is read, from constants, indices and parameters.
    Recomputed,
    /// A variable that LLVM keeps in registers.
    Register,
    /// In the gang's frame, since it must outlast a cut. Stopping and resuming then move no data.
    Frame(Slot),
}

/// A cut, as generated code and the scheduler number it. Point 0 is the start of the kernel, so `points[n]` is
/// point `n + 1`.
pub struct Point {
    pub cut: Cut,
    /// The block that ends in the cut.
    pub block: Block,
    pub resume: Block,
}

pub struct Plan {
    pub body: Arc<Body>,
    pub liveness: Arc<Liveness>,
    pub gang: Gang,
    pub divergence: Divergence,
    pub points: Vec<Point>,
    pub homes: EntityVec<Value, Home>,
    pub frame_size: usize,
}

/// The liveness that plans are made from: of everything that is not always recomputed.
pub fn liveness(body: &Body) -> Liveness {
    Liveness::new(&body.function, &body.cfg, |value| recomputing_cost(body, value, 1).is_none())
}

impl Plan {
    pub fn new(body: &Arc<Body>, liveness: &Arc<Liveness>, gang: Gang) -> Self {
        let function = &body.function;
        let divergence = Divergence::new(body, liveness, gang);
        let cuts = cuts(body, &divergence);
        let point = |&block: &Block| {
            Some(Point { cut: cuts[block]?, block, resume: function.blocks[block].terminator.edges()[0].target })
        };
        let points: Vec<Point> = body.cfg.order.iter().filter_map(point).collect();

        let mut homes = EntityVec::filled(Home::Temporary, function.types.len());
        let entering = |block: Block| liveness.live_in(block).iter().chain(&function.blocks[block].params).copied();
        for value in body.cfg.order.iter().flat_map(|&block| entering(block)) {
            homes[value] = Home::Register;
        }
        for value in function.types.keys() {
            if divergence.shapes[value].known().is_some() || recomputing_cost(body, value, 1).is_some() {
                homes[value] = Home::Recomputed;
            }
        }
        let mut frame = Layout::default();
        for value in points.iter().flat_map(|point| entering(point.resume)) {
            if matches!(homes[value], Home::Register) {
                homes[value] = match recomputing_cost(body, value, MAX_RECOMPUTED) {
                    Some(_) => Home::Recomputed,
                    None => Home::Frame(frame.add(gang, function.types[value], &divergence.shapes[value])),
                };
            }
        }
        let frame_size = frame.size();
        Self { body: body.clone(), liveness: liveness.clone(), gang, divergence, points, homes, frame_size }
    }

    pub fn shape(&self, value: Value) -> &Shape {
        &self.divergence.shapes[value]
    }

    pub fn gangs(&self) -> usize {
        self.body.threads().div_ceil(self.gang.lanes())
    }

    /// The number of the cut that ends a block.
    pub fn point_after(&self, block: Block) -> Option<(usize, &Point)> {
        let position = |block| self.body.cfg.position[block];
        let index = self.points.binary_search_by_key(&position(block), |point| position(point.block)).ok()?;
        Some((index + 1, &self.points[index]))
    }

    /// Whether an instruction waits for no thread outside its warp.
    pub fn waits_within_warp(&self, inst: Inst) -> bool {
        matches!(&self.body.function.insts[inst].op, Op::Intrinsic(intrinsic) if intrinsic.waits_within_warp())
    }

    /// The slots that hold what lanes need to go on from a point.
    pub fn saved_at(&self, point: &Point) -> impl Iterator<Item = &Slot> {
        let values = self.liveness.live_in(point.resume).iter().chain(&self.body.function.blocks[point.resume].params);
        values.filter_map(|&value| self.frame_slot(value))
    }

    pub fn is_recomputed(&self, value: Value) -> bool {
        matches!(self.homes[value], Home::Recomputed)
    }

    pub fn frame_slot(&self, value: Value) -> Option<&Slot> {
        match &self.homes[value] {
            Home::Frame(slot) => Some(slot),
            _ => None,
        }
    }

    /// Where the terms of some accesses' addresses lie while the machine looks for a fault; and the size of it all.
    pub fn address_slots(&self, insts: &[Inst]) -> (Vec<(Value, Slot)>, usize) {
        let mut terms: Vec<Value> = insts.iter().flat_map(|&inst| self.body.access(inst).1).copied().collect();
        terms.sort_unstable();
        terms.dedup();
        let mut layout = Layout::default();
        let slot = |term| (term, layout.add(self.gang, self.body.function.types[term], self.shape(term)));
        (terms.into_iter().map(slot).collect(), layout.size())
    }

    /// Where an access's operands, then its results, lie while the machine carries it out; and the size of it all.
    pub fn exchange_slots(&self, inst: Inst) -> (Vec<Slot>, usize) {
        let data = &self.body.function.insts[inst];
        let mut layout = Layout::default();
        let values = data.args.iter().chain(&data.results);
        let slots = values.map(|&value| layout.add(self.gang, self.body.function.types[value], self.shape(value)));
        (slots.collect(), layout.size())
    }
}

/// The operations that give `value` from constants, indices and parameters, if they are at most `limit`.
fn recomputing_cost(body: &Body, value: Value, limit: u32) -> Option<u32> {
    let data = body.definitions.data(&body.function, value)?;
    if !data.op.is_pure() || matches!(data.op, Op::Intrinsic(_)) {
        return None;
    }
    if data.args.is_empty() {
        return Some(0);
    }
    data.args
        .iter()
        .try_fold(1, |cost, &arg| Some(cost + recomputing_cost(body, arg, limit.checked_sub(cost + 1)? + 1)?))
}

/// The analysed kernel as text, for snapshots and for whoever tunes the compiler.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body = &self.body;
        let function = &self.body.function;
        let describe = |&value: &Value| {
            let shape = self.shape(value).display(self.gang, function.types[value]);
            let blended = if self.divergence.blended[value] { " blended" } else { "" };
            let saved = if self.frame_slot(value).is_some() { " saved" } else { "" };
            format!("{value}: {shape}{blended}{saved}")
        };
        let list = |values: &[Value]| values.iter().map(describe).collect::<Vec<_>>().join(", ");
        writeln!(f, "gang {}", self.gang)?;
        for &block in &body.cfg.order {
            write!(f, "{block}({})", list(&function.blocks[block].params))?;
            match self.divergence.frontier[block].as_slice() {
                [] => writeln!(f)?,
                frontier => writeln!(f, " while {frontier:?} wait")?,
            }
            for (inst, data) in body.insts(block).filter(|(_, data)| !matches!(data.op, Op::Const(_))) {
                match data.op.access() {
                    Some(access) => {
                        let (form, terms, rest) = body.access(inst);
                        let verb = format!("{:?}", data.op);
                        write!(f, "  {} {:?} [", verb.split('(').next().unwrap_or_default(), access.space)?;
                        form.terms
                            .iter()
                            .zip(terms)
                            .try_for_each(|(term, value)| write!(f, "{value}*{} + ", term.scale))?;
                        write!(f, "{}] {rest:?}", form.offset)?;
                    }
                    None => write!(f, "  {:?} {:?}", data.op, data.args)?,
                }
                if data.results.is_empty() { writeln!(f)? } else { writeln!(f, " -> {}", list(&data.results))? }
            }
            if let Some((number, point)) = self.point_after(block) {
                writeln!(f, "  cut {number}: {:?}", point.cut)?;
            }
            let edges = function.blocks[block].terminator.edges().iter();
            let edges = edges.map(|edge| format!("{}{:?}", edge.target, edge.args)).collect::<Vec<_>>().join(", ");
            match function.blocks[block].terminator {
                Terminator::Branch(condition, _) if self.divergence.divergent[block] => {
                    writeln!(f, "  diverge {condition}: {edges}")?;
                }
                Terminator::Branch(condition, _) => writeln!(f, "  branch {condition}: {edges}")?,
                Terminator::Jump(_) => writeln!(f, "  jump {edges}")?,
                Terminator::Exit | Terminator::Return(_) => writeln!(f, "  exit")?,
            }
        }
        Ok(())
    }
}
