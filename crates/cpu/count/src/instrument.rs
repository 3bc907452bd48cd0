//! Replaces the marks of a kernel with one count for each basic block, and adds probes of its addresses.

use std::collections::BTreeMap;

use softwarp_card::Rates;
use softwarp_findings::{Frame, Libraries};
use softwarp_ir::intrinsic::matrix::SharedProduct;
use softwarp_ir::intrinsic::transfer::Group;
use softwarp_ir::intrinsic::{MatrixOp, TransferOp};
use softwarp_ir::{
    AtomicOp, Block, Edge, Function, Inst, InstData, Intrinsic, Kernel, Loc, Op, Ordering, Space, Terminator, Value,
};
use softwarp_profile::fragments;
use softwarp_profile::instruction::Class;
use softwarp_profile::rules::{Action, LINE_BYTES, WORD_BYTES, local_counters};
use softwarp_profile::work::Place;
use softwarp_profile::{Counter, Counters};
use softwarp_semantics::LaneMask;

use crate::latency::{self, RegionCycles};
use crate::merges::{self, Merges};
use crate::plan::{
    Addressing, Atomic, Branch, CopyEvent, CountPlan, CountTerm, CountedAccess, CountedOperand, CountedProbe,
};
use crate::steps::Steps;

/// The addresses that one probe takes. More would keep too many values alive.
const MAX_PROBE_OPERANDS: usize = 8;

/// A row of `ldmatrix`, and the only size at which `cp.async` can pass L1 by.
const WIDEST_BYTES: u32 = 16;

const ALL_LANES: Addressing = Addressing::Lanes(LaneMask::MAX);

/// Takes a kernel in which each `Op::Count` holds the bits of a [`Class`], and which has this many registers.
pub fn instrument(kernel: &mut Kernel, rates: &Rates, registers: u32) -> CountPlan {
    let mut plan = lines(kernel);
    for function in kernel.functions.values_mut() {
        let mut steps = Steps::of(function);
        let merges = merges::merge(function, &mut steps);
        let cycles = latency::cycles(function, &mut steps, rates, registers);
        let has_groups = function.instructions().any(|data| copy_event(&data.op).is_some());
        for block in function.blocks.keys() {
            let mut rewriter = Rewriter {
                function,
                plan: &mut plan,
                steps: &steps,
                merges: &merges,
                has_groups,
                sums: Sums::default(),
                pending: Vec::new(),
                weight: 0,
                ticks: 0,
                output: Vec::new(),
            };
            rewriter.rewrite(block, cycles[block]);
        }
    }
    kernel.counters = 2 * plan.blocks.len() as u32;
    plan
}

/// A plan with nothing but the lines, on which inlined library code counts as the line that called it.
fn lines(kernel: &Kernel) -> CountPlan {
    let mut libraries = Libraries::default();
    let mut place = |loc: Loc| {
        let chain = kernel.locations.inlining_chain(loc);
        let frames =
            chain.filter_map(|location| Some(Frame::new(&kernel.files[location.file? as usize], location.line)));
        Place::among(&frames.collect::<Vec<_>>(), &mut libraries)
    };
    let by_loc: Vec<Option<Place>> = kernel.locations.keys().map(&mut place).collect();
    let mut marks = kernel.entry().instructions().filter(|data| matches!(data.op, Op::Count(_)));
    let start = marks.find_map(|data| by_loc[data.loc.0 as usize].clone());
    let mut places = by_loc.clone();
    places.sort();
    places.dedup();
    let line_of: Vec<usize> = by_loc.iter().map(|place| places.partition_point(|other| other < place)).collect();
    CountPlan { places, line_of: line_of.into(), start, ..CountPlan::default() }
}

struct Rewriter<'a> {
    function: &'a mut Function,
    plan: &'a mut CountPlan,
    steps: &'a Steps,
    merges: &'a Merges,
    has_groups: bool,
    sums: Sums,
    /// This and the next two are for the next probe.
    pending: Vec<(Probed, Vec<CountedAccess>)>,
    weight: u64,
    ticks: u32,
    output: Vec<Inst>,
}

