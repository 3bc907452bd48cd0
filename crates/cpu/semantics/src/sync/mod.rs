//! Threads that wait for each other: in a warp, at a block's barriers, and across a cluster.
//!
//! A lane that must wait is marked as blocked. Whoever completes the operation, by arriving last or by exiting,
//! leaves the results for the others and clears their marks.

mod barrier;
mod cluster;
mod meeting;
mod warp_op;
