//! `--engine auto`: interprets a kernel until that has cost a fair share of compiling it.
//!
//! A launch that looks large is compiled at once. Since loops can hide any amount of work, the interpreter is also
//! timed, and the switch can come between two blocks of a launch.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use softwarp_ir::Kernel;
use softwarp_ir::cfg::Cfg;
use softwarp_jit::Variant;
use softwarp_semantics::{BlockState, Executable, Fault, Launch, Position, Progress, Threads};

use super::compiler::Jit;
use crate::report;

/// What the interpreter takes for one instruction of one warp.
const NANOSECONDS_PER_STEP: u64 = 30;

/// About a third of the time that compiling takes, since the cache repays it in later runs.
const BUDGET_NANOSECONDS: u64 = 10_000_000;
const BUDGET_NANOSECONDS_PER_INSTRUCTION: u64 = 100_000;

/// The turns assumed of a loop, and the deepest nesting that multiplies them.
const TURNS: u64 = 16;
const MAX_DEPTH: u32 = 2;

pub struct Tiered {
    jit: Arc<Jit>,
    kernel: Arc<Kernel>,
    variant: Variant,
    interpreted: Arc<dyn Executable>,
    /// The interpreter again, if compiling failed.
    compiled: OnceLock<Arc<dyn Executable>>,
    /// In nanoseconds, like the next two.
    estimate_per_warp: u64,
    budget: u64,
    spent: AtomicU64,
}

impl Tiered {
    pub(super) fn new(jit: Arc<Jit>, kernel: &Arc<Kernel>, variant: Variant, interpreted: Arc<dyn Executable>) -> Self {
        let function = kernel.entry();
        let cfg = Cfg::new(kernel.entry());
        let steps =
            |&block| (function.blocks[block].insts.len() as u64 + 1) * TURNS.pow(cfg.loop_depth(block).min(MAX_DEPTH));
        Self {
            estimate_per_warp: cfg.order.iter().map(steps).sum::<u64>() * NANOSECONDS_PER_STEP,
            budget: BUDGET_NANOSECONDS + function.instructions().count() as u64 * BUDGET_NANOSECONDS_PER_INSTRUCTION,
            spent: AtomicU64::new(0),
            compiled: OnceLock::new(),
            kernel: kernel.clone(),
            jit,
            variant,
            interpreted,
        }
    }

    pub fn for_launch(self: Arc<Self>, launch: &Launch) -> Arc<dyn Executable> {
        if let Some(compiled) = self.compiled.get() {
            return compiled.clone();
        }
        let estimate = launch.blocks().saturating_mul(u64::from(launch.warps_per_block()) * self.estimate_per_warp);
        if estimate.saturating_add(self.spent.load(Ordering::Relaxed)) > self.budget {
            return self.compiled().clone();
        }
        // A seed promises the same schedule again, so no clock may decide.
        if launch.seed.is_some() {
            self.spent.fetch_add(estimate, Ordering::Relaxed);
            return self.interpreted.clone();
        }
        self
    }

    fn compiled(&self) -> &Arc<dyn Executable> {
        self.compiled.get_or_init(|| {
            self.jit.compile(&self.kernel, self.variant).unwrap_or_else(|cause| {
                report::note(format_args!("{cause}. The interpreter runs it, which is much slower"));
                self.interpreted.clone()
            })
        })
    }
}

impl Executable for Tiered {
    fn threads(self: Arc<Self>, launch: &Launch) -> Box<dyn Threads> {
        Box::new(Switching { threads: self.interpreted.clone().threads(launch), undecided: Some(self) })
    }
}

struct Switching {
    threads: Box<dyn Threads>,
    /// `None` once the threads are the compiled ones.
    undecided: Option<Arc<Tiered>>,
}

impl Threads for Switching {
    fn bind(&mut self, block: &mut BlockState) {
        self.threads.bind(block);
    }

    fn start(&mut self, block: &mut BlockState) {
        if let Some(tiered) = self.undecided.take_if(|tiered| tiered.spent.load(Ordering::Relaxed) > tiered.budget) {
            self.threads = tiered.compiled().clone().threads(block.launch());
            self.threads.bind(block);
        }
        self.threads.start(block);
    }

    fn resume(&mut self, block: &mut BlockState) -> Result<Progress, Fault> {
        let Some(tiered) = &self.undecided else { return self.threads.resume(block) };
        let start = Instant::now();
        let progress = self.threads.resume(block);
        tiered.spent.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        progress
    }

    fn positions(&self, block: &BlockState) -> Vec<Position> {
        self.threads.positions(block)
    }
}
