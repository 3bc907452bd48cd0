//! Which launches the hardware refuses, and why.

use crate::occupancy::{self, MAX_BLOCK_THREADS, MULTIPROCESSORS};
use crate::{Attribute, Error, Function, Platform, Result};

const MAX_GRID: [Attribute; 3] = [Attribute::MaxGridDimX, Attribute::MaxGridDimY, Attribute::MaxGridDimZ];
const MAX_BLOCK: [Attribute; 3] = [Attribute::MaxBlockDimX, Attribute::MaxBlockDimY, Attribute::MaxBlockDimZ];
const MAX_REGISTERS: u32 = 255;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u64,
    pub cluster: Option<[u32; 3]>,
    pub cooperative: bool,
    /// The kernel may start before the one ahead of it has ended. Here it never does.
    pub early_start: bool,
}

/// Returns the cluster that the launch will have, which the kernel may dictate.
pub fn check(function: &Function, config: &LaunchConfig) -> Result<Option<[u32; 3]>> {
    check_size("grid", config.grid, MAX_GRID)?;
    check_size("block", config.block, MAX_BLOCK)?;
    check_block(function, config)?;
    if config.cooperative {
        check_residency(function, config)?;
    }
    check_cluster(function, config)
}

/// Tells a tool the reason, and fails.
fn refuse<T>(error: Error, reason: String) -> Result<T> {
    Platform::get()?.tool().inspect(|tool| tool.launch_refused(&reason));
    Err(error)
}

fn check_size(what: &str, size: [u32; 3], limits: [Attribute; 3]) -> Result<()> {
    for ((axis, length), limit) in ["x", "y", "z"].into_iter().zip(size).zip(limits.map(Attribute::limit)) {
        if !(1..=limit).contains(&length) {
            return refuse(
                Error::InvalidValue,
                format!("a {what} whose {axis} is {length}; the range is 1 to {limit}"),
            );
        }
    }
    Ok(())
}

fn check_block(function: &Function, config: &LaunchConfig) -> Result<()> {
    let threads = config.block.iter().product::<u32>();
    let bounds = &function.ir().bounds;
    let max_threads = bounds.max_threads.unwrap_or(MAX_BLOCK_THREADS).min(MAX_BLOCK_THREADS);
    let shared = config.dynamic_shared;
    let max_shared = function.max_dynamic_shared();
    if threads > max_threads {
        refuse(Error::InvalidValue, format!("{threads} threads in a block; the kernel's limit is {max_threads}"))
    } else if let Some(required) = bounds.required_block.filter(|&required| required != config.block) {
        refuse(Error::InvalidValue, format!("a block of {:?}; the kernel requires {required:?}", config.block))
    } else if shared > max_shared.into() {
        refuse(
            Error::InvalidValue,
            format!("{shared} bytes of dynamic shared memory; the kernel's limit is {max_shared}"),
        )
    } else if !function.has_registers_for(threads) {
        let registers = function.registers();
        let most = occupancy::max_block_threads(registers);
        let reason = format!("{threads} threads of {registers} registers each; a block has registers for {most}");
        refuse(Error::LaunchOutOfResources, reason)
    } else {
        Ok(())
    }
}

fn check_residency(function: &Function, config: &LaunchConfig) -> Result<()> {
    let blocks: u64 = config.grid.into_iter().map(u64::from).product();
    let threads = config.block.iter().product();
    let shared = u64::from(function.ir().shared_size) + config.dynamic_shared;
    let resident =
        |registers| u64::from(MULTIPROCESSORS * occupancy::blocks_per_multiprocessor(registers, threads, shared));
    // The real count of registers is slow to get, so the worst case is tried first.
    if blocks <= resident(MAX_REGISTERS) || blocks <= resident(function.registers()) {
        return Ok(());
    }
    let reason = format!("{blocks} blocks in a cooperative launch; {} fit at once", resident(function.registers()));
    refuse(Error::CooperativeLaunchTooLarge, reason)
}

fn check_cluster(function: &Function, config: &LaunchConfig) -> Result<Option<[u32; 3]>> {
    let divides =
        |cluster: [u32; 3]| config.grid.into_iter().zip(cluster).all(|(grid, side)| grid.is_multiple_of(side));
    match function.cluster_for(config.cluster) {
        Err(error) => refuse(error, "a size of cluster that the kernel or the device does not allow".to_owned()),
        Ok(Some(cluster)) if !divides(cluster) => {
            let reason = format!("a grid of {:?}, which clusters of {cluster:?} do not divide", config.grid);
            refuse(Error::InvalidClusterSize, reason)
        }
        cluster => cluster,
    }
}
