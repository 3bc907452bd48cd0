//! Which values each block needs from the blocks before it.

use softwarp_ir::cfg::Cfg;
use softwarp_ir::{Block, EntityVec, Function, Value};

pub struct Liveness {
    /// Sorted, and without the block's own parameters.
    live_in: EntityVec<Block, Vec<Value>>,
}

impl Liveness {
    /// Follows the values that `tracked` picks. A value may be a parameter of several blocks.
    pub fn new(function: &Function, cfg: &Cfg, tracked: impl Fn(Value) -> bool) -> Self {
        let mut definitions: Vec<(Value, Block)> = Vec::new();
        let mut uses: Vec<(Value, Block)> = Vec::new();
        for &block in &cfg.order {
            let data = &function.blocks[block];
            let insts = || data.insts.iter().map(|&inst| &function.insts[inst]);
            let defined = data.params.iter().chain(insts().flat_map(|inst| &inst.results));
            definitions.extend(defined.map(|&value| (value, block)));
            let used = insts().flat_map(|inst| inst.args.iter().copied()).chain(data.terminator.uses());
            uses.extend(used.filter(|&value| tracked(value)).map(|value| (value, block)));
        }
        definitions.sort_unstable();
        uses.sort_unstable();

        let mut live_in: EntityVec<Block, Vec<Value>> = EntityVec::filled(Vec::new(), function.blocks.len());
        let mut work = Vec::new();
        // Walks back from each use to the definition. Values come in order, so a block that has one has it last.
        for (value, block) in uses {
            work.push(block);
            while let Some(block) = work.pop() {
                if live_in[block].last() != Some(&value) && definitions.binary_search(&(value, block)).is_err() {
                    live_in[block].push(value);
                    work.extend(&cfg.predecessors[block]);
                }
            }
        }
        Self { live_in }
    }

    pub fn live_in(&self, block: Block) -> &[Value] {
        &self.live_in[block]
    }

    /// Whether lanes that wait at the start of `block` will read what `value` now holds.
    pub fn holds(&self, function: &Function, block: Block, value: Value) -> bool {
        self.live_in[block].binary_search(&value).is_ok() || function.blocks[block].params.contains(&value)
    }
}
