//! How the blocks and threads of a launch are numbered and named.

use softwarp_findings::words::index;
use softwarp_semantics::Launch;

/// Blocks are numbered cluster by cluster, so that a block's number gives its cluster and its rank.
#[derive(Clone, Copy)]
pub struct LaunchShape {
    grid: [u32; 3],
    block: [u32; 3],
    cluster: [u32; 3],
}

/// A thread of a launch. The lowest one that makes a mistake is the one that the report names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Thread {
    pub block: u32,
    pub thread: u32,
}

impl LaunchShape {
    pub fn of(launch: &Launch) -> Self {
        Self { grid: launch.grid, block: launch.block, cluster: launch.cluster_size() }
    }

    #[inline]
    pub fn threads(&self) -> u32 {
        self.block.iter().product()
    }

    #[inline]
    pub fn cluster_blocks(&self) -> u32 {
        self.cluster.iter().product()
    }

    pub fn block_number(&self, index: [u32; 3]) -> u32 {
        if self.cluster == [1; 3] {
            return flatten(index, self.grid);
        }
        let cluster = flatten(std::array::from_fn(|axis| index[axis] / self.cluster[axis]), self.clusters());
        let rank = flatten(std::array::from_fn(|axis| index[axis] % self.cluster[axis]), self.cluster);
        cluster.wrapping_mul(self.cluster_blocks()).wrapping_add(rank)
    }

    pub fn thread_number(&self, index: [u32; 3]) -> u32 {
        flatten(index, self.block)
    }

    /// "block (2, 1)"
    pub fn block_name(&self, number: u32) -> String {
        let cluster = unflatten(number / self.cluster_blocks(), self.clusters());
        let rank = unflatten(number % self.cluster_blocks(), self.cluster);
        format!(
            "block {}",
            index(std::array::from_fn(|axis| cluster[axis] * self.cluster[axis] + rank[axis]), self.grid)
        )
    }

    /// "thread 5 of block (2, 1)"
    pub fn name(&self, who: Thread) -> String {
        format!("thread {} of {}", index(unflatten(who.thread, self.block), self.block), self.block_name(who.block))
    }

    fn clusters(&self) -> [u32; 3] {
        std::array::from_fn(|axis| self.grid[axis] / self.cluster[axis])
    }
}

fn flatten([x, y, z]: [u32; 3], [width, height, _]: [u32; 3]) -> u32 {
    z.wrapping_mul(height).wrapping_add(y).wrapping_mul(width).wrapping_add(x)
}

fn unflatten(number: u32, [width, height, _]: [u32; 3]) -> [u32; 3] {
    [number % width, number / width % height, number / width / height]
}
