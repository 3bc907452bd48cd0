//! Watches the blocks of one launch.

use std::sync::Arc;

use parking_lot::Mutex;
use softwarp_ir::intrinsic::TransferOp;
use softwarp_ir::intrinsic::transfer::Route;
use softwarp_ir::layout::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, WINDOW_SIZE};
use softwarp_ir::{Intrinsic, Op, Space};
use softwarp_profile::fragments;
use softwarp_profile::rules::{Action, Memory, WORD_BYTES, lanes, local_counters};
use softwarp_profile::{Counter, Work};
use softwarp_semantics::{
    BlockMemory, BlockObserver, Call, Completion, LaneMask, Lanes, Launch, LaunchObserver, MbarrierEvent, Transfer,
    lanes_where,
};

use crate::locality::is_traced;
use crate::pattern::{Addresses, Patterns};
use crate::pipeline::BlockPipeline;
use crate::plan::{Addressing, CountPlan, CountedAccess};
use crate::sample::BlockSample;
use crate::tally::Tally;

#[derive(Clone)]
pub struct LaunchCounter {
    plan: Arc<CountPlan>,
    grid: [u32; 3],
    warps: usize,
    sample: Option<BlockSample>,
    /// What has been handed in: of the blocks that stand for themselves, and of those that stand for more.
    totals: Arc<Mutex<[Option<Tally>; 2]>>,
}

impl LaunchCounter {
    pub fn new(plan: Arc<CountPlan>, launch: &Launch, sample: Option<BlockSample>) -> Self {
        Self { plan, grid: launch.grid, warps: launch.warps_per_block() as usize, sample, totals: Arc::default() }
    }

    /// The parts of a [`Work`] that were counted. To be called when the launch has ended.
    pub fn finish(&self) -> Work {
        let [total, standing_in] = std::mem::take(&mut *self.totals.lock());
        let mut total = total.unwrap_or_else(|| Tally::new(&self.plan));
        if let (Some(mut tally), Some(sample)) = (standing_in, &self.sample) {
            tally.scale(|count| sample.extrapolate(count));
            total.merge(tally);
        }
        Work { sampled_blocks: self.sample.as_ref().map(BlockSample::blocks), ..total.finish(&self.plan) }
    }
}

impl LaunchObserver for LaunchCounter {
    fn block_observer(&self) -> Box<dyn BlockObserver> {
        Box::new(BlockCounter {
            launch: self.clone(),
            tally: Tally::new(&self.plan),
            patterns: self.plan.operands.iter().map(|_| None).collect(),
            is_traced: false,
            stands_in: false,
            warp: 0,
            warp_weights: vec![0; self.warps],
            pipeline: BlockPipeline::default(),
        })
    }

    fn watches_synchronisation(&self) -> bool {
        false
    }

    fn chosen_clusters(&self) -> Option<Arc<[u64]>> {
        self.sample.as_ref().map(|sample| sample.clusters.clone())
    }
}

struct BlockCounter {
    launch: LaunchCounter,
    tally: Tally,
    /// For each operand.
    patterns: Vec<Option<Box<Patterns>>>,
    is_traced: bool,
    /// Whether the blocks in the tally stand for others too.
    stands_in: bool,
    /// Of the current probe.
    warp: usize,
    warp_weights: Vec<u64>,
    pipeline: BlockPipeline,
}

impl BlockObserver for BlockCounter {
    fn start(&mut self, index: [u32; 3]) {
        let stands_in = self.launch.sample.as_ref().is_some_and(|sample| !sample.is_edge(index));
        if stands_in != self.stands_in {
            self.hand_in();
            self.tally = Tally::new(&self.launch.plan);
            self.stands_in = stands_in;
        }
        self.is_traced = self.launch.sample.is_some() || is_traced(index, self.launch.grid);
    }

    fn finish(&mut self, counters: &[u64]) {
        self.tally.add_block(&self.launch.plan, counters, &self.warp_weights);
        self.warp_weights.fill(0);
        self.pipeline.end_block(&mut self.tally.pipeline);
        if self.is_traced {
            self.tally.traces.end_block();
        }
    }

