//! Everything that is counted, and a set of such counts.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{AddAssign, Index, IndexMut};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub const SECTOR_BYTES: u64 = 32;

macro_rules! counters {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter {
            $($(#[$doc])* $variant,)*
        }

        impl Counter {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in reports.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

counters! {
    GlobalLoadRequests "global_load_requests",
    GlobalLoadSectors "global_load_sectors",
    /// The sectors that would hold the same bytes if they lay side by side.
    GlobalLoadIdealSectors "global_load_ideal_sectors",
    /// 128-byte lines.
    GlobalLoadLines "global_load_lines",
    GlobalLoadBytes "global_load_bytes",
    GlobalStoreRequests "global_store_requests",
    GlobalStoreSectors "global_store_sectors",
    GlobalStoreIdealSectors "global_store_ideal_sectors",
    GlobalStoreLines "global_store_lines",
    GlobalStoreBytes "global_store_bytes",
    /// Passes through the banks of the L1 cache.
    GlobalWavefronts "global_wavefronts",
    GlobalAtomicRequests "global_atomic_requests",
    GlobalAtomicSectors "global_atomic_sectors",
    /// The lanes beyond the first on each request's busiest address.
    GlobalAtomicCollisions "global_atomic_collisions",
    /// What bulk and tensor copies (TMA) read from global memory, and write to it.
    BulkLoadBytes "bulk_load_bytes",
    BulkStoreBytes "bulk_store_bytes",
    SharedLoadRequests "shared_load_requests",
    SharedLoadWavefronts "shared_load_wavefronts",
    /// The wavefronts beyond one for each group of lanes.
    SharedLoadConflicts "shared_load_bank_conflicts",
    SharedLoadBytes "shared_load_bytes",
    SharedStoreRequests "shared_store_requests",
    SharedStoreWavefronts "shared_store_wavefronts",
    SharedStoreConflicts "shared_store_bank_conflicts",
    SharedStoreBytes "shared_store_bytes",
    SharedAtomicRequests "shared_atomic_requests",
    /// The lanes beyond the first in each request's busiest bank.
    SharedAtomicCollisions "shared_atomic_collisions",
    LocalLoadRequests "local_load_requests",
    LocalLoadBytes "local_load_bytes",
    LocalStoreRequests "local_store_requests",
    LocalStoreBytes "local_store_bytes",
    ConstantLoadRequests "constant_load_requests",
    TextureRequests "texture_requests",
    /// PTX instructions other than moves, once for each warp.
    WarpInstructions "warp_instructions",
    /// The same, once for each active lane.
    ThreadInstructions "thread_instructions",
    /// Conditional branches, once for each warp.
    Branches "branches",
    DivergentBranches "divergent_branches",
    Barriers "barriers",
    Shuffles "shuffles",
    Fp16Flops "fp16_flops",
    Fp32Flops "fp32_flops",
    Fp64Flops "fp64_flops",
    TensorFlops "tensor_flops",
    IntegerOperations "integer_operations",
    /// Divisions, roots, exponentials and the like.
    SpecialOperations "special_operations",
    Conversions "conversions",
    FloatToDouble "float_to_double_conversions",
    DoubleToFloat "double_to_float_conversions",
    /// The machine instructions that the PTX is likely to become, once for each warp. The next four are parts of it.
    IssueSlots "issue_slots",
    /// Logic, shifts and comparisons.
    AluSlots "alu_slots",
    /// Products of integers.
    ProductSlots "product_slots",
    Fp64Slots "fp64_slots",
    SpecialSlots "special_slots",
    /// The work of `mma` and `wmma`, in [slots](crate::instruction::TENSOR_SLOT_FLOPS) that take equally long.
    TensorSlots "tensor_slots",
    TensorFp64Slots "tensor_fp64_slots",
    /// The same for `wgmma`.
    WarpgroupSlots "warpgroup_slots",
    /// The lines that requests to local memory touch. Lanes at different indices are in different lines.
    LocalLoadLines "local_load_lines",
    LocalStoreLines "local_store_lines",
    /// Loads from constant memory at a computed address. The others are operands of their users.
    IndexedConstantLoads "indexed_constant_loads",
    /// Wavefronts that the PTX asks for, and that ptxas or the hardware merges away.
    SavedWavefronts "saved_wavefronts",
    /// The turns that lanes take at atomic sums of floats in shared memory, each a loop that compares and swaps.
    SharedFloatAtomicTurns "shared_float_atomic_turns",
    /// Bulk copies of global memory that have no tensor map and one destination. Each lane makes its own.
    LinearBulkCopies "linear_bulk_copies",
    /// The cycles that warps would take if each ran alone, and every load hit in L1.
    ChainCycles "chain_cycles",
    /// How many more if every global load went to memory.
    MissCycles "miss_cycles",
}

impl Counter {
    /// The counters that a launch's report lists even when they are zero.
    const ALWAYS_LISTED: [Self; 9] = [
        Self::GlobalLoadRequests,
        Self::GlobalLoadSectors,
        Self::GlobalStoreRequests,
        Self::GlobalStoreSectors,
        Self::SharedLoadRequests,
        Self::SharedLoadWavefronts,
        Self::SharedStoreRequests,
        Self::SharedStoreWavefronts,
        Self::Fp32Flops,
    ];
}

/// A value for each [`Counter`]. In JSON it is an object without the zeros.
#[derive(Clone, PartialEq, Eq)]
pub struct Counters([u64; Counter::ALL.len()]);

impl Counters {
    pub fn sum(&self, counters: &[Counter]) -> u64 {
        counters.iter().map(|&counter| self[counter]).sum()
    }

    pub fn nonzero(&self) -> impl Iterator<Item = (Counter, u64)> + '_ {
        Counter::ALL.iter().map(|&counter| (counter, self[counter])).filter(|&(_, value)| value != 0)
    }

    /// Floating-point operations of every width.
    pub fn flops(&self) -> u64 {
        self.sum(&[Counter::Fp16Flops, Counter::Fp32Flops, Counter::Fp64Flops, Counter::TensorFlops])
    }

    pub fn global_requests(&self) -> u64 {
        self.sum(&[Counter::GlobalLoadRequests, Counter::GlobalStoreRequests])
    }

    pub fn sectors(&self) -> u64 {
        self.sum(&[Counter::GlobalLoadSectors, Counter::GlobalStoreSectors])
    }

    /// All that is asked of global memory, by bulk copies too.
    pub fn loaded_sectors(&self) -> u64 {
        self[Counter::GlobalLoadSectors] + self[Counter::BulkLoadBytes] / SECTOR_BYTES
    }

    pub fn stored_sectors(&self) -> u64 {
        self.sum(&[Counter::GlobalStoreSectors, Counter::GlobalAtomicSectors])
            + self[Counter::BulkStoreBytes] / SECTOR_BYTES
    }

    pub fn ideal_sectors(&self) -> u64 {
        self.sum(&[Counter::GlobalLoadIdealSectors, Counter::GlobalStoreIdealSectors])
    }

    pub fn shared_requests(&self) -> u64 {
        self.sum(&[Counter::SharedLoadRequests, Counter::SharedStoreRequests])
    }

    pub fn wavefronts(&self) -> u64 {
        self.sum(&[Counter::SharedLoadWavefronts, Counter::SharedStoreWavefronts])
    }

    pub fn bank_conflicts(&self) -> u64 {
        self.sum(&[Counter::SharedLoadConflicts, Counter::SharedStoreConflicts])
    }

    /// The lanes that take part in the average instruction.
    pub fn active_lanes(&self) -> Option<f64> {
        let warps = self[Counter::WarpInstructions];
        (warps > 0).then(|| self[Counter::ThreadInstructions] as f64 / warps as f64)
    }

    /// Writes the counters of a whole launch, whose best-known ones are there even when zero.
    pub(crate) fn serialize_totals<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let listed = |counter: &&Counter| self[**counter] != 0 || Counter::ALWAYS_LISTED.contains(counter);
        serializer.collect_map(Counter::ALL.iter().filter(listed).map(|&counter| (counter.name(), self[counter])))
    }
}

impl Default for Counters {
    fn default() -> Self {
        Self([0; Counter::ALL.len()])
    }
}

impl FromIterator<(Counter, u64)> for Counters {
    fn from_iter<I: IntoIterator<Item = (Counter, u64)>>(counts: I) -> Self {
        let mut counters = Self::default();
        for (counter, value) in counts {
            counters[counter] += value;
        }
        counters
    }
}

impl Index<Counter> for Counters {
    type Output = u64;

    #[inline]
    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter as usize]
    }
}

impl IndexMut<Counter> for Counters {
    #[inline]
    fn index_mut(&mut self, counter: Counter) -> &mut u64 {
        &mut self.0[counter as usize]
    }
}

impl AddAssign<&Counters> for Counters {
    fn add_assign(&mut self, other: &Counters) {
        for (sum, value) in self.0.iter_mut().zip(other.0) {
            *sum = sum.saturating_add(value);
        }
    }
}

impl fmt::Debug for Counters {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self.nonzero()).finish()
    }
}

impl Serialize for Counters {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.nonzero().map(|(counter, value)| (counter.name(), value)))
    }
}

/// Counters that a later version added are left out.
impl<'de> Deserialize<'de> for Counters {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let named = BTreeMap::<String, u64>::deserialize(deserializer)?;
        Ok(Counter::ALL.iter().filter_map(|&counter| Some((counter, *named.get(counter.name())?))).collect())
    }
}
