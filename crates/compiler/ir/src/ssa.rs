//! Turns slots that are assigned many times into SSA values.
//!
//! A read that its own block cannot answer gets a placeholder. Once the control flow is complete, each placeholder
//! becomes the nearest definition above it in the dominator tree. The iterated dominance frontier of a slot's writes
//! says where definitions merge (Cytron and others); a merge gets a block parameter only when a read reaches it.

use crate::cfg::Cfg;
use crate::substitution::Substitution;
use crate::{Block, EntityVec, Function, Op, Slot, Type, Value};

/// The reads and writes of one function. Each block's must be recorded together and in program order.
#[derive(Default)]
pub struct Slots {
    slots: EntityVec<Slot, SlotAccesses>,
}

struct SlotAccesses {
    ty: Type,
    /// The last value written in each block.
    writes: Vec<(Block, Value)>,
    /// Placeholders for the value at the start of a block.
    reads: Vec<(Block, Value)>,
}

impl Slots {
    pub fn declare(&mut self, ty: Type) -> Slot {
        self.slots.push(SlotAccesses { ty, writes: Vec::new(), reads: Vec::new() })
    }

    pub fn read(&mut self, function: &mut Function, block: Block, slot: Slot) -> Value {
        let accesses = &mut self.slots[slot];
        let known = accesses.writes.last().into_iter().chain(accesses.reads.last()).find(|(place, _)| *place == block);
        if let Some(&(_, value)) = known {
            return value;
        }
        let placeholder = function.types.push(accesses.ty);
        accesses.reads.push((block, placeholder));
        placeholder
    }

    pub fn write(&mut self, block: Block, slot: Slot, value: Value) {
        let writes = &mut self.slots[slot].writes;
        writes.pop_if(|(place, _)| *place == block);
        writes.push((block, value));
    }

    /// Adds the block parameters that the reads need, and notes in `substitution` what each placeholder stands
    /// for. A slot that was never written reads as zero. Unreachable blocks are left with their placeholders.
    pub fn resolve(self, function: &mut Function, substitution: &mut Substitution) {
        let cfg = Cfg::new(function);
        let mut resolver = Resolver::new(function, &cfg);
        for accesses in self.slots.values().filter(|accesses| !accesses.reads.is_empty()) {
            resolver.resolve(accesses, substitution);
        }
    }
}

/// A block in which a slot changes.
struct Definition {
    block: Block,
    /// The nearest site that dominates this one.
    above: Option<usize>,
    is_merge: bool,
    param: Option<Value>,
    written: Option<Value>,
}

struct Resolver<'a> {
    function: &'a mut Function,
    cfg: &'a Cfg,
    frontiers: EntityVec<Block, Vec<Block>>,
    /// The preorder numbers of each block's subtree of the dominator tree.
    subtrees: EntityVec<Block, std::ops::Range<u32>>,
    zeros: Vec<Value>,
    /// The current slot's sites, in preorder once they are complete.
    sites: Vec<Definition>,
    site_of: EntityVec<Block, Option<usize>>,
    /// Merges whose parameter has no arguments yet.
    unfilled: Vec<Block>,
}

impl<'a> Resolver<'a> {
    fn new(function: &'a mut Function, cfg: &'a Cfg) -> Self {
        let site_of = EntityVec::filled(None, function.blocks.len());
        let frontiers = cfg.dominance_frontiers();
        let subtrees = cfg.dominator_subtrees();
        Self { function, cfg, frontiers, subtrees, zeros: Vec::new(), sites: Vec::new(), site_of, unfilled: Vec::new() }
    }

    fn resolve(&mut self, accesses: &SlotAccesses, substitution: &mut Substitution) {
        self.find_sites(accesses);
        for &(block, placeholder) in accesses.reads.iter().filter(|(block, _)| self.cfg.is_reachable(*block)) {
            let value = self.value_at_start(block, accesses.ty);
            substitution.replace(placeholder, value);
        }
        while let Some(merge) = self.unfilled.pop() {
            for sources in self.cfg.predecessors[merge].chunk_by(|a, b| a == b) {
                let value = self.value_at_end(sources[0], accesses.ty);
                let edges = self.function.blocks[sources[0]].terminator.edges_mut();
                for edge in edges.iter_mut().filter(|edge| edge.target == merge) {
                    edge.args.push(value);
                }
            }
            // Arguments must be added in the order of the parameters.
            let param = self.site_of[merge].and_then(|site| self.sites[site].param);
            self.function.blocks[merge].params.extend(param);
        }
        for site in self.sites.drain(..) {
            self.site_of[site.block] = None;
        }
    }

    fn find_sites(&mut self, accesses: &SlotAccesses) {
        for &(block, value) in accesses.writes.iter().filter(|(block, _)| self.cfg.is_reachable(*block)) {
            self.site(block).written = Some(value);
        }
        // The list grows while it is walked, which iterates the frontier.
        let mut next = 0;
        while let Some(block) = self.sites.get(next).map(|site| site.block) {
            for index in 0..self.frontiers[block].len() {
                self.site(self.frontiers[block][index]).is_merge = true;
            }
            next += 1;
        }
        self.sites.sort_unstable_by_key(|site| self.subtrees[site.block].start);
        for index in 0..self.sites.len() {
            let block = self.sites[index].block;
            self.site_of[block] = Some(index);
            self.sites[index].above = self.climb(index.checked_sub(1), block);
        }
    }

    fn site(&mut self, block: Block) -> &mut Definition {
        let index = *self.site_of[block].get_or_insert_with(|| {
            self.sites.push(Definition { block, above: None, is_merge: false, param: None, written: None });
            self.sites.len() - 1
        });
        &mut self.sites[index]
    }

    /// The first site that dominates `block`, going up from `start`.
    fn climb(&self, start: Option<usize>, block: Block) -> Option<usize> {
        std::iter::successors(start, |&index| self.sites[index].above)
            .find(|&index| self.subtrees[self.sites[index].block].contains(&self.subtrees[block].start))
    }

    fn value_at_start(&mut self, block: Block, ty: Type) -> Value {
        match self.site_of[block] {
            Some(site) if self.sites[site].is_merge => self.param(site, ty),
            _ if block == Function::ENTRY => self.zero(ty),
            _ => self.value_at_end(self.cfg.dominator[block], ty),
        }
    }

    fn value_at_end(&mut self, block: Block, ty: Type) -> Value {
        let number = self.subtrees[block].start;
        let before = self.sites.partition_point(|site| self.subtrees[site.block].start <= number);
        match self.climb(before.checked_sub(1), block) {
            Some(site) => self.sites[site].written.unwrap_or_else(|| self.param(site, ty)),
            None => self.zero(ty),
        }
    }

    fn param(&mut self, site: usize, ty: Type) -> Value {
        let site = &mut self.sites[site];
        *site.param.get_or_insert_with(|| {
            self.unfilled.push(site.block);
            self.function.types.push(ty)
        })
    }

    fn zero(&mut self, ty: Type) -> Value {
        if let Some(&zero) = self.zeros.iter().find(|&&zero| self.function.types[zero] == ty) {
            return zero;
        }
        let inst = self.function.add_inst(Op::Const(0), &[], &[ty], self.function.blocks[Function::ENTRY].loc);
        self.function.blocks[Function::ENTRY].insts.insert(0, inst);
        let zero = self.function.insts[inst].results[0];
        self.zeros.push(zero);
        zero
    }
}
