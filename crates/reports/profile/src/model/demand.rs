//! The time of one launch.
//!
//! 1. Each resource gives a lower bound: its work over its measured rate. Resources work side by side but get in each
//!    other's way, so the bounds combine as a norm, which is near the largest and above it when several are close.
//! 2. A block's *life* is the time that it would take alone: its slowest warp's chain of instructions, and its stalls
//!    on loads that miss and on asynchronous copies.
//! 3. The busiest multiprocessor runs its blocks in waves. A wave takes a norm of its blocks' work and one life. The
//!    fewer blocks it has, the more of their stalls find nothing else to run, and simply add.
//!
//! This is the roofline model with more resources than two, and with Little's law for latency. It knows nothing of
//! TLBs, of the instruction cache, or of a card that lowers its clock. `docs/guide/profile.md` gives the error.

use softwarp_card::Attribute;
use softwarp_card::occupancy::{BlockNeeds, Occupancy};

use super::caches::{Caches, Traffic};
use super::{Bound, Model, Start};
use crate::Counter::*;
use crate::instruction::{TENSOR_FP64_SLOT_FLOPS, TENSOR_SLOT_FLOPS};
use crate::rules::{LINE_BYTES, SECTOR_BYTES, WARP_SIZE};
use crate::work::{CopyPipeline, Imbalance, Locality, Resources, Shape};
use crate::{Counter, Counters, Work};

/// A texture unit filters for four lanes a cycle.
const TEXTURE_CYCLES: f64 = WARP_SIZE as f64 / 4.0;

/// All that the model knows of a launch. Advice changes a copy of it to see what a fix would gain.
#[derive(Clone, Debug)]
pub struct Demand<'a> {
    pub model: &'a Model,
    pub counters: Counters,
    pub shape: Shape,
    pub resources: Option<Resources>,
    pub locality: Locality,
    pub pipeline: CopyPipeline,
    imbalance: Imbalance,
    barriers: u32,
    carveout: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    pub us: f64,
    /// The same without the cost of launching.
    pub running_us: f64,
    /// The time that each resource would need alone, largest first.
    pub bounds: Vec<(Bound, f64)>,
    /// The resources' times added up: a measure of the work that does not depend on how well it fills the device.
    pub work_us: f64,
}

impl Estimate {
    pub fn bound(&self) -> Bound {
        self.bounds[0].0
    }

    /// The same launch, started in another way.
    pub fn started(&self, start: Start, model: &Model) -> Self {
        let us = model.launched_us(self.running_us, start);
        let mut bounds = self.bounds.clone();
        bounds.retain(|bound| bound.0 != Bound::Launch);
        bounds.push((Bound::Launch, us - self.running_us));
        bounds.sort_by(|a, b| b.1.total_cmp(&a.1));
        Self { us, bounds, ..*self }
    }
}

/// A block's, in microseconds.
struct Life {
    chain: f64,
    stalls: f64,
}

impl<'a> Demand<'a> {
    pub fn of(work: &Work, model: &'a Model) -> Self {
        Self {
            model,
            counters: work.totals(),
            shape: work.shape,
            resources: work.kernel.resources,
            locality: work.locality.clone(),
            pipeline: work.pipeline,
            imbalance: work.imbalance,
            barriers: work.kernel.barriers,
            carveout: work.carveout,
        }
    }

    pub fn occupancy(&self) -> Occupancy {
        let mut occupancy = self.model.card.occupancy(&self.needs());
        // The launch did run.
        occupancy.blocks_per_multiprocessor = occupancy.blocks_per_multiprocessor.max(1);
        occupancy
    }

    /// How many times the device could be filled with the launch's blocks.
    pub fn waves(&self) -> f64 {
        self.blocks() / (self.model.rates.multiprocessors * f64::from(self.occupancy().blocks_per_multiprocessor))
    }

    /// The bytes that must cross the memory bus at least once, unless L2 holds them already.
    pub fn distinct_bytes(&self) -> f64 {
        self.traffic().distinct_bytes
    }

