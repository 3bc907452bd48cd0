//! What the blocks of a cluster share.

use super::shared::SharedShadow;
use crate::order::ThreadClocks;

/// The blocks that can reach each other's shared memory; without clusters, one block.
#[derive(Default)]
pub struct ClusterShadow {
    /// By rank.
    pub shared: Vec<SharedShadow>,
    pub started: u32,
    /// What has been released at the cluster's barrier up to now, and up to its last completion.
    pub arriving: ThreadClocks,
    pub completed: ThreadClocks,
}

impl ClusterShadow {
    pub fn reset(&mut self, blocks: u32, shared_len: u32) {
        self.shared.resize_with(blocks as usize, SharedShadow::default);
        for shared in &mut self.shared {
            shared.reset(shared_len as usize);
        }
        self.arriving = ThreadClocks::default();
        self.completed = ThreadClocks::default();
    }
}
