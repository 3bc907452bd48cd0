//! The cycles that one warp needs for each part of a function, if it has the multiprocessor to itself.
//!
//! A *region* is code that ptxas orders freely: a basic block, with the short branches after it, which become
//! predicates. Each step starts as soon as its operands are ready, and steps issue one at a time. A load waits for the
//! stores before it that it may depend on, and for a register to be free. Nothing crosses a barrier. A result that a
//! region does not use stays in flight, and whoever uses it first waits for the rest. A short counted loop is unrolled.
//!
//! Whether a global load hits is not known here, so all is done twice: with the latency of L1, and with that of memory.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use softwarp_card::Rates;
use softwarp_ir::intrinsic::transfer::AsyncOrder;
use softwarp_ir::intrinsic::{MatrixOp, SystemOp, TransferOp};
use softwarp_ir::{BinaryOp, Block, Edge, EntityVec, Function, InstData, Intrinsic, Op, Space, Terminator, Value};
use softwarp_profile::instruction::{InstructionKind, TENSOR_SLOT_FLOPS};

use crate::spinning::before_polling;
use crate::steps::{PtxStep, Steps};

/// The most instructions on a side of a branch that ptxas turns into predicates.
const MAX_PREDICATED: usize = 8;
/// ptxas unrolls a loop this many times more if nvcc has, and the body has no more than the next constant's steps.
const UNROLLING: u32 = 4;
const MAX_UNROLLED: usize = 48;
/// Registers that hold addresses and the like, besides what a loop carries.
const BUSY_REGISTERS: u32 = 6;
const LEAST_WORDS_IN_FLIGHT: u32 = 8;
/// The longest that `nanosleep` takes.
const MAX_SLEEP_NS: u64 = 1_000_000;
/// The trips to L2 that a wait for another block takes at least: its store, a load that comes too early, and the next.
const POLLING_TRIPS: f64 = 3.0;

/// What a region costs. It is charged to its first block.
#[derive(Clone, Copy, Default)]
pub struct RegionCycles {
    /// If every global load hits in L1.
    pub chain: u64,
    /// How many more if every one goes to memory.
    pub miss: u64,
}

struct CodeRegion {
    blocks: Vec<Block>,
    /// How many turns of a loop are scheduled together.
    copies: u32,
    /// The registers that loads can fill.
    free_registers: u32,
}

/// Also takes from `steps` the branches that ptxas removes.
pub fn cycles(function: &Function, steps: &mut Steps, rates: &Rates, registers: u32) -> EntityVec<Block, RegionCycles> {
    let regions = regions(function, steps, registers);
    for region in &regions {
        let kept = usize::from(region.copies == 1);
        for &block in &region.blocks[..region.blocks.len() - kept] {
            if let Some(last) = steps.of_block[block].last_mut().filter(|last| last.class.is_conditional_branch()) {
                last.class = last.class.with_slots(0);
            }
        }
    }
    let [hitting, missing] = [rates.l1_latency, rates.dram_latency].map(|load_latency| {
        let mut warp = LoneWarp {
            function,
            steps,
            rates,
            load_latency,
            words_in_flight: 0,
            ready: EntityVec::filled(0.0, function.types.len()),
            starts: EntityVec::filled(0.0, function.blocks.len()),
            horizon: 0.0,
            floor: 0.0,
            issues: Vec::new(),
            stores: [None; 2],
            loads: VecDeque::new(),
        };
        regions.iter().map(|region| warp.run(region)).collect::<Vec<_>>()
    });
    let mut cycles = EntityVec::filled(RegionCycles::default(), function.blocks.len());
    let polling = before_polling(function, &steps.cfg);
    for ((region, hit), miss) in regions.iter().zip(hitting).zip(missing) {
        let polls = region.blocks.iter().any(|block| polling.contains(block));
        let chain = hit + if polls { POLLING_TRIPS * rates.l2_latency } else { 0.0 };
        cycles[region.blocks[0]] = RegionCycles { chain: chain.round() as u64, miss: (miss - hit).round() as u64 };
    }
    cycles
}

