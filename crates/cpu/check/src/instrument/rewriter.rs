//! The state of one function while it is rewritten. The other files of this folder each add one check to it.

use rustc_hash::{FxHashMap, FxHashSet};
use softwarp_analysis::provenance::{Base, Provenances};
use softwarp_analysis::taint::Taints;
use softwarp_ir::{Block, EntityVec, Func, Function, Inst, Loc, Op, Type, Value};

use super::plan::KernelContext;
use crate::site::Site;

/// A generic address and a number of bytes.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub(super) start: Value,
    pub(super) length: Value,
}

/// The tag is nonzero exactly if some bit is undefined.
#[derive(Clone, Copy)]
pub(super) struct Shadow {
    pub(super) tag: Value,
    /// `None` if all bits are alike, and the tag is not that of a moved value.
    pub(super) bits: Option<Value>,
}

pub(super) struct Rewriter<'a> {
    pub(super) context: &'a KernelContext<'a>,
    pub(super) func: Func,
    pub(super) original: &'a Function,
    pub(super) provenances: &'a Provenances,
    pub(super) taints: &'a Taints,
    pub(super) function: &'a mut Function,
    pub(super) sites: &'a mut Vec<Site>,
    /// The block that is being filled, and the place in the source that its next instruction stands for.
    pub(super) block: Block,
    pub(super) loc: Loc,
    /// Instructions without operands, which go before all others.
    pub(super) prologue: Vec<Inst>,
    pub(super) leaves: FxHashMap<(Op, Type), Value>,
    /// The loaded and chosen pointers whose bounds some access needs.
    pub(super) wanted_bounds: FxHashSet<Value>,
    pub(super) bounds: FxHashMap<Base, Bounds>,
    pub(super) shadows: EntityVec<Value, Option<Shadow>>,
    /// The tags whose use has been tested since the start of the original block.
    pub(super) tested: FxHashSet<Value>,
    pub(super) used: FxHashSet<Value>,
}

impl<'a> Rewriter<'a> {
    pub(super) fn new(
        context: &'a KernelContext<'a>,
        func: Func,
        function: &'a mut Function,
        taints: &'a Taints,
        sites: &'a mut Vec<Site>,
    ) -> Self {
        let original = &context.original.functions[func];
        let operands = original.instructions().flat_map(|inst| inst.args.iter().copied());
        Self {
            context,
            func,
            original,
            provenances: &context.analysis.provenances[func],
            taints,
            function,
            sites,
            block: Function::ENTRY,
            loc: original.blocks[Function::ENTRY].loc,
            prologue: Vec::new(),
            leaves: FxHashMap::default(),
            wanted_bounds: FxHashSet::default(),
            bounds: FxHashMap::default(),
            shadows: EntityVec::filled(None, original.types.len()),
            tested: FxHashSet::default(),
            used: operands.chain(original.blocks.values().flat_map(|block| block.terminator.uses())).collect(),
        }
    }
}
