//! The parts of a block's state, as plain data. The instructions that change them are in `sync` and `transfer`.

pub mod barriers;
pub mod copies;
pub mod meetings;
pub mod warps;

/// The warps of the largest block.
const MAX_WARPS: usize = 32;

/// A set of lanes for each warp.
pub type WarpMasks = [crate::LaneMask; MAX_WARPS];