    /// Of a launch that has nothing before it in its stream.
    pub fn estimate(&self) -> Estimate {
        let fit = &self.model.fit;
        let traffic = self.traffic();
        let memory = self.memory_bounds(&traffic);
        let core = self.core_bounds();
        // Data passes through all the parts of the memory system in turn, so only the slowest counts.
        let slowest = memory.iter().map(|bound| bound.1).fold(0.0, f64::max);
        let exponent = if self.pipeline.stages_ahead >= 0.5 { fit.pipelined_norm } else { fit.resource_norm };
        let busy_us = norm(core.iter().map(|bound| bound.1).chain([slowest]), exponent);

        let life = self.life(&traffic);
        let full_waves = (self.busiest_blocks() / self.resident_blocks()).floor();
        let rest = self.busiest_blocks() % self.resident_blocks();
        let waves = full_waves + rest.min(1.0);
        let turnaround = self.model.rates.block_turnaround_cycles / self.model.rates.clock_mhz * (waves - 1.0) / waves;
        let wave_us = |blocks: f64| self.wave_us(blocks, busy_us, &life, turnaround);
        let tail = fit.exposed_tail * self.imbalance.slowest_block * (life.chain + life.stalls);
        let last_wave = if rest > 0.0 { wave_us(rest) } else { 0.0 };
        let starting = self.blocks() / self.model.rates.blocks_per_us;
        let running_us = starting.max(full_waves * wave_us(self.resident_blocks()) + last_wave + tail);

        let mut bounds: Vec<_> = memory.into_iter().chain(core).collect();
        let work_us = bounds.iter().map(|bound| bound.1).sum();
        let waiting = waves * (life.chain + life.stalls + turnaround) + tail;
        bounds.extend([(Bound::Latency, waiting), (Bound::Blocks, starting)]);
        bounds.retain(|bound| bound.1 > 0.0);
        Estimate { us: running_us, running_us, bounds, work_us }.started(Start::Alone, self.model)
    }

    fn wave_us(&self, blocks: f64, busy_us: f64, life: &Life, turnaround: f64) -> f64 {
        let fit = &self.model.fit;
        // Barriers keep a block's warps in step, so that they stall together.
        let in_step = match self.counters[Barriers] {
            0 => life.stalls / f64::from(self.shape.warps_per_block().max(1)),
            _ => life.stalls + fit.exposed_chain * life.chain,
        };
        let exposed = in_step * blocks.powf(-fit.lockstep_exponent);
        let hidden = (life.chain + life.stalls + turnaround - exposed).max(0.0);
        exposed + norm([busy_us * blocks / self.busiest_blocks(), hidden], fit.waiting_norm)
    }

    fn life(&self, traffic: &Traffic) -> Life {
        let Model { rates, fit, .. } = self.model;
        let chain = match self.sum(&[ChainCycles]) {
            // Without it, every other instruction is taken to wait for the one before.
            0.0 => self.sum(&[IssueSlots]) * rates.arithmetic_latency / 2.0,
            cycles => cycles,
        };
        let conflicts = self.counters.bank_conflicts() as f64 * rates.wavefront_cycles;
        let chain = (chain + conflicts + self.sum(&[LinearBulkCopies]) * fit.bulk_copy_latency) / self.warps();

        // A warp waits once for all its loads in flight, and as long as for the slowest.
        let waits = self.sum(&[MissCycles]) / (rates.dram_latency - rates.l1_latency);
        let beyond_l1 = waits.min(traffic.l2_requests) * (rates.l2_latency * fit.loaded_latency - rates.l1_latency);
        let beyond_l2 = waits.min(traffic.dram_requests) * (rates.dram_latency - rates.l2_latency) * fit.loaded_latency;
        let stalls = (beyond_l1 + beyond_l2) / self.warps();
        // The imbalance was weighed as if half the loads missed.
        let chain =
            chain + self.imbalance.slowest_warp * (chain + stalls.min(self.sum(&[MissCycles]) / 2.0 / self.warps()));

        let stages = self.pipeline.waits as f64 / self.blocks();
        let from_dram = (traffic.dram_bytes / SECTOR_BYTES as f64 / traffic.l2_sectors.max(1.0)).min(1.0);
        let copy = (rates.l2_latency + from_dram * (rates.dram_latency - rates.l2_latency)) * fit.loaded_latency;
        let ahead = self.pipeline.stages_ahead;
        let copying = (stages * copy - ahead * chain).max(0.0) / ahead.max(1.0);
        Life { chain: chain / rates.clock_mhz, stalls: (stalls + copying) / rates.clock_mhz }
    }

