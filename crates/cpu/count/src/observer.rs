//! Watches the blocks of one launch.

use std::sync::Arc;

use parking_lot::Mutex;
use softwarp_ir::layout::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, WINDOW_SIZE};
use softwarp_ir::{Intrinsic, Op, Space};
use softwarp_profile::rules::{Memory, Request, lanes};
use softwarp_profile::work::{Line, Locality};
use softwarp_semantics::{BlockMemory, BlockObserver, Call, Completion, LaneMask, Lanes, LaunchObserver, Transfer};

use crate::instrument::local_counters;
use crate::locality::{Source, is_sampled};
use crate::pattern::{Addresses, Patterns};
use crate::plan::{Access, CountPlan};
use crate::tally::Tally;
use crate::transfers::Packer;

#[derive(Clone)]
pub struct LaunchCounter {
    plan: Arc<CountPlan>,
    grid: [u32; 3],
    /// What the observers that have been dropped counted.
    total: Arc<Mutex<Option<Tally>>>,
}

impl LaunchCounter {
    pub fn new(plan: Arc<CountPlan>, grid: [u32; 3]) -> Self {
        Self { plan, grid, total: Arc::default() }
    }

    /// To be called when the launch has ended.
    pub fn finish(&self) -> (Vec<Line>, Locality) {
        self.total.lock().take().map(|total| total.finish(&self.plan)).unwrap_or_default()
    }
}

impl LaunchObserver for LaunchCounter {
    fn block_observer(&self) -> Box<dyn BlockObserver> {
        Box::new(BlockCounter {
            launch: self.clone(),
            tally: Tally::new(&self.plan),
            patterns: self.plan.operands.iter().map(|_| None).collect(),
            sampled: false,
            packer: Packer::default(),
            packed_line: 0,
        })
    }

    fn watches_synchronisation(&self) -> bool {
        false
    }
}

struct BlockCounter {
    launch: LaunchCounter,
    tally: Tally,
    /// For each operand.
    patterns: Vec<Option<Box<Patterns>>>,
    sampled: bool,
    packer: Packer,
    packed_line: usize,
}

impl BlockObserver for BlockCounter {
    fn start(&mut self, index: [u32; 3]) {
        self.sampled = is_sampled(index, self.launch.grid);
    }

    fn finish(&mut self, counters: &[u64]) {
        self.flush_packer();
        self.tally.add_counts(counters);
        self.tally.sample.end_block();
    }

    fn probe(&mut self, site: u32, _: u32, active: LaneMask, args: &[Lanes], _: &mut [Lanes], _: &BlockMemory) {
        for (operand, values) in self.launch.plan.probes[site as usize].clone().zip(args) {
            match self.launch.plan.operands[operand].space {
                Space::Generic => self.generic(operand, active, values),
                Space::Shared => self.record(operand, Addresses { memory: Memory::Shared, active, values }),
                _ => self.record(operand, Addresses { memory: Memory::Global, active, values }),
            }
        }
    }

    fn intrinsic(&mut self, _: &Call) {
        self.flush_packer();
    }

    fn transfer(&mut self, call: &Call, transfer: &Transfer) {
        if matches!(call.data.op, Op::Intrinsic(Intrinsic::Matrix(_))) {
            self.pack(call, transfer);
        }
    }

    fn copy_issue(&mut self, call: &Call, transfer: &Transfer, _: Completion) {
        self.pack(call, transfer);
    }
}

impl BlockCounter {
    #[inline]
    fn record(&mut self, operand: usize, addresses: Addresses<'_>) {
        let plan = &*self.launch.plan;
        let tally = &mut self.tally;
        let numbers = || plan.operands[operand].accesses.clone();
        let patterns = self.patterns[operand].get_or_insert_default();
        patterns.record(addresses, |addresses, times| price(tally, &plan.accesses[numbers()], addresses, times));
        if self.sampled && addresses.memory == Memory::Global {
            for (number, access) in numbers().map(|number| (number, &plan.accesses[number])) {
                tally.sample.add(Source::Access(number), access.line, access.atomic, &access.request(addresses));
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
        for access in self.launch.plan.accesses[numbers].iter().filter(|_| local != 0) {
            let [requests, bytes] = local_counters(access.action);
            let counters = self.tally.counters(access.line);
            counters[requests] += 1;
            counters[bytes] += u64::from(local.count_ones() * access.size);
        }
    }

    fn pack(&mut self, call: &Call, transfer: &Transfer) {
        self.packed_line = self.launch.plan.line_of[call.data.loc];
        self.packer.add(transfer, |request| price_packed(&mut self.tally, self.packed_line, self.sampled, request));
    }

    fn flush_packer(&mut self) {
        self.packer.flush(|request| price_packed(&mut self.tally, self.packed_line, self.sampled, request));
    }
}

fn price(tally: &mut Tally, accesses: &[Access], addresses: Addresses<'_>, times: u64) {
    for access in accesses.iter() {
        tally.price(access.line, &access.request(addresses), times);
    }
}

fn price_packed(tally: &mut Tally, line: usize, sampled: bool, request: &Request) {
    tally.price(line, request, 1);
    if sampled && request.memory == Memory::Global {
        tally.sample.add(Source::Intrinsics { line, action: request.action }, line, None, request);
    }
}

impl Drop for BlockCounter {
    fn drop(&mut self) {
        let plan = &*self.launch.plan;
        let mut tally = std::mem::take(&mut self.tally);
        for (operand, patterns) in plan.operands.iter().zip(self.patterns.drain(..)) {
            let accesses = &plan.accesses[operand.accesses.clone()];
            if let Some(patterns) = patterns {
                patterns.flush(|addresses, times| price(&mut tally, accesses, addresses, times));
            }
        }
        match &mut *self.launch.total.lock() {
            Some(total) => total.merge(tally),
            total => *total = Some(tally),
        }
    }
}
