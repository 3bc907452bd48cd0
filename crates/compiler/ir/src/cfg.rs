//! The shape of a function's control flow: predecessors, dominators, loops, and the order in which to run blocks.

use crate::{Block, EntityVec, Function};

/// Facts about the blocks that the entry reaches.
pub struct Cfg {
    /// A reverse postorder in which every loop's blocks stand together. Lanes that always run the earliest block at
    /// which any of them waits meet again as soon as they can.
    pub order: Vec<Block>,
    /// Each block's place in `order`; `usize::MAX` if unreachable.
    pub position: EntityVec<Block, usize>,
    /// One entry for each edge.
    pub predecessors: EntityVec<Block, Vec<Block>>,
    /// The immediate dominator; the entry is its own.
    pub dominator: EntityVec<Block, Block>,
    /// The natural loops, each before the loops inside it. An irreducible cycle is not listed.
    pub loops: Vec<Loop>,
    /// The innermost loop around each block, as an index into `loops`.
    pub loop_of: EntityVec<Block, Option<usize>>,
}

pub struct Loop {
    pub header: Block,
    pub parent: Option<usize>,
    /// 1 for an outermost loop.
    pub depth: u32,
    /// The places of the loop's blocks in [`Cfg::order`].
    pub span: std::ops::Range<usize>,
}

impl Cfg {
    pub fn new(function: &Function) -> Self {
        let count = function.blocks.len();
        let mut cfg = Self {
            order: reverse_postorder(function),
            position: EntityVec::filled(usize::MAX, count),
            predecessors: EntityVec::filled(Vec::new(), count),
            dominator: EntityVec::filled(Function::ENTRY, count),
            loops: Vec::new(),
            loop_of: EntityVec::filled(None, count),
        };
        cfg.number_blocks();
        for &block in &cfg.order {
            for edge in function.blocks[block].terminator.edges() {
                cfg.predecessors[edge.target].push(block);
            }
        }
        cfg.find_dominators();
        cfg.find_loops();
        cfg.gather_loops();
        cfg
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.position[block] != usize::MAX
    }

    pub fn dominates(&self, above: Block, mut below: Block) -> bool {
        while self.position[below] > self.position[above] {
            below = self.dominator[below];
        }
        above == below
    }

    pub fn in_loop(&self, block: Block, index: usize) -> bool {
        self.loops[index].span.contains(&self.position[block])
    }

    pub fn loop_depth(&self, block: Block) -> u32 {
        self.loop_of[block].map_or(0, |index| self.loops[index].depth)
    }

    /// The loops around a block, innermost first.
    pub fn loops_around(&self, block: Block) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(self.loop_of[block], |&index| self.loops[index].parent)
    }

    /// For each block, the blocks at which its dominance ends.
    pub fn dominance_frontiers(&self) -> EntityVec<Block, Vec<Block>> {
        let mut frontiers = EntityVec::filled(Vec::new(), self.position.len());
        for &merge in &self.order {
            for &source in &self.predecessors[merge] {
                let mut block = source;
                while block != self.dominator[merge] && frontiers[block].last() != Some(&merge) {
                    frontiers[block].push(merge);
                    block = self.dominator[block];
                }
            }
        }
        frontiers
    }

    /// The preorder numbers of each block's subtree of the dominator tree: a block dominates those whose range
    /// starts inside its own.
    pub fn dominator_subtrees(&self) -> EntityVec<Block, std::ops::Range<u32>> {
        let mut sizes = EntityVec::filled(1, self.position.len());
        for &block in self.order[1..].iter().rev() {
            sizes[self.dominator[block]] += sizes[block];
        }
        // Each range grows to its full size as the block's children are placed.
        let mut subtrees = EntityVec::filled(0..0, self.position.len());
        subtrees[Function::ENTRY] = 0..1;
        for &block in &self.order[1..] {
            let start = subtrees[self.dominator[block]].end;
            subtrees[self.dominator[block]].end += sizes[block];
            subtrees[block] = start..start + 1;
        }
        subtrees
    }

    fn number_blocks(&mut self) {
        for (position, &block) in self.order.iter().enumerate() {
            self.position[block] = position;
        }
    }

    /// The iterative algorithm of Cooper, Harvey and Kennedy.
    fn find_dominators(&mut self) {
        let mut known = EntityVec::filled(false, self.dominator.len());
        known[Function::ENTRY] = true;
        let mut changed = true;
        while changed {
            changed = false;
            for &block in &self.order[1..] {
                let sources = self.predecessors[block].iter().copied().filter(|&source| known[source]);
                let Some(common) = sources.reduce(|a, b| self.common_dominator(a, b)) else { continue };
                changed |= !known[block] || self.dominator[block] != common;
                known[block] = true;
                self.dominator[block] = common;
            }
        }
    }

    pub fn common_dominator(&self, mut a: Block, mut b: Block) -> Block {
        while a != b {
            if self.position[a] > self.position[b] {
                a = self.dominator[a];
            } else {
                b = self.dominator[b];
            }
        }
        a
    }

    /// Outer headers come first in the order, so an inner loop takes its blocks over from the loop around it.
    fn find_loops(&mut self) {
        for &header in &self.order {
            let is_latch = |source: &Block| self.dominates(header, *source);
            let mut work: Vec<Block> = self.predecessors[header].iter().copied().filter(is_latch).collect();
            if work.is_empty() {
                continue;
            }
            let index = self.loops.len();
            let parent = self.loop_of[header];
            let depth = parent.map_or(1, |parent| self.loops[parent].depth + 1);
            self.loops.push(Loop { header, parent, depth, span: 0..0 });
            self.loop_of[header] = Some(index);
            // Walks back from the latches. The header is marked already, and so ends the walk.
            while let Some(block) = work.pop() {
                if self.loop_of[block].replace(index) != Some(index) {
                    work.extend(&self.predecessors[block]);
                }
            }
        }
    }

    /// Moves each loop's blocks up to its header.
    fn gather_loops(&mut self) {
        let mut order = std::mem::take(&mut self.order);
        // A block's key is the places of the headers around it, outermost first, and then its own.
        order.sort_by_cached_key(|&block| {
            let headers = self.loops_around(block).map(|index| self.position[self.loops[index].header]);
            let mut path: Vec<usize> = std::iter::once(self.position[block]).chain(headers).collect();
            path.reverse();
            path
        });
        self.order = order;
        self.number_blocks();
        for (position, &block) in self.order.iter().enumerate() {
            let mut around = self.loop_of[block];
            while let Some(index) = around {
                let current = &mut self.loops[index];
                current.span = self.position[current.header]..position + 1;
                around = current.parent;
            }
        }
    }
}

fn reverse_postorder(function: &Function) -> Vec<Block> {
    let mut seen = EntityVec::filled(false, function.blocks.len());
    let mut order = Vec::new();
    let mut stack = vec![(Function::ENTRY, 0)];
    seen[Function::ENTRY] = true;
    while let Some((block, next)) = stack.pop() {
        let Some(edge) = function.blocks[block].terminator.edges().get(next) else {
            order.push(block);
            continue;
        };
        stack.push((block, next + 1));
        if !std::mem::replace(&mut seen[edge.target], true) {
            stack.push((edge.target, 0));
        }
    }
    order.reverse();
    order
}