    fn traffic(&self) -> Traffic {
        let Model { rates, fit, .. } = self.model;
        // Whatever is set aside, some of L1 remains a cache.
        let l1_bytes = (rates.l1_bytes - self.carveout_bytes()).max(rates.l1_bytes / 16.0);
        let busy_multiprocessors = self.blocks().min(rates.multiprocessors);
        let caches = Caches { rates, fit, l1_bytes, resident_blocks: self.resident_blocks(), busy_multiprocessors };
        caches.traffic(&self.locality, &self.counters)
    }

    /// The driver sets aside the least that costs no occupancy, unless the kernel prefers more.
    fn carveout_bytes(&self) -> f64 {
        let card = &self.model.card;
        let each = self.shape.shared_bytes + card.limit(Attribute::ReservedSharedMemoryPerBlock);
        let needed = f64::from(each) * f64::from(self.occupancy().blocks_per_multiprocessor);
        let most = f64::from(card.limit(Attribute::MaxSharedMemoryPerMultiprocessor));
        let wanted = needed.max(most * f64::from(self.carveout.unwrap_or(0)) / 100.0);
        let mut sizes = card.multiprocessor.carveouts_kib.iter().map(|&kib| f64::from(kib) * 1024.0);
        sizes.find(|&size| size >= wanted).unwrap_or(most)
    }

    fn memory_bounds(&self, traffic: &Traffic) -> [(Bound, f64); 4] {
        let Model { rates, fit, .. } = self.model;
        let dram = traffic.dram_bytes / rates.dram_bytes_per_us
            + traffic.random_loads / rates.dram_random_loads_per_us
            + traffic.random_stores / rates.dram_random_stores_per_us;

        let loaded_bytes = traffic.l2_sectors * SECTOR_BYTES as f64;
        let stored_bytes = traffic.stored_sectors * SECTOR_BYTES as f64;
        // L1 passes every store on, those to local memory too.
        let local_lines = self.sum(&[LocalStoreLines]) + self.spilled_lines(|spills| spills.spill_store_bytes);
        let by_lines = traffic.l2_lines / rates.l2_load_lines_per_us;
        let loading = by_lines.max(loaded_bytes / (rates.l2_bytes_per_us * fit.shared_read_gain));
        let by_lines = (traffic.stored_lines + local_lines) / rates.l2_store_lines_per_us;
        let storing = by_lines.max(stored_bytes / rates.l2_store_bytes_per_us);
        // One multiprocessor's own link to L2 is half as wide for stores.
        let link = (loaded_bytes + 2.0 * stored_bytes) / rates.l1_fill_bytes_per_cycle * self.us_per_cycle();

        let floats = self.locality.serial_float_atomics as f64 / rates.same_address_atomics_per_us;
        let integers = self.locality.serial_integer_atomics as f64 / rates.same_address_integer_atomics_per_us;
        [
            (Bound::Dram, dram),
            (Bound::Bus, self.bus_us()),
            (Bound::L2, link.max(loading + storing)),
            (Bound::Atomics, floats.max(integers)),
        ]
    }

    /// The host's memory is priced as copies of it would be. A kernel's reads and writes hold each other up.
    fn bus_us(&self) -> f64 {
        let rates = &self.model.rates;
        let on_host = || self.locality.ranges.iter().filter(|range| range.is_on_host);
        let read: f64 = on_host().map(|range| range.read_bytes() as f64).sum();
        let written: f64 = on_host().map(|range| range.written_bytes() as f64).sum();
        read / rates.pinned_upload_bytes_per_us + written / rates.pinned_download_bytes_per_us
    }