#[derive(Clone, Copy, PartialEq)]
struct Probed {
    base: Value,
    second: Option<Value>,
    space: Space,
    addressing: Addressing,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, block: Block, cycles: RegionCycles) {
        let loc = self.function.blocks[block].loc;
        let steps = &self.steps.of_block[block];
        if self.steps.spins[block] {
            self.function.blocks[block].insts = steps.iter().flat_map(|step| step.insts.iter().copied()).collect();
            return;
        }
        let weight = cycles.chain + cycles.miss / 2;
        self.weight = weight;
        for step in steps {
            self.sums.add_instruction(self.plan.line_of[step.loc], step.class);
            for &inst in &step.insts {
                let data = self.function.insts[inst].clone();
                let event = copy_event(&data.op);
                if stops_the_warp(&data.op) || event.is_some() {
                    self.probe(event, data.loc);
                }
                self.output.push(inst);
                self.note_access(inst, &data);
            }
        }
        self.probe(None, loc);

        let last = &steps[steps.len() - 1];
        let line = self.plan.line_of[last.loc];
        self.sums.add(line, Counter::ChainCycles, cycles.chain, 0);
        self.sums.add(line, Counter::MissCycles, cycles.miss, 0);
        let terms = std::mem::take(&mut self.sums).into_terms();
        if !terms.is_empty() {
            let before = self.plan.blocks.len();
            let count = self.count(terms, weight, loc);
            self.output.insert(0, count);
            if last.class.is_conditional_branch() {
                self.count_sides(block, line, before);
            }
        }
        self.function.blocks[block].insts = std::mem::take(&mut self.output);
    }

    fn count(&mut self, terms: Vec<CountTerm>, weight: u64, loc: Loc) -> Inst {
        self.plan.blocks.push(terms);
        self.plan.weights.push(weight);
        self.function.add_inst(Op::Count(self.plan.blocks.len() as u32 - 1), &[], &[], loc)
    }

    /// Puts a diamond before the branch. Counting on its real edges would miss the splits of a loop's exit, where
    /// lanes that leave at different times wait for each other.
    fn count_sides(&mut self, block: Block, line: usize, before: usize) {
        let (Terminator::Branch(condition, _), loc) =
            (&self.function.blocks[block].terminator, self.function.blocks[block].loc)
        else {
            return;
        };
        let condition = *condition;
        let join = self.function.add_block(loc);
        let first = self.plan.blocks.len();
        let edges = [(); 2].map(|()| {
            let side = self.function.add_block(loc);
            let count = self.count(Vec::new(), 0, loc);
            self.function.blocks[side].insts.push(count);
            self.function.blocks[side].terminator = Terminator::Jump(Edge::to(join));
            Edge::to(side)
        });
        self.function.blocks[join].terminator =
            std::mem::replace(&mut self.function.blocks[block].terminator, Terminator::Branch(condition, edges));
        self.plan.branches.push(Branch { line, before, sides: [first, first + 1] });
    }

    fn note_access(&mut self, inst: Inst, data: &InstData) {
        let line = self.plan.line_of[data.loc];
        let (access, action, elements) = match &data.op {
            Op::Load(access) => (access, Action::Load, &data.results[..]),
            Op::Store(access) => (access, Action::Store, &data.args[1..]),
            Op::Atomic(access, _) => (access, Action::Atomic, &data.args[1..2]),
            Op::Intrinsic(Intrinsic::Matrix(op)) => return self.note_matrix(data, op, line),
            &Op::Intrinsic(Intrinsic::Transfer(TransferOp::Copy { size })) => {
                return self.note_copy(data, size.into(), line);
            }
            _ => return,
        };
        let size: u32 = elements.iter().map(|&element| self.function.types[element].bytes()).sum();
        let is_fixed = self.steps.is_fixed(self.function, data.args[0]);
        match access.space {
            Space::Const | Space::Param => {
                self.sums.add(line, Counter::ConstantLoadRequests, 1, 0);
                self.sums.add(line, Counter::IndexedConstantLoads, (!is_fixed).into(), 0);
            }
            Space::Local if is_fixed => {
                let [requests, bytes, lines] = local_counters(action);
                self.sums.add(line, requests, 1, 0);
                self.sums.add(line, bytes, 0, size.into());
                self.sums.add(line, lines, u64::from(size).div_ceil(WORD_BYTES), 0);
            }
            space @ (Space::Generic | Space::Global | Space::Shared | Space::Local) => {
                let counted = CountedAccess {
                    atomic: self.atomic(data),
                    bypasses_l1: access.ordering != Ordering::Weak,
                    merge: self.merges.get(&inst).copied(),
                    ..CountedAccess::plain(line, action, size)
                };
                self.defer(data, Probed { base: data.args[0], second: None, space, addressing: ALL_LANES }, counted);
            }
        }
    }

    fn note_copy(&mut self, data: &InstData, size: u32, line: usize) {
        let to = Probed { base: data.args[0], second: None, space: Space::Shared, addressing: ALL_LANES };
        self.defer(data, to, CountedAccess::plain(line, Action::Store, size));
        let from = Probed {
            base: data.args[1],
            second: Some(data.args[2]),
            space: Space::Global,
            addressing: Addressing::Sized,
        };
        self.defer(
            data,
            from,
            CountedAccess { bypasses_l1: size == WIDEST_BYTES, ..CountedAccess::plain(line, Action::Load, size) },
        );
    }

    fn note_matrix(&mut self, data: &InstData, op: &MatrixOp, line: usize) {
        let tiles = |count: usize| {
            let addressing = Addressing::Lanes(LaneMask::MAX >> (32 - 8 * count));
            (Probed { base: data.args[0], second: None, space: Space::Shared, addressing }, WIDEST_BYTES)
        };
        let whole = |fragment| {
            let addressing = Addressing::Fragment(fragment);
            let probed = Probed { base: data.args[0], second: Some(data.args[1]), space: fragment.space, addressing };
            (probed, fragments::lane_bytes(&fragment))
        };
        let (action, (probed, size)) = match *op {
            MatrixOp::LoadTiles { .. } => (Action::Load, tiles(data.results.len())),
            MatrixOp::StoreTiles { .. } => (Action::Store, tiles(data.args.len() - 1)),
            MatrixOp::LoadFragment(fragment) => (Action::Load, whole(fragment)),
            MatrixOp::StoreFragment(fragment) => (Action::Store, whole(fragment)),
            MatrixOp::MultiplyShared(shared) => return self.note_warpgroup_product(&shared, line),
            MatrixOp::Multiply(_) | MatrixOp::MultiplyInQuads { .. } | MatrixOp::Transpose => return self.tick(),
        };
        self.defer(data, probed, CountedAccess::plain(line, action, size));
    }

    /// The four warps of a group read B once between them. Their layouts are taken to have no conflicts.
    fn note_warpgroup_product(&mut self, shared: &SharedProduct, line: usize) {
        let a_tiles = if shared.a_in_registers { 0 } else { shared.product.a_registers() };
        // A tile is one line's worth, so it takes one wavefront.
        let tiles = (a_tiles + shared.product.b_registers().div_ceil(4)) as u64;
        self.sums.add(line, Counter::SharedLoadRequests, 1, 0);
        self.sums.add(line, Counter::SharedLoadWavefronts, tiles, 0);
        self.sums.add(line, Counter::SharedLoadBytes, tiles * LINE_BYTES, 0);
        self.tick();
    }

    fn tick(&mut self) {
        self.ticks += u32::from(self.has_groups);
    }

    /// Leaves an access for the next probe. Those with one base share an operand.
    fn defer(&mut self, data: &InstData, probed: Probed, access: CountedAccess) {
        if (probed.space, access.action) == (Space::Shared, Action::Load) {
            self.tick();
        }
        let (base, offset) = self.steps.base_and_offset(self.function, probed.base);
        let probed = Probed { base, ..probed };
        let access = CountedAccess { offset, ..access };
        if let Some((_, accesses)) = self.pending.iter_mut().find(|known| known.0 == probed) {
            return accesses.push(access);
        }
        if self.pending.len() == MAX_PROBE_OPERANDS {
            self.probe(None, data.loc);
        }
        self.pending.push((probed, vec![access]));
    }

    fn probe(&mut self, event: Option<CopyEvent>, loc: Loc) {
        if self.pending.is_empty() && self.ticks == 0 && event.is_none() {
            return;
        }
        let values = self.pending.iter().flat_map(|(probed, _)| [Some(probed.base), probed.second]).flatten();
        let values: Vec<Value> = values.collect();
        let CountPlan { probes, operands, accesses, .. } = &mut *self.plan;
        self.output.push(self.function.add_inst(Op::Probe(probes.len() as u32), &values, &[], loc));
        probes.push(CountedProbe {
            operands: operands.len()..operands.len() + self.pending.len(),
            weight: std::mem::take(&mut self.weight),
            ticks: std::mem::take(&mut self.ticks),
            event,
        });
        for (Probed { space, addressing, .. }, own) in self.pending.drain(..) {
            operands.push(CountedOperand { space, addressing, accesses: accesses.len()..accesses.len() + own.len() });
            accesses.extend(own);
        }
    }

    fn atomic(&self, data: &InstData) -> Option<Atomic> {
        use AtomicOp::*;
        let Op::Atomic(_, op) = data.op else { return None };
        Some(match op {
            Add | And | Or | Xor | MinU | MinS | MaxU | MaxS if self.steps.is_fixed(self.function, data.args[0]) => {
                Atomic::CombinedInteger
            }
            Add if self.steps.constant(self.function, data.args[1]) == Some(1) => Atomic::Increment,
            FAdd | AddF16 | MinF16 | MaxF16 | AddBf16 | MinBf16 | MaxBf16 => Atomic::Float,
            _ => Atomic::Integer,
        })
    }
}