fn regions(function: &Function, steps: &Steps, registers: u32) -> Vec<CodeRegion> {
    let mut is_placed = EntityVec::filled(false, function.blocks.len());
    let mut regions = Vec::new();
    let mut carried_in_loop = FxHashMap::default();
    for &head in &steps.cfg.order {
        if is_placed[head] {
            continue;
        }
        let mut blocks = vec![head];
        while let Some(more) = predicated(function, steps, blocks[blocks.len() - 1]) {
            blocks.extend(more);
        }
        for &block in &blocks {
            is_placed[block] = true;
        }
        let copies = if is_unrolled(function, steps, &blocks) { UNROLLING } else { 1 };
        let carried =
            *carried_in_loop.entry(steps.cfg.loop_of[head]).or_insert_with(|| steps.carried_registers(function, head));
        let free_registers = registers.saturating_sub(BUSY_REGISTERS + carried).max(LEAST_WORDS_IN_FLIGHT);
        regions.push(CodeRegion { blocks, copies, free_registers });
    }
    regions
}

/// The short sides of the branch that ends `block`, and then the block in which they meet.
fn predicated(function: &Function, steps: &Steps, block: Block) -> Option<Vec<Block>> {
    let Terminator::Branch(_, edges) = &function.blocks[block].terminator else { return None };
    let [first, second] = [edges[0].target, edges[1].target];
    let leads_to = |side: Block| {
        let issued = steps.of_block[side].iter().filter(|step| step.class.slots() > 0);
        let is_short = issued.clone().count() <= MAX_PREDICATED && !issued.clone().any(has_a_branch);
        match &function.blocks[side].terminator {
            Terminator::Jump(edge) if is_short && steps.cfg.predecessors[side].len() == 1 => Some(edge.target),
            _ => None,
        }
    };
    let blocks = match (leads_to(first), leads_to(second)) {
        (Some(join), _) if join == second => vec![first, join],
        (_, Some(join)) if join == first => vec![second, join],
        (Some(join), Some(other)) if join == other => vec![first, second, join],
        _ => return None,
    };
    let join = blocks[blocks.len() - 1];
    let is_forward = steps.cfg.position[join] > steps.cfg.position[block];
    (is_forward && steps.cfg.predecessors[join].len() == 2).then_some(blocks)
}

/// Whether the step's machine code has a slow path of its own.
fn has_a_branch(step: &PtxStep) -> bool {
    matches!(step.class.kind(), InstructionKind::Rounded | InstructionKind::SpecialFp64)
}

/// A loop that nvcc has unrolled is known by its counter, which moves by a constant multiple of the unrolling.
fn is_unrolled(function: &Function, steps: &Steps, blocks: &[Block]) -> bool {
    let &[block] = blocks else { return false };
    let data = &function.blocks[block];
    let Terminator::Branch(condition, edges) = &data.terminator else { return false };
    let Some(InstData { op: Op::Compare(_), args, .. }) = steps.definition(function, *condition) else { return false };
    let Some(back) = edges.iter().find(|edge| edge.target == block) else { return false };
    let is_counter = |(&param, &next): (&Value, &Value)| match steps.definition(function, next) {
        Some(InstData { op: Op::Binary(BinaryOp::Add), args: terms, .. }) if terms[0] == param => {
            let moves_far = steps.constant(function, terms[1]).is_some_and(|by| by.is_multiple_of(UNROLLING.into()));
            moves_far && args.iter().any(|&arg| steps.base_and_offset(function, arg).0 == param || arg == next)
        }
        _ => false,
    };
    let is_plain = |step: &PtxStep| !has_a_branch(step) && !step.work(function).any(|data| is_intrinsic(&data.op));
    let body = &steps.of_block[block];
    let is_short = body.iter().filter(|step| step.class.slots() > 0).count() <= MAX_UNROLLED;
    is_short && body.iter().all(is_plain) && data.params.iter().zip(&back.args).any(is_counter)
}

fn is_intrinsic(op: &Op) -> bool {
    matches!(op, Op::Intrinsic(intrinsic) if !intrinsic.is_pure())
}

/// Times are cycles since the function began, along its longest path with one turn of each loop.
struct LoneWarp<'a> {
    function: &'a Function,
    steps: &'a Steps,
    rates: &'a Rates,
    load_latency: f64,
    words_in_flight: u32,
    ready: EntityVec<Value, f64>,
    starts: EntityVec<Block, f64>,
    /// When every result so far is ready.
    horizon: f64,
    /// The end of the last barrier or branch.
    floor: f64,
    /// Since then: when each step could start, and for how long it issues.
    issues: Vec<(f64, f64)>,
    /// For global and for shared memory: when the latest store starts.
    stores: [Option<f64>; 2],
    /// The latest global loads: when each is ready, and its words.
    loads: VecDeque<(f64, u32)>,
}

