//! The time that a launch or a copy would take on a card.
//!
//! Each resource gives a lower bound: the work that it has to do over its measured rate. Resources work side by side
//! but get in each other's way, so the bounds combine as a norm, which is near the largest and above it when several
//! are close. Waiting (a warp's chain of dependent steps, times the waves of blocks) joins them by a softer norm.
//!
//! This is the roofline model with more resources than two. It knows no eviction from caches, no reuse of L1 between
//! blocks, and nothing of how ptxas shortens PTX. `docs/guide/profile.md` gives each term, and the error.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use softwarp_card::occupancy::{BlockNeeds, Occupancy};
use softwarp_card::{Attribute, Card, Rates};

use crate::record::{Direction, Transfer};
use crate::rules::{LINE_BYTES, SECTOR_BYTES, WARP_SIZE};
use crate::work::{Locality, Resources, Shape};
use crate::{Counter, Counters, Work};

/// A time that was neither measured nor estimated. It spreads through sums, and JSON leaves it out.
pub const UNKNOWN: f64 = f64::NAN;

// The three constants below are chosen, not measured. `calibration/mixes.cu` puts them to the test.

/// The exponent of the norm over the resources.
const RESOURCE_NORM: f64 = 4.0;
/// The exponent of the norm over working and waiting.
const WAITING_NORM: f64 = 2.0;
/// The share of a warp's instructions that wait for the one before.
const DEPENDENT_SHARE: f64 = 0.7;

/// Atomic operations within a span of this many bytes take turns.
pub const ATOMIC_SPAN_BYTES: u64 = 512;

/// A card, and the rates that its work is priced at.
#[derive(Clone, Debug)]
pub struct Model {
    pub card: Card,
    pub rates: Rates,
}

impl Model {
    /// A card without measured rates borrows the standard card's, scaled to its size and its clocks. That is good
    /// enough to choose and rank advice, and no more: see [`Self::estimates_time`].
    pub fn new(card: Card) -> Self {
        let rates = card.rates.clone().unwrap_or_else(|| borrowed_rates(&card));
        Self { card, rates }
    }

    /// Whether the model's times may be shown.
    pub fn estimates_time(&self) -> bool {
        self.card.rates.is_some()
    }

    /// `ms` if it may be shown, and otherwise [`UNKNOWN`].
    pub fn shown(&self, ms: f64) -> f64 {
        if self.estimates_time() { ms } else { UNKNOWN }
    }

    /// The median error over the benchmarks, for a card on which they have been timed.
    pub fn median_error(&self) -> Option<f64> {
        let errors: BTreeMap<&str, f64> = serde_json::from_str(include_str!("../calibration/median_errors.json"))
            .expect("the file maps cards to numbers");
        errors.get(self.card.name.as_str()).copied()
    }

    pub fn fp32_flops_per_us(&self) -> f64 {
        2.0 * WARP_SIZE as f64 / self.rates.fp32_cycles * self.rates.multiprocessors * self.rates.clock_mhz
    }

    pub fn fp64_flops_per_us(&self) -> f64 {
        self.fp32_flops_per_us() * self.rates.fp32_cycles / self.rates.fp64_cycles
    }

    pub fn tensor_flops_per_us(&self) -> f64 {
        self.rates.tensor_flops_per_cycle * self.rates.multiprocessors * self.rates.clock_mhz
    }

    /// The FP32 operations for each byte at which arithmetic takes as long as memory.
    pub fn ridge(&self) -> f64 {
        self.fp32_flops_per_us() / self.rates.dram_bytes_per_us
    }

    /// A library's call, of which only the operations, the bytes and the size of an element are known: its time, and
    /// the largest term of that.
    pub fn library_call(&self, flops: u64, bytes: u64, element_bytes: u32) -> (f64, Bound) {
        // Only the rate for 16 bits is measured, and tensor cores double it for 8. They also bring products of
        // doubles up to the rate of FP32.
        let (rate, unit) = match element_bytes {
            1 => (2.0 * self.tensor_flops_per_us(), Bound::Tensor),
            2 => (self.tensor_flops_per_us(), Bound::Tensor),
            _ => (self.fp32_flops_per_us(), Bound::Issue),
        };
        let memory = bytes as f64 / self.rates.dram_bytes_per_us;
        let arithmetic = flops as f64 / rate;
        let (us, bound) = if memory >= arithmetic { (memory, Bound::Dram) } else { (arithmetic, unit) };
        (self.rates.launch_us + us, if us > self.rates.launch_us { bound } else { Bound::Launch })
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
    L2,
    L1,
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
            Self::L2 => "L2 bandwidth",
            Self::L1 => "L1/shared memory",
            Self::Issue => "instruction rate",
            Self::Fp64 => "FP64 rate",
            Self::Special => "special functions",
            Self::Tensor => "tensor cores",
            Self::Atomics => "atomics",
        })
    }
}

