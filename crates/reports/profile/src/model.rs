//! The time that a launch or a copy would take on an H100.
//!
//! Each resource gives a lower bound: the work that it has to do over its measured rate. Resources work side by side
//! but get in each other's way, so the bounds combine as a norm, which is near the largest and above it when several
//! are close. Waiting (a warp's chain of dependent steps, times the waves of blocks) joins them by a softer norm.

use std::fmt;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::occupancy::Occupancy;
use crate::record::{Direction, Transfer};
use crate::rules::{LINE_BYTES, SECTOR_BYTES, WARP_SIZE};
use crate::work::{Locality, Resources, Shape};
use crate::{Counter, Counters, Work};

/// The median error of the estimates over the benchmarks, none of which the model was fitted to.
pub const MEDIAN_ERROR: f64 = 0.16;

// The three constants below are chosen, not measured. `calibration/mixes.cu` puts them to the test.

/// The exponent of the norm over the resources.
const RESOURCE_NORM: f64 = 4.0;
/// The exponent of the norm over working and waiting.
const WAITING_NORM: f64 = 2.0;
/// The share of a warp's instructions that wait for the one before.
const DEPENDENT_SHARE: f64 = 0.7;

/// Atomic operations within a span of this many bytes take turns.
pub const ATOMIC_SPAN_BYTES: u64 = 512;

/// What `calibration/rates.cu` measured. Costs in cycles are one multiprocessor's, for one warp.
#[derive(Debug, Deserialize)]
pub struct Rates {
    pub multiprocessors: f64,
    pub clock_mhz: f64,
    pub launch_us: f64,
    blocks_per_us: f64,
    block_turnaround_cycles: f64,
    pub dram_bytes_per_us: f64,
    pub l2_bytes_per_us: f64,
    l2_bytes: f64,
    l2_load_lines_per_us: f64,
    l2_store_lines_per_us: f64,
    fp32_cycles: f64,
    fp64_cycles: f64,
    special_cycles: f64,
    wavefront_cycles: f64,
    shuffle_cycles: f64,
    barrier_cycles: f64,
    tensor_flops_per_cycle: f64,
    arithmetic_latency: f64,
    special_latency: f64,
    shared_latency: f64,
    shuffle_latency: f64,
    barrier_latency: f64,
    l1_latency: f64,
    l2_latency: f64,
    dram_latency: f64,
    same_address_atomics_per_us: f64,
    same_address_integer_atomics_per_us: f64,
    copy_us: f64,
    pinned_upload_bytes_per_us: f64,
    pinned_download_bytes_per_us: f64,
    pageable_upload_bytes_per_us: f64,
    pageable_download_bytes_per_us: f64,
    pub enqueue_call_us: f64,
    pub synchronize_call_us: f64,
    pub allocate_call_us: f64,
    pub free_call_us: f64,
}

pub static H100: LazyLock<Rates> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../calibration/h100.json")).expect("the recording holds every rate")
});

impl Rates {
    pub fn fp32_flops_per_us(&self) -> f64 {
        2.0 * WARP_SIZE as f64 / self.fp32_cycles * self.multiprocessors * self.clock_mhz
    }

    pub fn tensor_flops_per_us(&self) -> f64 {
        self.tensor_flops_per_cycle * self.multiprocessors * self.clock_mhz
    }

    /// The FP32 operations for each byte at which arithmetic takes as long as memory.
    pub fn ridge(&self) -> f64 {
        self.fp32_flops_per_us() / self.dram_bytes_per_us
    }

    /// A library's call, of which only the bytes and the operations are known: its time, and the largest term of that.
    pub fn library_call(&self, flops: u64, bytes: u64) -> (f64, Bound) {
        let memory = bytes as f64 / self.dram_bytes_per_us;
        let arithmetic = flops as f64 / self.fp32_flops_per_us();
        let (us, bound) = if memory >= arithmetic { (memory, Bound::Dram) } else { (arithmetic, Bound::Issue) };
        (self.launch_us + us, if us > self.launch_us { bound } else { Bound::Launch })
    }

