//! Reuse of stream-ordered allocations within their stream.

use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::allocation::Block;
use super::pool::Pool;

/// How many freed blocks a stream remembers.
const MAX_RECYCLED: usize = 4096;

/// Blocks whose free is still queued in a stream. Later work of that stream can have them at once, so a program that
/// runs far ahead of its stream needs no more memory than one that waits.
#[derive(Default)]
pub(crate) struct Recycled {
    /// By pool and size.
    blocks: FxHashMap<(u64, u64), Vec<Weak<Block>>>,
    added: usize,
}

impl Recycled {
    pub fn add(&mut self, pool: &Pool, size: u64, block: &Arc<Block>) {
        self.added += 1;
        if self.added.is_multiple_of(MAX_RECYCLED) {
            self.blocks.retain(|_, blocks| {
                blocks.retain(|block| block.strong_count() > 0);
                !blocks.is_empty()
            });
        }
        self.blocks.entry((pool.id(), size)).or_default().push(Arc::downgrade(block));
    }

    pub fn take(&mut self, pool: &Pool, size: u64) -> Option<Arc<Block>> {
        let blocks = self.blocks.get_mut(&(pool.id(), size))?;
        std::iter::from_fn(|| blocks.pop()).find_map(|block| block.upgrade())
    }
}