/// All that the model knows of a launch. Advice changes a copy of it to see what a fix would gain.
#[derive(Clone, Debug)]
pub struct Demand<'a> {
    pub model: &'a Model,
    pub counters: Counters,
    pub shape: Shape,
    pub resources: Option<Resources>,
    pub locality: Locality,
    barriers: u32,
    carveout: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    pub us: f64,
    /// The time that each resource would need alone, largest first.
    pub bounds: Vec<(Bound, f64)>,
    /// The resources' times added up: a measure of the work that does not depend on how well it fills the device.
    pub work_us: f64,
}

impl Estimate {
    pub fn bound(&self) -> Bound {
        self.bounds[0].0
    }
}

impl<'a> Demand<'a> {
    pub fn of(work: &Work, model: &'a Model) -> Self {
        Self {
            model,
            counters: work.totals(),
            shape: work.shape,
            resources: work.kernel.resources,
            locality: work.locality,
            barriers: work.kernel.barriers,
            carveout: work.carveout,
        }
    }

    pub fn occupancy(&self) -> Occupancy {
        let mut occupancy = self.model.card.occupancy(&BlockNeeds {
            threads: self.shape.threads_per_block(),
            registers: self.resources.map_or(0, |resources| resources.registers),
            shared_bytes: self.shape.shared_bytes.into(),
            barriers: self.barriers,
            carveout: self.carveout,
        });
        // The launch did run.
        occupancy.blocks_per_multiprocessor = occupancy.blocks_per_multiprocessor.max(1);
        occupancy
    }

    /// How many times the device could be filled with the launch's blocks.
    pub fn waves(&self) -> f64 {
        self.blocks() / (self.model.rates.multiprocessors * f64::from(self.occupancy().blocks_per_multiprocessor))
    }

    pub fn estimate(&self) -> Estimate {
        let mut bounds = self.resource_bounds();
        let busy_us = norm(bounds.iter().map(|bound| bound.1), RESOURCE_NORM);
        let work_us = bounds.iter().map(|bound| bound.1).sum();
        let waiting = self.waves().max(1.0) * self.warp_cycles() / self.model.rates.clock_mhz;
        let starting = self.blocks() / self.model.rates.blocks_per_us;
        let us = self.model.rates.launch_us + norm([busy_us, waiting], WAITING_NORM).max(starting);
        bounds.extend([
            (Bound::Latency, waiting),
            (Bound::Blocks, starting),
            (Bound::Launch, self.model.rates.launch_us),
        ]);
        bounds.retain(|bound| bound.1 > 0.0);
        bounds.sort_by(|a, b| b.1.total_cmp(&a.1));
        Estimate { us, bounds, work_us }
    }

    fn resource_bounds(&self) -> Vec<(Bound, f64)> {
        use Counter::*;
        let rates = &self.model.rates;
        // The busiest multiprocessor has this share of the blocks.
        let us_per_cycle = (self.blocks() / rates.multiprocessors).ceil() / self.blocks() / rates.clock_mhz;
        let wavefronts = self.sum(&[
            GlobalWavefronts,
            GlobalAtomicRequests,
            SharedLoadWavefronts,
            SharedStoreWavefronts,
            SharedAtomicRequests,
            SharedAtomicCollisions,
            TextureRequests,
        ]) + self.local_bytes() / LINE_BYTES as f64;
        let l1 = wavefronts * rates.wavefront_cycles + self.sum(&[Shuffles]) * rates.shuffle_cycles;
        let issue = self.sum(&[IssueSlots]) * rates.fp32_cycles + self.sum(&[Barriers]) * rates.barrier_cycles;
        let atomics = self.locality.serial_float_atomics as f64 / rates.same_address_atomics_per_us
            + self.locality.serial_integer_atomics as f64 / rates.same_address_integer_atomics_per_us;
        vec![
            (Bound::Dram, self.dram_bytes() / rates.dram_bytes_per_us),
            (Bound::L2, self.l2_us()),
            (Bound::L1, l1 * us_per_cycle),
            (Bound::Issue, issue * us_per_cycle),
            (Bound::Fp64, self.sum(&[Fp64Slots]) * rates.fp64_cycles * us_per_cycle),
            (Bound::Special, self.sum(&[SpecialSlots]) * rates.special_cycles * us_per_cycle),
            (Bound::Tensor, self.sum(&[TensorFlops]) / rates.tensor_flops_per_cycle * us_per_cycle),
            (Bound::Atomics, atomics),
        ]
    }

    /// L1 is taken to keep what a block has loaded, and to pass every store on.
    fn l2_us(&self) -> f64 {
        let missed_sectors = self.missed_sectors();
        let miss_rate = missed_sectors / self.sum(&[Counter::GlobalLoadSectors]).max(1.0);
        let by_lines = self.sum(&[Counter::GlobalLoadLines]) * miss_rate / self.model.rates.l2_load_lines_per_us;
        let by_bytes = missed_sectors * SECTOR_BYTES as f64 / self.model.rates.l2_bytes_per_us;
        let stored_lines = self.sum(&[Counter::GlobalStoreLines, Counter::GlobalAtomicSectors])
            + (self.sum(&[Counter::LocalStoreBytes]) + self.spilled_bytes(|spills| spills.spill_store_bytes))
                / LINE_BYTES as f64;
        by_lines.max(by_bytes) + stored_lines / self.model.rates.l2_store_lines_per_us
    }