    pub fn transfer_us(&self, transfer: &Transfer) -> f64 {
        let rate = match (transfer.direction, transfer.pageable) {
            (Direction::HostToDevice, false) => self.pinned_upload_bytes_per_us,
            (Direction::HostToDevice, true) => self.pageable_upload_bytes_per_us,
            (Direction::DeviceToHost, false) => self.pinned_download_bytes_per_us,
            (Direction::DeviceToHost, true) | (Direction::HostToHost, _) => self.pageable_download_bytes_per_us,
            (Direction::DeviceToDevice, _) => self.dram_bytes_per_us / 2.0,
        };
        self.copy_us + transfer.bytes as f64 / rate
    }

    pub fn fill_us(&self, bytes: u64) -> f64 {
        self.launch_us + bytes as f64 / self.dram_bytes_per_us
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
pub struct Demand {
    pub counters: Counters,
    pub shape: Shape,
    pub resources: Option<Resources>,
    pub locality: Locality,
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

impl Demand {
    pub fn of(work: &Work) -> Self {
        Self { counters: work.totals(), shape: work.shape, resources: work.kernel.resources, locality: work.locality }
    }

    pub fn occupancy(&self) -> Occupancy {
        Occupancy::of(&self.shape, self.resources.map(|resources| resources.registers))
    }

    /// How many times the device could be filled with the launch's blocks.
    pub fn waves(&self) -> f64 {
        self.blocks() / (H100.multiprocessors * f64::from(self.occupancy().blocks_per_multiprocessor))
    }

    pub fn estimate(&self) -> Estimate {
        let mut bounds = self.resource_bounds();
        let busy_us = norm(bounds.iter().map(|bound| bound.1), RESOURCE_NORM);
        let work_us = bounds.iter().map(|bound| bound.1).sum();
        let waiting = self.waves().max(1.0) * self.warp_cycles() / H100.clock_mhz;
        let starting = self.blocks() / H100.blocks_per_us;
        let us = H100.launch_us + norm([busy_us, waiting], WAITING_NORM).max(starting);
        bounds.extend([(Bound::Latency, waiting), (Bound::Blocks, starting), (Bound::Launch, H100.launch_us)]);
        bounds.retain(|bound| bound.1 > 0.0);
        bounds.sort_by(|a, b| b.1.total_cmp(&a.1));
        Estimate { us, bounds, work_us }
    }

    fn resource_bounds(&self) -> Vec<(Bound, f64)> {
        use Counter::*;
        let rates = &*H100;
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
        let by_lines = self.sum(&[Counter::GlobalLoadLines]) * miss_rate / H100.l2_load_lines_per_us;
        let by_bytes = missed_sectors * SECTOR_BYTES as f64 / H100.l2_bytes_per_us;
        let stored_lines = self.sum(&[Counter::GlobalStoreLines, Counter::GlobalAtomicSectors])
            + (self.sum(&[Counter::LocalStoreBytes]) + self.spilled_bytes(|spills| spills.spill_store_bytes))
                / LINE_BYTES as f64;
        by_lines.max(by_bytes) + stored_lines / H100.l2_store_lines_per_us
    }

    fn missed_sectors(&self) -> f64 {
        self.locality.block_load_sectors.min(self.counters[Counter::GlobalLoadSectors]) as f64
    }

    /// The share of the working set that L2 does not hold from earlier work. Each half of L2 keeps its own copy of
    /// what its multiprocessors read, so misses start at half its size.
    fn l2_miss_rate(&self) -> f64 {
        (2.0 * self.locality.working_set_bytes as f64 / H100.l2_bytes - 1.0).clamp(0.0, 1.0)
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
        let rates = &*H100;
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
        Demand::of(&builder.0).estimate().bound()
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
