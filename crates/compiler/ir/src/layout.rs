//! Addresses that lowering and the engines must agree on.

/// Threads in a warp.
pub const WARP_SIZE: usize = 32;

/// The size of each window of the generic address space.
pub const WINDOW_SIZE: u64 = 1 << 32;

/// Generic address of shared address 0. The windows lie where no host pointer can.
pub const SHARED_WINDOW: u64 = 0x00f1_0000_0000_0000;

/// Generic address of local address 0.
pub const LOCAL_WINDOW: u64 = 0x00f2_0000_0000_0000;

/// Generic address of the first byte of the kernel's parameters.
pub const PARAM_WINDOW: u64 = 0x00f3_0000_0000_0000;

/// A shared address holds an offset below this bit. Above it is 0 for the thread's own block, or one more than
/// the rank of a block in its cluster.
pub const CLUSTER_RANK_SHIFT: u32 = 24;

/// The bits of a shared address that say which block of the cluster it belongs to.
pub const CLUSTER_RANK_BITS: u64 = (WINDOW_SIZE - 1) >> CLUSTER_RANK_SHIFT << CLUSTER_RANK_SHIFT;

/// Threads in a warpgroup.
pub const WARPGROUP_SIZE: u32 = 128;

/// The barriers that a program can name. One more for each warpgroup follows them.
pub const NAMED_BARRIERS: u32 = 16;