impl LoneWarp<'_> {
    fn run(&mut self, region: &CodeRegion) -> f64 {
        let cfg = &self.steps.cfg;
        let head = region.blocks[0];
        let last = region.blocks[region.blocks.len() - 1];
        // What a loop uses has been waited for on the way in, and the rest arrives while it runs.
        let is_header = cfg.loop_of[head].is_some_and(|index| cfg.loops[index].header == head);
        let start = if is_header { self.starts[head].max(self.horizon) } else { self.starts[head] };
        self.floor = start;
        self.words_in_flight = region.free_registers;
        self.stores = [None; 2];
        self.loads.clear();
        for _ in 0..region.copies {
            for &block in &region.blocks {
                for step in &self.steps.of_block[block] {
                    self.step(step);
                }
                for edge in self.function.blocks[block].terminator.edges() {
                    self.pass(edge);
                }
            }
        }

        let terminator = &self.function.blocks[last].terminator;
        let mut end = self.drain();
        if let Terminator::Branch(condition, edges) = terminator {
            // A branch that is taken costs what a loop's turn does beyond its sum and comparison. Half of them are.
            let taken = self.rates.loop_latency - 2.0 * self.rates.arithmetic_latency;
            let loops = edges.iter().any(|edge| cfg.position[edge.target] <= cfg.position[last]);
            end = end.max(self.ready[*condition]) + if loops { taken } else { taken / 2.0 };
        }
        for edge in terminator.edges() {
            end = end.max(self.awaited_on(edge, last));
        }
        for edge in terminator.edges() {
            self.starts[edge.target] = self.starts[edge.target].max(end);
        }
        (end - start) / f64::from(region.copies)
    }

    fn pass(&mut self, edge: &Edge) {
        let times: Vec<f64> = edge.args.iter().map(|&arg| self.ready[arg]).collect();
        for (&param, time) in self.function.blocks[edge.target].params.iter().zip(times) {
            self.ready[param] = self.ready[param].max(time);
        }
    }

    /// When the values that a loop needs are ready, if the edge starts a turn of one.
    fn awaited_on(&self, edge: &Edge, from: Block) -> f64 {
        let cfg = &self.steps.cfg;
        let Some(index) = cfg.loop_of[edge.target].filter(|&index| cfg.loops[index].header == edge.target) else {
            return 0.0;
        };
        let body = if cfg.in_loop(from, index) { &[] } else { &cfg.order[cfg.loops[index].span.clone()] };
        let insts = body.iter().flat_map(|&block| &self.function.blocks[block].insts);
        let used = insts.flat_map(|&inst| &self.function.insts[inst].args);
        used.chain(&edge.args).map(|&value| self.ready[value]).fold(0.0, f64::max)
    }

    fn step(&mut self, step: &PtxStep) {
        let function = self.function;
        let results = || step.work(function).flat_map(|data| &data.results);
        // In a later turn of a loop, the step's own results still have the times of the turn before.
        for &result in results() {
            self.ready[result] = 0.0;
        }
        let operands = step.work(function).flat_map(|data| &data.args);
        let mut start = operands.map(|&arg| self.ready[arg]).fold(self.floor, f64::max);
        let mut latency = self.latency(step);
        for data in step.work(function) {
            if let Some((earliest, own)) = self.access(data, start) {
                start = earliest;
                latency = own;
            }
        }
        if let Some(pause) = self.pause(step) {
            self.floor = self.drain().max(start) + pause;
            start = self.floor;
            latency = 0.0;
        } else if step.class.slots() > 0 {
            self.issues.push((start, self.issue_cycles(step)));
        }
        for &result in results() {
            self.ready[result] = start + latency;
        }
        self.horizon = self.horizon.max(start + latency);
    }

    /// Issues the waiting steps in the order in which they can start, and gives the end.
    fn drain(&mut self) -> f64 {
        self.issues.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.issues.drain(..).fold(self.floor, |clock, (start, cycles)| clock.max(start) + cycles)
    }

    /// How long a step holds up everything after it, if it does.
    fn pause(&self, step: &PtxStep) -> Option<f64> {
        let awaits_products = |data: &InstData| {
            let wait = TransferOp::Order(AsyncOrder::ProductWait { pending: 0 });
            data.op == Op::Intrinsic(Intrinsic::Transfer(wait))
        };
        let nanoseconds = |data: &InstData| match data.op {
            Op::Intrinsic(Intrinsic::System(SystemOp::Sleep)) => self.steps.constant(self.function, data.args[0]),
            _ => None,
        };
        if let Some(asleep) = step.work(self.function).find_map(nanoseconds) {
            Some(asleep.min(MAX_SLEEP_NS) as f64 / 1000.0 * self.rates.clock_mhz)
        } else if step.class.kind() == InstructionKind::Barrier {
            Some(self.rates.barrier_latency)
        } else if has_a_branch(step) {
            Some(self.latency(step) + self.rates.loop_latency)
        } else if step.work(self.function).any(awaits_products) {
            Some(self.rates.warpgroup_latency)
        } else {
            None
        }
    }

    fn latency(&self, step: &PtxStep) -> f64 {
        use InstructionKind::*;
        let rates = self.rates;
        let slots = f64::from(step.class.slots());
        // About half of the instructions that one step becomes depend on each other.
        let sequence = |each: f64| (slots / 2.0).ceil() * each;
        match step.class.kind() {
            Warpgroup => 0.0,
            Tensor | TensorFp64 => rates.tensor_latency,
            Shuffle => rates.shuffle_latency,
            Texture => self.load_latency + rates.l1_latency,
            Fp64 => sequence(rates.fp64_latency),
            SpecialFp64 => rates.special_latency + sequence(rates.fp64_latency),
            Special | Rounded | Conversion | FloatToDouble | DoubleToFloat => {
                rates.special_latency + (slots / 2.0).floor() * rates.arithmetic_latency
            }
            Quotient => slots * rates.arithmetic_latency,
            _ => sequence(rates.arithmetic_latency),
        }
    }

    /// A warp has one of the four tensor cores, and waits its turn there.
    fn issue_cycles(&self, step: &PtxStep) -> f64 {
        let slots = f64::from(step.class.slots());
        let in_tensor_core = |flops_per_cycle: f64| 4.0 * slots * TENSOR_SLOT_FLOPS as f64 / flops_per_cycle;
        match step.class.kind() {
            InstructionKind::Tensor => in_tensor_core(self.rates.tensor_flops_per_cycle),
            InstructionKind::Warpgroup => in_tensor_core(self.rates.warpgroup_flops_per_cycle),
            _ => slots,
        }
    }

    /// The start and the latency of an access to memory.
    fn access(&mut self, data: &InstData, start: f64) -> Option<(f64, f64)> {
        let rates = self.rates;
        let (space, reads, is_read_only) = match &data.op {
            Op::Load(access) => (access.space, true, access.read_only),
            Op::Store(access) | Op::Atomic(access, _) => (access.space, false, false),
            Op::Intrinsic(Intrinsic::Matrix(MatrixOp::LoadFragment(fragment))) => (fragment.space, true, false),
            Op::Intrinsic(Intrinsic::Matrix(MatrixOp::LoadTiles { .. })) => (Space::Shared, true, false),
            _ => return None,
        };
        let is_global = match space {
            Space::Const | Space::Param if self.steps.is_fixed(self.function, data.args[0]) => {
                return Some((start, 0.0));
            }
            Space::Const | Space::Param => return Some((start, rates.shared_latency)),
            Space::Generic | Space::Global => true,
            Space::Shared | Space::Local => false,
        };
        let store = &mut self.stores[usize::from(is_global)];
        let mut start = store.filter(|_| !is_read_only).map_or(start, |store| start.max(store));
        if !reads {
            *store = Some(start);
            return Some((start, if is_global { rates.l2_latency } else { 2.0 * rates.shared_latency }));
        }
        if !is_global {
            return Some((start, rates.shared_latency));
        }
        let words: u32 = data.results.iter().map(|&result| self.function.types[result].bytes().div_ceil(4)).sum();
        while self.loads.iter().map(|load| load.1).sum::<u32>() + words > self.words_in_flight
            && let Some((ready, _)) = self.loads.pop_front()
        {
            start = start.max(ready);
        }
        self.loads.push_back((start + self.load_latency, words));
        Some((start, self.load_latency))
    }
}
