//! The time that a launch, a copy or a library's call would take on a card.

mod caches;
mod demand;
mod fit;
mod library;

use std::fmt;

use serde::Serialize;
use softwarp_card::{Attribute, Card, Rates};

pub use self::demand::{Demand, Estimate};
use self::fit::Fit;
pub use self::library::LibraryEstimate;
use crate::record::{Direction, Transfer};
use crate::rules::WARP_SIZE;

/// Grows whenever the model or its figures change. Only estimates of one revision can be compared.
pub const REVISION: u32 = 4;

/// A time that was neither measured nor estimated. It spreads through sums, and JSON leaves it out.
pub const UNKNOWN: f64 = f64::NAN;

/// Atomic operations within a span of this many bytes take turns.
pub const ATOMIC_SPAN_BYTES: u64 = 512;

/// A card, and the rates that its work is priced at.
#[derive(Clone, Debug)]
pub struct Model {
    pub card: Card,
    pub rates: Rates,
    fit: Fit,
}

/// What comes before a launch in its stream, which decides what starting it costs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// Nothing, or something that lets the device run dry.
    #[default]
    Alone,
    /// Another launch, which hides most of the cost.
    Queued,
    InGraph,
}

impl Start {
    pub const ALL: [Self; 3] = [Self::Alone, Self::Queued, Self::InGraph];
}

impl Model {
    /// A card without measured rates borrows the standard card's, scaled to its size and its clocks. That is good
    /// enough to choose and rank advice, and no more: see [`Self::estimates_time`].
    pub fn new(card: Card) -> Self {
        let rates = card.rates.clone().unwrap_or_else(|| borrowed_rates(&card));
        Self { fit: Fit::of(&card), card, rates }
    }

    /// Whether the model's times may be shown.
    pub fn estimates_time(&self) -> bool {
        self.card.rates.is_some()
    }

    /// `ms` if it may be shown, and otherwise [`UNKNOWN`].
    pub fn shown(&self, ms: f64) -> f64 {
        if self.estimates_time() { ms } else { UNKNOWN }
    }

    /// Over programs that the model was not tuned on, for a card on which they have been timed.
    pub fn median_error(&self) -> Option<f64> {
        fit::median_error(&self.card)
    }

    /// What work that runs for `running_us` adds to its stream.
    pub fn launched_us(&self, running_us: f64, start: Start) -> f64 {
        match start {
            Start::Alone => self.rates.launch_us + running_us,
            Start::Queued => self.rates.queued_launch_us.max(self.rates.launch_gap_us + running_us),
            Start::InGraph => self.rates.graph_launch_us + running_us,
        }
    }

    pub fn fp32_flops_per_us(&self) -> f64 {
        2.0 * WARP_SIZE as f64 / self.rates.fp32_cycles * self.rates.multiprocessors * self.rates.clock_mhz
    }

    pub fn fp64_flops_per_us(&self) -> f64 {
        self.fp32_flops_per_us() * self.rates.fp32_cycles / self.rates.fp64_cycles
    }

    /// On 16 bits, with the fastest instruction.
    pub fn tensor_flops_per_us(&self) -> f64 {
        self.rates.warpgroup_flops_per_cycle * self.rates.multiprocessors * self.rates.clock_mhz
    }

    pub fn tensor_fp64_flops_per_us(&self) -> f64 {
        self.rates.tensor_fp64_flops_per_cycle * self.rates.multiprocessors * self.rates.clock_mhz
    }

    pub fn transfer_us(&self, transfer: &Transfer) -> f64 {
        let rate = match (transfer.direction, transfer.pageable) {
            (Direction::HostToDevice, false) => self.rates.pinned_upload_bytes_per_us,
            (Direction::HostToDevice, true) => self.rates.pageable_upload_bytes_per_us,
            (Direction::DeviceToHost, false) => self.rates.pinned_download_bytes_per_us,
            (Direction::DeviceToHost, true) | (Direction::HostToHost, _) => self.rates.pageable_download_bytes_per_us,
            (Direction::DeviceToDevice, _) => self.rates.dram_bytes_per_us / 2.0,
        };
        self.rates.copy_us + transfer.bytes as f64 / rate
    }

    pub fn fill_us(&self, bytes: u64) -> f64 {
        self.rates.launch_us + bytes as f64 / self.rates.dram_bytes_per_us
    }
}

impl Default for Model {
    fn default() -> Self {
        Self::new(Card::standard().clone())
    }
}

fn borrowed_rates(card: &Card) -> Rates {
    let standard = Card::standard();
    let rates = standard.rates.clone().expect("the standard card has rates");
    let size = f64::from(card.multiprocessors()) / rates.multiprocessors;
    Rates {
        multiprocessors: card.multiprocessors().into(),
        clock_mhz: f64::from(card.limit(Attribute::ClockRate).max(1)) / 1000.0,
        dram_bytes_per_us: rates.dram_bytes_per_us * card.peak_bytes_per_us().max(1.0) / standard.peak_bytes_per_us(),
        l2_bytes: card.limit(Attribute::L2CacheSize).max(1).into(),
        l2_bytes_per_us: rates.l2_bytes_per_us * size,
        l2_load_lines_per_us: rates.l2_load_lines_per_us * size,
        l2_store_lines_per_us: rates.l2_store_lines_per_us * size,
        l2_store_bytes_per_us: rates.l2_store_bytes_per_us * size,
        l1_bytes: card.limit(Attribute::MaxSharedMemoryPerMultiprocessor).max(1).into(),
        blocks_per_us: rates.blocks_per_us * size,
        ..rates
    }
}

/// What can bound a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Launch,
    Blocks,
    Latency,
    Dram,
    Bus,
    L2,
    L1,
    Constant,
    BulkCopies,
    Issue,
    Fp64,
    Special,
    Tensor,
    Atomics,
}

impl fmt::Display for Bound {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Launch => "launch cost",
            Self::Blocks => "starting blocks",
            Self::Latency => "latency",
            Self::Dram => "memory bandwidth",
            Self::Bus => "bus to the host",
            Self::L2 => "L2 bandwidth",
            Self::L1 => "L1/shared memory",
            Self::Constant => "constant cache",
            Self::BulkCopies => "small bulk copies",
            Self::Issue => "instruction rate",
            Self::Fp64 => "FP64 rate",
            Self::Special => "special functions",
            Self::Tensor => "tensor cores",
            Self::Atomics => "atomics",
        })
    }
}
