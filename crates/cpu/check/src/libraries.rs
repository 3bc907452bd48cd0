//! The places where NVIDIA's own headers rely on more than the memory model promises. A user can do nothing about
//! those, so they are taken as their authors meant them.

use softwarp_api_check::libraries;
use softwarp_ir::{InstData, Kernel, Op, Ordering, Space};

/// The barrier of cooperative groups' tiles of several warps.
const TILE_BARRIER_FILE: &str = "cooperative_groups/details/sync.h";

pub fn is_single_pass_scan(kernel: &Kernel) -> bool {
    let polls = |inst: &InstData| matches!(inst.op, Op::Load(access) if access.ordering != Ordering::Weak && access.space != Space::Shared);
    libraries::is_single_pass_scan(&kernel.name, kernel.entry().instructions().any(polls))
}

/// Whether a shuffle is the one by which a lane that has passed a tile's barrier lets its warp pass too.
pub fn shuffle_synchronises(kernel: &Kernel, shuffle: &InstData) -> bool {
    let locations = &kernel.locations;
    let chain = std::iter::successors(locations.get(shuffle.loc), |inner| locations.get(inner.inlined_at?));
    chain.filter_map(|location| kernel.files.get(location.file? as usize)).any(|file| file.ends_with(TILE_BARRIER_FILE))
}
