//! Rewrites a private copy of the kernel into the form that analysis and emission expect.
//!
//! Instructions keep their numbers, so generated code can name the original of one that it hands to the machine.

mod address;
mod blocks;
mod facts;
mod induction;
mod loop_exits;
mod nan;
mod prefetch;
mod shuffle;
mod signs;
mod specialise;
mod sweep;

use rustc_hash::FxHashMap;
use softwarp_ir::cfg::Cfg;
use softwarp_ir::{Block, EntityVec, Function, Inst, InstData, Kernel, Value};

pub use address::{AddressForm, Term};
pub use facts::{Definitions, Origin, origins};
pub use prefetch::CACHE_LINE;
pub use shuffle::SHUFFLE_SOURCE;
pub use signs::MAX_NARROW_GRID;

/// A kernel specialised for one block shape.
///
/// Every loop has one entry edge and one latch, which does nothing but jump back. An instruction that may block is
/// the last of its basic block. A value that leaves a loop does so through a block parameter, which several blocks
/// may share; that is the one departure from SSA form. A load without results is a prefetch.
pub struct Body {
    pub function: Function,
    pub cfg: Cfg,
    pub block: [u32; 3],
    /// How each access's address is put together. The terms replace the address among the instruction's operands.
    pub forms: FxHashMap<Inst, AddressForm>,
    pub definitions: Definitions,
    pub origins: EntityVec<Value, Origin>,
}

impl Body {
    /// `wide` says that the grid may have more than [`MAX_NARROW_GRID`] blocks along x.
    pub fn new(kernel: &Kernel, block: [u32; 3], wide: bool) -> Self {
        let mut function = kernel.entry().clone();
        shuffle::run(&mut function);
        specialise::run(&mut function, kernel, block);
        signs::run(&mut function, block, wide);
        specialise::divide_by_shifting(&mut function);
        blocks::run(&mut function);
        let cfg = Cfg::new(&function);
        induction::run(&mut function, &cfg);
        let mut forms = address::run(&mut function, &cfg);
        prefetch::run(&mut function, &cfg, &mut forms, block[1] > 1);
        sweep::run(&mut function, &cfg);
        nan::run(&mut function, &cfg);
        loop_exits::run(&mut function, &cfg);
        let definitions = Definitions::new(&function, &cfg);
        let origins = origins(&function, &cfg);
        Self { function, cfg, block, forms, definitions, origins }
    }

    pub fn threads(&self) -> usize {
        self.block.iter().product::<u32>() as usize
    }

    /// The instructions of a block, in order.
    pub fn insts(&self, block: Block) -> impl DoubleEndedIterator<Item = (Inst, &InstData)> {
        self.function.blocks[block].insts.iter().map(|&inst| (inst, &self.function.insts[inst]))
    }

    /// The instructions of all reachable blocks, each after those that dominate it.
    pub fn all_insts(&self) -> impl Iterator<Item = (Inst, &InstData)> {
        self.cfg.order.iter().flat_map(|&block| self.insts(block))
    }

    /// An access's address form, the values of its terms, and its other operands.
    pub fn access(&self, inst: Inst) -> (&AddressForm, &[Value], &[Value]) {
        let form = &self.forms[&inst];
        let (terms, rest) = self.function.insts[inst].args.split_at(form.terms.len());
        (form, terms, rest)
    }
}