    fn missed_sectors(&self) -> f64 {
        self.locality.block_load_sectors.min(self.counters[Counter::GlobalLoadSectors]) as f64
    }

    /// The share of the working set that L2 does not hold from earlier work. Each half of L2 keeps its own copy of
    /// what its multiprocessors read, so misses start at half its size.
    fn l2_miss_rate(&self) -> f64 {
        (2.0 * self.locality.working_set_bytes as f64 / self.model.rates.l2_bytes - 1.0).clamp(0.0, 1.0)
    }

    fn read_bytes(&self) -> f64 {
        (self.locality.read_bytes as f64).min(self.missed_sectors() * SECTOR_BYTES as f64)
    }

    /// The bytes that must cross the memory bus at least once, unless L2 holds them already.
    pub fn distinct_bytes(&self) -> f64 {
        let stored = self.sum(&[Counter::GlobalStoreSectors, Counter::GlobalAtomicSectors]) * SECTOR_BYTES as f64;
        self.read_bytes() + stored.min(self.locality.written_bytes as f64)
    }

    fn dram_bytes(&self) -> f64 {
        self.distinct_bytes() * self.l2_miss_rate()
    }

    /// Spills are not in the PTX, so each is taken to happen once in each thread: a lower bound.
    fn spilled_bytes(&self, bytes: impl Fn(Resources) -> u32) -> f64 {
        f64::from(self.resources.map_or(0, bytes)) * self.warps() * WARP_SIZE as f64
    }

    fn local_bytes(&self) -> f64 {
        self.sum(&[Counter::LocalLoadBytes, Counter::LocalStoreBytes])
            + self.spilled_bytes(|spills| spills.spill_load_bytes + spills.spill_store_bytes)
    }

    /// The life of the average warp, if it had the multiprocessor to itself.
    fn warp_cycles(&self) -> f64 {
        use Counter::*;
        let rates = &self.model.rates;
        // The warps of a block wait together for whichever of them misses.
        let waits_of_one_warp = self.sum(&[GlobalWaits]) / f64::from(self.shape.warps_per_block().max(1));
        let chance = |sectors: f64| (sectors / waits_of_one_warp.max(1.0)).min(1.0);
        let from_dram = chance(self.read_bytes() / SECTOR_BYTES as f64) * self.l2_miss_rate();
        let load_latency = rates.l1_latency
            + chance(self.missed_sectors()) * (rates.l2_latency - rates.l1_latency)
            + from_dram * (rates.dram_latency - rates.l2_latency);
        let cycles = self.sum(&[IssueSlots]) * rates.arithmetic_latency * DEPENDENT_SHARE
            + self.sum(&[SpecialSlots]) * rates.special_latency
            + self.sum(&[GlobalWaits]) * load_latency
            + self.sum(&[SharedWaits]) * rates.shared_latency
            + self.sum(&[Shuffles]) * rates.shuffle_latency
            + self.sum(&[Barriers]) * rates.barrier_latency;
        cycles / self.warps() + rates.block_turnaround_cycles
    }

    fn sum(&self, counters: &[Counter]) -> f64 {
        self.counters.sum(counters) as f64
    }

    fn blocks(&self) -> f64 {
        self.shape.blocks().max(1) as f64
    }

    fn warps(&self) -> f64 {
        self.shape.warps().max(1) as f64
    }
}

fn norm(values: impl IntoIterator<Item = f64>, exponent: f64) -> f64 {
    values.into_iter().map(|value| value.powf(exponent)).sum::<f64>().powf(exponent.recip())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{Builder, streaming};
    use crate::rules::{Action, Memory};

    fn bound(builder: Builder) -> Bound {
        Demand::of(&builder.0, &Model::default()).estimate().bound()
    }

    #[test]
    fn the_largest_demand_is_the_bound() {
        assert_eq!(bound(Builder::new(1, 32)), Bound::Launch);
        assert_eq!(bound(Builder::new(1 << 20, 32)), Bound::Blocks);
        assert_eq!(bound(streaming()), Bound::Dram);
        assert_eq!(bound(streaming().instructions(3, "fma.rn.f32", 5000, 32)), Bound::Issue);
        assert_eq!(bound(streaming().instructions(3, "fma.rn.f64", 5000, 32)), Bound::Fp64);
        assert_eq!(bound(streaming().accesses(3, Memory::Shared, Action::Load, 100, |lane| 32 * lane)), Bound::L1);
        assert_eq!(bound(Builder::new(1, 32).instructions(3, "fma.rn.f32", 50_000, 32)), Bound::Latency);
    }
}