    fn probe(&mut self, site: u32, warp: u32, active: LaneMask, args: &[Lanes], _: &mut [Lanes], _: &BlockMemory) {
        let probe = &self.launch.plan.probes[site as usize];
        self.warp = warp as usize;
        self.warp_weights[self.warp] += probe.weight;
        if probe.ticks > 0 || probe.event.is_some() {
            self.pipeline.advance(self.warp, probe.ticks, probe.event);
        }
        let mut args = args;
        for operand in probe.operands.clone() {
            let values = &args[0];
            let taken = match self.launch.plan.operands[operand].addressing {
                Addressing::Lanes(chosen) => {
                    self.request(operand, active & chosen, values);
                    1
                }
                Addressing::Sized => {
                    self.request(operand, lanes_where(active, |lane| args[1][lane] != 0), values);
                    2
                }
                Addressing::Fragment(fragment) => {
                    let lane = active.trailing_zeros() as usize;
                    let pitch = args[1][lane] * fragment.element.bits() as u64 / 8;
                    for request in fragments::requests(&fragment) {
                        let lanes = LaneMask::MAX >> (32 - request.lanes);
                        self.request(operand, lanes, &request.addresses(values[lane], pitch));
                    }
                    2
                }
            };
            args = &args[taken..];
        }
    }

    /// Bulk copies go through no lanes, so they count only bytes.
    fn copy_issue(&mut self, call: &Call, transfer: &Transfer, completion: Completion) {
        let Op::Intrinsic(Intrinsic::Transfer(TransferOp::Bulk { route, .. } | TransferOp::Tensor { route, .. })) =
            call.data.op
        else {
            return;
        };
        if let Completion::Barrier(barrier) = completion {
            self.pipeline.copy_reports_to(barrier);
        }
        if transfer.space != Space::Global {
            return;
        }
        if transfer.writes && repeats_earlier_lane(call, transfer.lane) {
            return;
        }
        // A multicast is reported for each destination, and read once.
        let destinations = match route {
            Route::Multicast => call.args[call.args.len() - 1][transfer.lane].count_ones().max(1),
            _ => 1,
        };
        let (action, counter) = match transfer.writes {
            true => (Action::Store, Counter::BulkStoreBytes),
            false => (Action::Load, Counter::BulkLoadBytes),
        };
        let plan = &self.launch.plan;
        let line = plan.line_of[call.data.loc];
        self.tally.counters(line)[counter] += transfer.len / u64::from(destinations);
        let is_linear = matches!(call.data.op, Op::Intrinsic(Intrinsic::Transfer(TransferOp::Bulk { .. })));
        self.tally.counters(line)[Counter::LinearBulkCopies] += u64::from(is_linear && route != Route::Multicast);
        if self.is_traced {
            // Each such instruction is a site after those of the probes.
            let site = plan.accesses.len() + call.inst.0 as usize;
            let run = transfer.address..transfer.address.saturating_add(transfer.len);
            self.tally.traces.add_run(site, &CountedAccess::plain(line, action, 0), run);
        }
    }

    fn mbarrier(&mut self, _: &Call, _: LaneMask, barrier: u32, event: MbarrierEvent) {
        if event == MbarrierEvent::ArriveAfterCopies {
            self.pipeline.copy_reports_to(barrier);
        }
    }

    fn mbarrier_phase(&mut self, barrier: u32) {
        self.pipeline.phase_ended(barrier);
    }
}

impl BlockCounter {
    #[inline]
    fn request(&mut self, operand: usize, active: LaneMask, values: &Lanes) {
        match self.launch.plan.operands[operand].space {
            _ if active == 0 => {}
            Space::Generic => self.generic(operand, active, values),
            Space::Local => self.local(operand, active, values),
            Space::Shared => self.record(operand, Addresses { memory: Memory::Shared, active, values }),
            _ => self.record(operand, Addresses { memory: Memory::Global, active, values }),
        }
    }

