//! How many blocks of a launch one multiprocessor of an H100 holds, and what stops it from holding more.

use std::fmt;

use serde::Serialize;

use crate::rules::WARP_SIZE;
use crate::work::Shape;

pub const MAX_WARPS: u32 = 64;
const MAX_BLOCKS: u32 = 32;
const SCHEDULERS: u32 = 4;
const REGISTERS_PER_SCHEDULER: u32 = 16384;
const REGISTER_GRANULE: u32 = 256;
const SHARED_BYTES: u32 = 228 * 1024;
const RESERVED_SHARED_BYTES: u32 = 1024;
const SHARED_GRANULE: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Occupancy {
    pub blocks_per_multiprocessor: u32,
    /// Resident warps over the most that a multiprocessor holds.
    pub fraction: f64,
    pub limited_by: Limit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Warps,
    Blocks,
    Registers,
    SharedMemory,
}

impl Occupancy {
    pub fn of(shape: &Shape, registers: Option<u32>) -> Self {
        let warps = shape.warps_per_block().max(1);
        let warp_registers = (registers.unwrap_or(0).max(1) * WARP_SIZE as u32).next_multiple_of(REGISTER_GRANULE);
        let shared_bytes = (shape.shared_bytes + RESERVED_SHARED_BYTES).next_multiple_of(SHARED_GRANULE);
        let others = [
            (MAX_BLOCKS, Limit::Blocks),
            (REGISTERS_PER_SCHEDULER / warp_registers * SCHEDULERS / warps, Limit::Registers),
            (SHARED_BYTES / shared_bytes, Limit::SharedMemory),
        ];
        let tighter = |least: (u32, Limit), next: (u32, Limit)| if next.0 < least.0 { next } else { least };
        let (blocks, limited_by) = others.into_iter().fold((MAX_WARPS / warps, Limit::Warps), tighter);
        let blocks = blocks.max(1);
        Self {
            blocks_per_multiprocessor: blocks,
            fraction: f64::from(blocks * warps) / f64::from(MAX_WARPS),
            limited_by,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Warps => "warp slots",
            Self::Blocks => "block slots",
            Self::Registers => "registers",
            Self::SharedMemory => "shared memory",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scarcest_resource_is_named() {
        let occupancy = |threads, registers, shared_bytes| {
            let found = Occupancy::of(&Shape { grid: [1; 3], block: [threads, 1, 1], shared_bytes }, Some(registers));
            (found.blocks_per_multiprocessor, found.limited_by)
        };
        assert_eq!(occupancy(256, 32, 0), (8, Limit::Warps));
        assert_eq!(occupancy(32, 32, 0), (32, Limit::Blocks));
        assert_eq!(occupancy(256, 33, 0), (6, Limit::Registers));
        assert_eq!(occupancy(128, 32, 48 * 1024), (4, Limit::SharedMemory));
    }
}
