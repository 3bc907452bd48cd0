//! Happens-before among the threads of a launch, after the PTX memory model.
//!
//! # Terms
//!
//! - Each block has one logical *time*, which advances whenever one of its threads publishes its past. An access is
//!   identified by its thread and that time, as an epoch is in FastTrack (Flanagan and Freund, 2009).
//! - A [`VectorClock`](clock::VectorClock) gives, for each thread of the launch, the time before which its accesses
//!   happen before whoever holds the clock.
//! - A thread holds [`ThreadClocks`]: its current clock, and the clocks of its release and acquire fences, as in
//!   Lidbury and Donaldson's detector for C++11 (2017). PTX adds scopes, so there is one of each for every *level*:
//!   block, cluster and device.
//! - [`ReleaseClocks`] holds what has been released through each atomic variable.
//!
//! # Steps
//!
//! 1. `__syncthreads` and a whole warp's `__syncwarp` only set a number: all that is older happens before all that
//!    follows. Most kernels need no more, and never make a clock.
//! 2. At any other barrier, those who arrive *publish* their clocks, and those who leave *receive* the join.
//! 3. A release fence saves the thread's clock, and a later atomic write adds that to the variable's.
//! 4. An atomic read sets the variable's clock aside, and a later acquire fence joins it to the thread's.
//! 5. A proxy fence notes, in the thread's clock, all that happens before it. A bulk copy or a `wgmma` is ordered after
//!    an ordinary access only if it finds such a note.
//!
//! A thread's clocks are the join of three parts, its block's, its warp's and its own, so that threads which
//! synchronise together share one copy.
//!
//! # Limits
//!
//! The order through an atomic variable is the one that this run met. A store does not end a release sequence, and
//! sequentially consistent fences count as acquire and release. Both can only hide a race.

mod block;
mod clock;
mod releases;

pub use block::{Acquisition, BlockOrder, ThreadClocks, level};
pub use releases::ReleaseClocks;
