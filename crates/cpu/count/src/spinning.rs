//! Finds the loops that only wait. How often they turn depends on the schedule, so they are neither counted nor timed.

use rustc_hash::FxHashSet;
use softwarp_ir::cfg::Cfg;
use softwarp_ir::dataflow::until_stable;
use softwarp_ir::{Block, Edge, EntityVec, Function, InstData, Intrinsic, Op, Space, Terminator, Value};

pub fn spinning_blocks(function: &Function, cfg: &Cfg) -> EntityVec<Block, bool> {
    let mut spins = EntityVec::filled(false, function.blocks.len());
    for body in loops(function, cfg).filter(|body| body.tests_mbarrier() || body.polls_memory()) {
        for &block in body.blocks {
            spins[block] = true;
        }
    }
    spins
}

/// The blocks from which a thread may enter a loop that waits for a value in global memory.
pub fn before_polling(function: &Function, cfg: &Cfg) -> FxHashSet<Block> {
    let entries = |body: LoopBody| {
        Vec::from_iter(cfg.predecessors[body.blocks[0]].iter().copied().filter(|from| !body.blocks.contains(from)))
    };
    // A loop that tests before its first turn has a block of its own on the way in, which only some schedules reach.
    let deciding = |block: Block| match (&function.blocks[block].terminator, &cfg.predecessors[block][..]) {
        (Terminator::Jump(_), &[test]) => test,
        _ => block,
    };
    loops(function, cfg).filter(LoopBody::polls_memory).flat_map(entries).map(deciding).collect()
}

/// Whether any loop waits for a value in global memory.
pub fn polls_memory(function: &Function, cfg: &Cfg) -> bool {
    loops(function, cfg).any(|body| body.polls_memory())
}

struct LoopBody<'a> {
    function: &'a Function,
    /// The header comes first.
    blocks: &'a [Block],
    has_inner_loop: bool,
}

fn loops<'a>(function: &'a Function, cfg: &'a Cfg) -> impl Iterator<Item = LoopBody<'a>> {
    cfg.loops.iter().enumerate().map(move |(index, found)| {
        let blocks = &cfg.order[found.span.clone()];
        LoopBody { function, blocks, has_inner_loop: blocks.iter().any(|&block| cfg.loop_of[block] != Some(index)) }
    })
}

fn is_work(op: &Op) -> bool {
    matches!(op, Op::Intrinsic(Intrinsic::Matrix(_) | Intrinsic::Transfer(_) | Intrinsic::Texture(_)))
        || op.access().is_some()
}

impl LoopBody<'_> {
    fn insts(&self) -> impl Iterator<Item = &InstData> {
        let insts = self.blocks.iter().flat_map(|&block| &self.function.blocks[block].insts);
        insts.map(|&inst| &self.function.insts[inst])
    }

    fn work(&self) -> impl Iterator<Item = &InstData> {
        self.insts().filter(|data| is_work(&data.op))
    }

    fn tests_mbarrier(&self) -> bool {
        self.work().next().is_some() && self.work().all(|data| data.op.is_phase_test())
    }

    /// All its work is to read, and its turns are alike: what one hands to the next, such as a growing delay, decides
    /// neither an address nor the loop's end, and is dropped afterwards.
    fn polls_memory(&self) -> bool {
        if self.has_inner_loop
            || self.work().next().is_none()
            || !self.work().all(|data| self.reads_global_memory(data))
        {
            return false;
        }
        let state = self.derived_from(self.recurrences());
        // Nearly every loop that only reads ends here, without a search of the whole function.
        if self.work().flat_map(|data| &data.args).any(|arg| state.contains(arg)) {
            return false;
        }
        let mut matters: Vec<Value> = Vec::new();
        for (block, data) in self.function.blocks.iter() {
            let exits = data.terminator.edges().iter().filter(|edge| !self.blocks.contains(&edge.target));
            if !self.blocks.contains(&block) {
                matters.extend(data.insts.iter().flat_map(|&inst| &self.function.insts[inst].args));
                matters.extend(data.terminator.uses());
            } else if let Terminator::Branch(condition, _) = data.terminator {
                matters.extend(exits.flat_map(|edge| edge.args.iter().copied().chain([condition])));
            }
        }
        !matters.iter().any(|value| state.contains(value))
    }

    /// The header's parameters that depend on their own earlier values.
    fn recurrences(&self) -> impl Iterator<Item = Value> {
        let header = self.blocks[0];
        let is_recurrent = move |&(index, param): &(usize, Value)| {
            let derived = self.derived_from([param].into_iter());
            self.edges().any(|edge| edge.target == header && derived.contains(&edge.args[index]))
        };
        self.function.blocks[header].params.iter().copied().enumerate().filter(is_recurrent).map(|(_, param)| param)
    }

    fn edges(&self) -> impl Iterator<Item = &Edge> {
        self.blocks.iter().flat_map(|&block| self.function.blocks[block].terminator.edges())
    }

    /// An atomic operation with a zero is a read, or the attempt to take a lock.
    fn reads_global_memory(&self, data: &InstData) -> bool {
        let is_zero =
            |value| self.function.instructions().any(|data| data.op == Op::Const(0) && data.results[0] == value);
        let is_global = data.op.access().is_some_and(|access| matches!(access.space, Space::Generic | Space::Global));
        match data.op {
            Op::Load(_) => is_global,
            Op::Atomic(..) => is_global && is_zero(data.args[1]),
            _ => false,
        }
    }

    /// The `sources`, and the loop's values that depend on them.
    fn derived_from(&self, sources: impl Iterator<Item = Value>) -> FxHashSet<Value> {
        let mut derived: FxHashSet<Value> = sources.collect();
        until_stable(|| {
            let before = derived.len();
            for data in self.insts() {
                if data.args.iter().any(|arg| derived.contains(arg)) {
                    derived.extend(data.results.iter().copied());
                }
            }
            for edge in self.edges() {
                for (arg, &param) in edge.args.iter().zip(&self.function.blocks[edge.target].params) {
                    if derived.contains(arg) {
                        derived.insert(param);
                    }
                }
            }
            derived.len() > before
        });
        derived
    }
}
