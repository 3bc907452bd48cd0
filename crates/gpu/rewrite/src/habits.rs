//! Carries over from the IR what decides how an access counts towards races.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use softwarp_analysis::conditional_use::{self, UsePoint};
use softwarp_analysis::memory_op::{Action, MemoryOp};
use softwarp_analysis::uses::UseGraph;
use softwarp_analysis::{KernelAnalysis, polling};
use softwarp_ir::{Inst, Intrinsic, Kernel, Op as Primitive, Value};
use softwarp_ptx::isa::BitFlow;

use crate::access::{Space, ThreadAccess};
use crate::body::{Body, Op};
use crate::lowering::LoweredKernel;
use crate::origins::{AddressRoot, Origins};
use crate::steering::steering_bytes;

/// A read with more use points than this counts at once, since each point repeats the code that stamps it.
const MAX_USE_POINTS: usize = 16;

/// When a value that a thread may drop turns out to be used by an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UseCondition {
    Reached,
    /// The instruction's guard holds.
    Executed,
    /// It is a select, whose condition has this value.
    Selected(bool),
}

/// All by the numbers of instructions of the kernel's own body.
#[derive(Clone, Debug, Default)]
pub struct Habits {
    /// Accesses that cannot race in shared memory.
    pub race_free: FxHashSet<u32>,
    /// Atomic operations whose results nothing uses.
    pub unused: FxHashSet<u32>,
    /// Loads that count only where their value is used.
    pub deferred: FxHashSet<u32>,
    /// For each instruction, those loads.
    pub uses: FxHashMap<u32, Vec<(u32, UseCondition)>>,
    /// Whether a barrier lies in a loop.
    pub repeats_barriers: bool,
    /// See [`steering_bytes`].
    pub steering: Option<Vec<Range<usize>>>,
    /// The conditions of the selects that decide whether a deferred load counts.
    choices: Vec<Value>,
    /// Loads that only make the first guess of a compare-and-swap.
    seeds: FxHashSet<u32>,
    /// The memory that some thread polls. Without a root it is all of a space.
    polled: Vec<(Space, Option<AddressRoot>)>,
}

impl Habits {
    pub fn of(body: &Body, lowered: &LoweredKernel, analysis: &KernelAnalysis, origins: &Origins) -> Self {
        let function = &lowered.kernel.functions[Kernel::ENTRY];
        let graph = UseGraph::new(function);
        let polls = polling::reads(&graph);
        // What an instruction that the IR lacks does with a value, or with shared memory, is not known.
        let is_whole = body.ops().all(Op::can_be_lowered);
        let mut habits = Self::default();
        for &inst in graph.cfg.order.iter().flat_map(|&block| &function.blocks[block].insts) {
            let data = &function.insts[inst];
            let is_barrier = matches!(data.op, Primitive::Intrinsic(Intrinsic::Barrier { .. }));
            habits.repeats_barriers |= is_barrier && graph.cfg.loop_of[graph.block_of(inst)].is_some();
            let number = lowered.number(data.loc);
            let access = body.op(number).and_then(|op| op.accesses.first());
            let (Some(memory), Some(access)) = (MemoryOp::of(function, data), access) else { continue };
            if polls.contains(&inst) {
                let root = origins.root(access).filter(|root| !matches!(root, AddressRoot::Loaded { .. }));
                habits.polled.push((origins.space(access), root.cloned()));
            }
            if !is_whole {
                continue;
            }
            if analysis.race_free.contains(&inst) {
                habits.race_free.insert(number);
            }
            if memory.action == Action::Load && polling::seeds_compare_exchange(&graph, inst) {
                habits.seeds.insert(number);
            } else if memory.action == Action::Load && !memory.is_strong() && memory.size() == u64::from(access.size) {
                habits.defer(&graph, lowered, body, inst);
            } else if memory.writes() && data.results.iter().all(|&result| graph.users(result).is_empty()) {
                habits.unused.insert(number);
            }
        }
        if is_whole && !body.ops().any(|op| op.reads_any(&["%smid", "%warpid"])) {
            habits.steering = steering_bytes(&graph, std::mem::take(&mut habits.choices));
        }
        habits
    }

    fn defer(&mut self, graph: &UseGraph, lowered: &LoweredKernel, body: &Body, load: Inst) {
        let number = |inst: Inst| lowered.number(graph.function.insts[inst].loc);
        let place = |point: UsePoint| {
            let (at, condition) = match point {
                UsePoint::Before(inst) => (number(inst), UseCondition::Executed),
                UsePoint::Branch(block) => (lowered.number(graph.function.blocks[block].loc), UseCondition::Reached),
                UsePoint::Selected(inst, side) => (number(inst), UseCondition::Selected(side)),
            };
            // Other instructions than a select can be lowered to one.
            let is_select = body.op(at)?.bit_flow() == BitFlow::Selects;
            let is_hidden = matches!(condition, UseCondition::Selected(_)) && !is_select;
            Some((at, if is_hidden { UseCondition::Reached } else { condition }))
        };
        let found = conditional_use::analyse(graph, load).filter(|found| found.points.len() <= MAX_USE_POINTS);
        let Some(found) = found else { return };
        let Some(points) = found.points.iter().copied().map(place).collect::<Option<Vec<_>>>() else { return };
        for point in &found.points {
            if let UsePoint::Selected(select, _) = *point {
                self.choices.push(graph.function.insts[select].args[0]);
            }
        }
        self.deferred.insert(number(load));
        for (at, condition) in points {
            self.uses.entry(at).or_default().push((number(load), condition));
        }
    }

    pub fn is_polled(&self, origins: &Origins, access: &ThreadAccess) -> bool {
        self.polled.iter().any(|(space, root)| match root {
            Some(root) => origins.root(access) == Some(root),
            None => [origins.space(access), Space::Generic].contains(space),
        })
    }

    /// Whether it is atomic, or counts as such.
    pub fn synchronises(&self, origins: &Origins, access: &ThreadAccess) -> bool {
        access.is_atomic || self.is_seed(access) || (access.is_volatile && self.is_polled(origins, access))
    }

    pub fn is_seed(&self, access: &ThreadAccess) -> bool {
        self.seeds.contains(&access.instruction)
    }
}