    #[inline]
    fn record(&mut self, operand: usize, addresses: Addresses<'_>) {
        let plan = &*self.launch.plan;
        let tally = &mut self.tally;
        let numbers = || plan.operands[operand].accesses.clone();
        let patterns = self.patterns[operand].get_or_insert_default();
        patterns.record(addresses, |addresses, times| tally.price(&plan.accesses[numbers()], addresses, times));
        if self.is_traced && addresses.memory == Memory::Global {
            for (site, access) in numbers().map(|number| (number, &plan.accesses[number])) {
                tally.traces.add(site, access, &access.request(addresses), self.warp, self.launch.warps);
            }
        }
    }

    /// Each window that the lanes point into gets a request of its own.
    fn generic(&mut self, operand: usize, active: LaneMask, values: &Lanes) {
        let numbers = self.launch.plan.operands[operand].accesses.clone();
        let offset = self.launch.plan.accesses[numbers.start].offset;
        let within = |window: u64| {
            let inside =
                lanes(active).filter(|&lane| values[lane].wrapping_add(offset).wrapping_sub(window) < WINDOW_SIZE);
            inside.fold(0, |mask: LaneMask, lane| mask | 1 << lane)
        };
        let shared = within(SHARED_WINDOW);
        let local = within(LOCAL_WINDOW);
        let global = active & !(shared | local | within(PARAM_WINDOW));
        for (memory, active) in [(Memory::Global, global), (Memory::Shared, shared)] {
            if active != 0 {
                self.record(operand, Addresses { memory, active, values });
            }
        }
        if local != 0 {
            self.local(operand, local, values);
        }
    }

    /// Local memory is interleaved, so that one word of all the lanes makes a line.
    fn local(&mut self, operand: usize, active: LaneMask, values: &Lanes) {
        let mut distinct = 0;
        let mut rest = active;
        while rest != 0 {
            let address = values[rest.trailing_zeros() as usize];
            rest &= !lanes_where(rest, |lane| values[lane] == address);
            distinct += 1;
        }
        let plan = &self.launch.plan;
        for access in &plan.accesses[plan.operands[operand].accesses.clone()] {
            let [requests, bytes, lines] = local_counters(access.action);
            let counters = self.tally.counters(access.line);
            counters[requests] += 1;
            counters[bytes] += u64::from(active.count_ones() * access.size);
            counters[lines] += distinct * u64::from(access.size).div_ceil(WORD_BYTES);
        }
    }

    /// Prices the patterns that are remembered, and adds the tally to the launch's.
    fn hand_in(&mut self) {
        let plan = &*self.launch.plan;
        let mut tally = std::mem::take(&mut self.tally);
        for (operand, patterns) in plan.operands.iter().zip(&mut self.patterns) {
            let accesses = &plan.accesses[operand.accesses.clone()];
            if let Some(patterns) = patterns.take() {
                patterns.flush(|addresses, times| tally.price(accesses, addresses, times));
            }
        }
        match &mut self.launch.totals.lock()[usize::from(self.stands_in)] {
            Some(total) => total.merge(tally),
            total => *total = Some(tally),
        }
    }
}

impl Drop for BlockCounter {
    fn drop(&mut self) {
        self.hand_in();
    }
}

/// Lanes that ask for the same store, as all of a warp's do in CUTLASS, make one. Each reduction is carried out.
fn repeats_earlier_lane(call: &Call, lane: usize) -> bool {
    let is_store = matches!(
        call.data.op,
        Op::Intrinsic(Intrinsic::Transfer(
            TransferOp::Bulk { reduction: None, .. } | TransferOp::Tensor { reduction: None, .. }
        ))
    );
    let is_same = |other: usize| call.args.iter().all(|values| values[other] == values[lane]);
    is_store && (0..lane).any(|other| call.active >> other & 1 != 0 && is_same(other))
}