fn copy_event(op: &Op) -> Option<CopyEvent> {
    match *op {
        Op::Intrinsic(Intrinsic::Transfer(TransferOp::Commit(Group::Copy))) => Some(CopyEvent::Commit),
        Op::Intrinsic(Intrinsic::Transfer(TransferOp::Wait { group: Group::Copy, pending, .. })) => {
            Some(CopyEvent::Wait { pending })
        }
        _ => None,
    }
}

/// Whether other lanes may be active afterwards than before. No access or probe moves past such an operation.
fn stops_the_warp(op: &Op) -> bool {
    match op {
        Op::Intrinsic(intrinsic) => intrinsic.may_block(),
        Op::Call(_) | Op::CallIndirect => true,
        _ => false,
    }
}

/// What a basic block adds to each line: for each warp, and for each lane.
#[derive(Default)]
struct Sums(BTreeMap<usize, [Counters; 2]>);

impl Sums {
    fn add(&mut self, line: usize, counter: Counter, per_warp: u64, per_lane: u64) {
        let [warp, lane] = self.0.entry(line).or_default();
        warp[counter] += per_warp;
        lane[counter] += per_lane;
    }

    fn add_instruction(&mut self, line: usize, class: Class) {
        let [warp, lane] = self.0.entry(line).or_default();
        class.count(1, 0, warp);
        class.count(0, 1, lane);
    }

    fn into_terms(self) -> Vec<CountTerm> {
        let terms = self.0.iter().flat_map(|(&line, [warp, lane])| {
            Counter::ALL.iter().map(move |&counter| CountTerm {
                line,
                counter,
                per_warp: warp[counter],
                per_lane: lane[counter],
            })
        });
        terms.filter(|term| term.per_warp + term.per_lane > 0).collect()
    }
}
