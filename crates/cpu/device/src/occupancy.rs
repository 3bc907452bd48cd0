//! How many blocks of a kernel a multiprocessor of an H100 holds at once.

use softwarp_ir::layout::{RESERVED_SHARED, WARP_SIZE};

use crate::Attribute;

pub const MULTIPROCESSORS: u32 = Attribute::MultiprocessorCount.limit();
pub const MAX_BLOCK_THREADS: u32 = Attribute::MaxThreadsPerBlock.limit();
/// Static and dynamic shared bytes together, for a kernel that has not asked for more.
pub const DEFAULT_SHARED: u32 = Attribute::MaxSharedMemoryPerBlock.limit();
pub const MAX_SHARED: u32 = Attribute::MaxSharedMemoryPerBlockOptin.limit();

const WARP: u32 = WARP_SIZE as u32;
const MAX_BLOCKS: u32 = Attribute::MaxBlocksPerMultiprocessor.limit();
const MAX_WARPS: u32 = Attribute::MaxThreadsPerMultiprocessor.limit() / WARP;
const SHARED: u64 = Attribute::MaxSharedMemoryPerMultiprocessor.limit() as u64;
const SHARED_UNIT: u64 = 128;
/// A multiprocessor has four schedulers, each with a quarter of the registers, and a warp lives in one of them.
const PARTITIONS: u32 = 4;
const PARTITION_REGISTERS: u32 = Attribute::MaxRegistersPerMultiprocessor.limit() / PARTITIONS;
const REGISTER_UNIT: u32 = 256;

/// The blocks that fit, given the registers of a thread, and the threads and shared bytes of a block.
pub fn blocks_per_multiprocessor(registers: u32, threads: u32, shared: u64) -> u32 {
    if threads == 0 || threads > MAX_BLOCK_THREADS || shared > MAX_SHARED.into() {
        return 0;
    }
    let by_warps = resident_warps(registers) / threads.div_ceil(WARP);
    let by_shared = SHARED / (shared + u64::from(RESERVED_SHARED)).next_multiple_of(SHARED_UNIT);
    MAX_BLOCKS.min(by_warps).min(by_shared as u32)
}

/// The clusters of `cluster_blocks` blocks that the device holds at once. A cluster cannot span processing groups.
pub fn resident_clusters(blocks_per_multiprocessor: u32, cluster_blocks: u32) -> u32 {
    const GROUPS: [u32; 8] = [18, 18, 16, 16, 16, 16, 16, 16];
    GROUPS.iter().map(|multiprocessors| multiprocessors * blocks_per_multiprocessor / cluster_blocks.max(1)).sum()
}

/// The largest block for which there are enough registers.
pub fn max_block_threads(registers: u32) -> u32 {
    (resident_warps(registers) * WARP).min(MAX_BLOCK_THREADS)
}

/// The shared bytes that each of `blocks` resident blocks can have.
pub fn shared_per_block(blocks: u32) -> u64 {
    (SHARED / u64::from(blocks.max(1)) / SHARED_UNIT * SHARED_UNIT).saturating_sub(RESERVED_SHARED.into())
}

fn resident_warps(registers: u32) -> u32 {
    let per_warp = (registers.max(1) * WARP).next_multiple_of(REGISTER_UNIT);
    (PARTITION_REGISTERS / per_warp * PARTITIONS).min(MAX_WARPS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn occupancy_is_the_hardwares() {
        let table = include_str!("../../../../tests/cases/api/tables/h100-occupancy.tsv");
        for row in table.lines().skip(1) {
            let cells: Vec<u32> = row.split('\t').map(|cell| cell.parse().unwrap()).collect();
            assert_eq!(blocks_per_multiprocessor(cells[0], cells[1], cells[2].into()), cells[3], "{row}");
        }
    }

    #[test]
    fn the_shared_memory_offered_is_the_most_that_fits() {
        for blocks in 1..=16 {
            let shared = shared_per_block(blocks);
            assert!(blocks_per_multiprocessor(8, 32, shared) >= blocks);
            assert!(blocks_per_multiprocessor(8, 32, shared + 1) < blocks);
        }
    }
}