    fn core_bounds(&self) -> [(Bound, f64); 7] {
        let Model { card, rates, fit } = self.model;
        let wavefronts = self.sum(&[
            GlobalWavefronts,
            GlobalAtomicRequests,
            SharedLoadWavefronts,
            SharedStoreWavefronts,
            SharedAtomicRequests,
            SharedAtomicCollisions,
            LocalLoadLines,
            LocalStoreLines,
        ]);
        let wavefronts = (wavefronts - self.sum(&[SavedWavefronts])).max(0.0)
            + self.sum(&[BulkLoadBytes, BulkStoreBytes]) / LINE_BYTES as f64
            + self.spilled_lines(|spills| spills.spill_load_bytes + spills.spill_store_bytes);
        let l1 = wavefronts * rates.wavefront_cycles
            + self.sum(&[Shuffles]) * rates.shuffle_cycles
            + self.sum(&[TextureRequests]) * TEXTURE_CYCLES
            + self.sum(&[SharedFloatAtomicTurns]) * rates.shared_float_atomic_cycles;

        // A branch that may split a warp brings an instruction that joins it again.
        let slots = self.sum(&[IssueSlots, Branches]) + fit.warp_setup_slots * self.warps();
        let integers = self.sum(&[AluSlots]).max(self.sum(&[ProductSlots])) * rates.integer_cycles;
        let issue = (slots * rates.fp32_cycles).max(integers).max(self.sum(&[Barriers]) * rates.barrier_cycles);
        let tensor = self.sum(&[TensorSlots]) * TENSOR_SLOT_FLOPS as f64 / rates.tensor_flops_per_cycle
            + self.sum(&[WarpgroupSlots]) * TENSOR_SLOT_FLOPS as f64 / rates.warpgroup_flops_per_cycle
            + self.sum(&[TensorFp64Slots]) * TENSOR_FP64_SLOT_FLOPS as f64 / rates.tensor_fp64_flops_per_cycle;

        // Each partition has pipes of its own, and the busiest has this much more than its share of the warps.
        let partitions = f64::from(card.multiprocessor.partitions);
        let warps = self.resident_blocks() * f64::from(self.shape.warps_per_block().max(1));
        let in_partition = self.us_per_cycle() * (warps / partitions).ceil() * partitions / warps;
        [
            (Bound::L1, l1 * self.us_per_cycle()),
            (Bound::Constant, self.sum(&[IndexedConstantLoads]) * fit.constant_load_cycles * self.us_per_cycle()),
            (Bound::BulkCopies, self.sum(&[LinearBulkCopies]) * fit.bulk_copy_cycles * self.us_per_cycle()),
            (Bound::Issue, issue * in_partition),
            (Bound::Fp64, self.sum(&[Fp64Slots]) * rates.fp64_cycles * in_partition),
            (Bound::Special, self.sum(&[SpecialSlots]) * rates.special_cycles * in_partition),
            (Bound::Tensor, tensor * in_partition),
        ]
    }

    /// Spills are not in the PTX, so each is taken to happen once in each thread: a lower bound.
    fn spilled_lines(&self, bytes: impl Fn(Resources) -> u32) -> f64 {
        f64::from(self.resources.map_or(0, bytes)) * self.warps() * WARP_SIZE as f64 / LINE_BYTES as f64
    }

    /// What one of the whole launch's cycles takes on the busiest multiprocessor, which has its share of them.
    fn us_per_cycle(&self) -> f64 {
        self.busiest_blocks() / self.blocks() / self.model.rates.clock_mhz
    }

    fn busiest_blocks(&self) -> f64 {
        (self.blocks() / self.model.rates.multiprocessors).ceil()
    }

    fn resident_blocks(&self) -> f64 {
        self.busiest_blocks().min(self.occupancy().blocks_per_multiprocessor.into())
    }

    fn needs(&self) -> BlockNeeds {
        BlockNeeds {
            threads: self.shape.threads_per_block(),
            registers: self.resources.map_or(0, |resources| resources.registers),
            shared_bytes: self.shape.shared_bytes.into(),
            barriers: self.barriers,
            carveout: self.carveout,
        }
    }

    fn sum(&self, counters: &[Counter]) -> f64 {
        counters.iter().map(|&counter| self.counters[counter] as f64).sum()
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
    use crate::work::Loads;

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

    #[test]
    fn a_launch_behind_another_costs_less_to_start() {
        let model = Model::default();
        let alone = Demand::of(&streaming().0, &model).estimate();
        let [queued, in_graph] = [Start::Queued, Start::InGraph].map(|start| alone.started(start, &model).us);
        assert!(alone.running_us < in_graph && in_graph < queued && queued < alone.us);
        assert_eq!(model.launched_us(0.1, Start::Queued), model.rates.queued_launch_us);
    }

    #[test]
    fn a_second_pass_is_free_only_if_a_cache_still_has_the_first() {
        let dram_us = |bits: usize| {
            let mut work = streaming().accesses(3, Memory::Global, Action::Load, 8, |lane| lane).0;
            work.locality.rereads = vec![Loads::default(); bits];
            work.locality.rereads.push(Loads { sectors: work.locality.block_load_sectors, ..Loads::default() });
            let estimate = Demand::of(&work, &Model::default()).estimate();
            assert_eq!(estimate.bound(), Bound::Dram);
            estimate.bounds[0].1
        };
        assert!((dram_us(14) / dram_us(2) - 1.5).abs() < 0.01);
    }
}
