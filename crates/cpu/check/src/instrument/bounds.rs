//! Computes, beside each pointer that is dereferenced, the bounds of the allocation or array that it came from.

use rustc_hash::FxHashMap;
use softwarp_analysis::memory_op::{Length, MemoryOp, extents};
use softwarp_analysis::provenance::Base;
use softwarp_analysis::roots::{Root, RootSet};
use softwarp_findings::Kind;
use softwarp_ir::layout::{CLUSTER_RANK_BITS, LOCAL_WINDOW, SHARED_WINDOW, WINDOW_SIZE};
use softwarp_ir::{BinaryOp, Block, Condition, Edge, Emit, InstData, Op, Space, Special, Type, Value, Var};

use super::rewriter::{Bounds, Rewriter};
use crate::site::SiteKind;

impl Rewriter<'_> {
    /// The bounds for an access through `address`, in the type of its space's addresses.
    pub(super) fn bounds_for(&mut self, space: Space, address: Value) -> Bounds {
        let base = self.base_for(space, address);
        let bounds = match base {
            Some(base) if self.context.analysis.frees && self.provenances.roots(address) == RootSet::UNKNOWN => {
                let start = self.bounds_of(Some(base)).start;
                self.look_up(start, false)
            }
            Some(base) => self.bounds_of(Some(base)),
            None if space.address_type() == Type::B64 && self.checks_bounds() => self.look_up(address, true),
            None => self.bounds_of(None),
        };
        let ty = space.address_type();
        let mut start = self.resize(bounds.start, ty, false);
        let is_array = base.is_some() && self.provenances.reach(space, address).has_shared();
        if is_array && self.context.analysis.may_map {
            start = self.in_block_of(address, start);
        }
        Bounds { start, length: self.resize(bounds.length, ty, false) }
    }

    /// Moves the start of a shared array to the block of the cluster that an address lies in. Other memory stays.
    fn in_block_of(&mut self, address: Value, start: Value) -> Value {
        let ty = self.function.types[start];
        let rank = self.binary_imm(BinaryOp::And, address, CLUSTER_RANK_BITS);
        let moved = self.binary(BinaryOp::Or, start, rank);
        if ty == Type::B32 {
            return moved;
        }
        let offset = self.binary_imm(BinaryOp::Sub, start, SHARED_WINDOW);
        let is_shared = self.compare_imm(Condition::LtU, offset, WINDOW_SIZE);
        self.select(is_shared, moved, start)
    }

    fn checks_bounds(&self) -> bool {
        let kinds = self.context.plan.kinds;
        kinds.contains(Kind::OutOfBounds) || kinds.contains(Kind::UseAfterFree)
    }

    fn base_for(&self, space: Space, address: Value) -> Option<Base> {
        let fitting = match space {
            Space::Generic => RootSet::ALL,
            Space::Global | Space::Const => RootSet::GLOBAL | RootSet::UNKNOWN,
            Space::Shared => RootSet::SHARED,
            Space::Local => RootSet::LOCAL,
            Space::Param => return None,
        };
        self.provenances
            .base(address)
            .filter(|_| self.checks_bounds() && self.provenances.roots(address).is_within(fitting))
    }

    fn bounds_of(&mut self, base: Option<Base>) -> Bounds {
        let known = match base {
            Some(Base::Root(Root::Param(offset))) => self.context.analysis.roots.pointer_index(offset).map(|index| {
                let at = self.context.bounds_offset + 16 * index as u32;
                Bounds { start: self.leaf(Op::Param(at), Type::B64), length: self.leaf(Op::Param(at + 8), Type::B64) }
            }),
            Some(Base::Root(Root::Var(var))) => self.variable_bounds(var),
            Some(base) => self.bounds.get(&base).copied(),
            None => None,
        };
        known.unwrap_or_else(|| Bounds {
            start: self.constant(Type::B64, 0),
            length: self.constant(Type::B64, u64::MAX),
        })
    }

    fn variable_bounds(&mut self, var: Var) -> Option<Bounds> {
        let variable = &self.context.original.variables[var];
        let length = match (variable.size, variable.space) {
            _ if !self.context.plan.kinds.contains(Kind::OutOfBounds) => return None,
            (Some(size), _) => self.constant(Type::B64, size),
            (None, Space::Shared) => self.leaf(Op::Special(Special::DynamicSharedSize), Type::B32),
            (None, _) => return None,
        };
        let address = self.leaf(Op::Address(var), variable.space.address_type());
        let address = self.zero_extend(address);
        let start = match variable.space {
            Space::Shared => self.binary_imm(BinaryOp::Add, address, SHARED_WINDOW),
            Space::Local => self.binary_imm(BinaryOp::Add, address, LOCAL_WINDOW),
            Space::Global | Space::Const => address,
            Space::Generic | Space::Param => return None,
        };
        Some(Bounds { start, length: self.zero_extend(length) })
    }

    fn look_up(&mut self, pointer: Value, strict: bool) -> Bounds {
        let found = self.probe(SiteKind::Lookup { strict }, &[pointer], &[Type::B64; 2]);
        Bounds { start: found[0], length: found[1] }
    }

    /// Marks the bases of all addresses, and the bases that those choose from.
    pub(super) fn find_wanted_bounds(&mut self) {
        let mut choices: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
        for edge in self.original.blocks.values().flat_map(|block| block.terminator.edges()) {
            for (&param, &arg) in self.original.blocks[edge.target].params.iter().zip(&edge.args) {
                choices.entry(param).or_default().push(arg);
            }
        }
        let mut work = Vec::new();
        for inst in self.original.instructions() {
            if inst.op == Op::Select {
                choices.insert(inst.results[0], inst.args[1..].to_vec());
            }
            work.extend(MemoryOp::of(self.original, inst).and_then(|op| self.base_for(op.access.space, inst.args[0])));
            work.extend(extents(inst).iter().filter_map(|extent| self.base_for(extent.space, extent.address)));
        }
        while let Some(base) = work.pop() {
            if let Base::Loaded(value) | Base::Choice(value) = base
                && self.wanted_bounds.insert(value)
            {
                work.extend(choices.get(&value).into_iter().flatten().filter_map(|&arg| self.provenances.base(arg)));
            }
        }
    }

    fn is_wanted_as(&self, value: Value, base: fn(Value) -> Base) -> bool {
        self.wanted_bounds.contains(&value) && self.provenances.base(value) == Some(base(value))
    }

    pub(super) fn look_up_if_wanted(&mut self, value: Value) {
        if self.is_wanted_as(value, Base::Loaded) {
            let bounds = self.look_up(value, false);
            self.bounds.insert(Base::Loaded(value), bounds);
        }
    }

    pub(super) fn choose_bounds_if_wanted(&mut self, inst: &InstData) {
        if let (Op::Select, &[condition, a, b], &[result]) = (&inst.op, &inst.args[..], &inst.results[..])
            && self.is_wanted_as(result, Base::Choice)
        {
            let [a, b] = [a, b].map(|side| self.bounds_of(self.provenances.base(side)));
            let start = self.select(condition, a.start, b.start);
            let length = self.select(condition, a.length, b.length);
            self.bounds.insert(Base::Choice(result), Bounds { start, length });
        }
    }

    pub(super) fn add_bounds_params(&mut self, block: Block) {
        for &param in &self.original.blocks[block].params {
            if self.is_wanted_as(param, Base::Choice) {
                let [start, length] = [(); 2].map(|()| self.function.add_param(block, Type::B64));
                self.bounds.insert(Base::Choice(param), Bounds { start, length });
            }
        }
    }

    pub(super) fn bounds_args(&mut self, edge: &Edge) -> Vec<Value> {
        let mut args = Vec::new();
        for (&param, &arg) in self.original.blocks[edge.target].params.iter().zip(&edge.args) {
            if self.is_wanted_as(param, Base::Choice) {
                let Bounds { start, length } = self.bounds_of(self.provenances.base(arg));
                args.extend([start, length]);
            }
        }
        args
    }

    /// An intrinsic cannot skip a lane, so it is reported here and then runs as it would unchecked.
    pub(super) fn check_extents(&mut self, inst: &InstData) {
        if !self.checks_bounds() {
            return;
        }
        for extent in extents(inst) {
            let Bounds { start, length } = self.bounds_for(extent.space, extent.address);
            let bytes = self.extent_bytes(&extent.length);
            let [address, bytes, start, length] =
                [extent.address, bytes, start, length].map(|value| self.zero_extend(value));
            let offset = self.binary(BinaryOp::Sub, address, start);
            let end = self.binary(BinaryOp::Add, offset, bytes);
            let furthest = self.binary(BinaryOp::MaxU, offset, end);
            let leaves = self.compare(Condition::LtU, length, furthest);
            let lane = self.lane();
            let conditions = [self.is_nonzero(bytes), self.compare_imm(Condition::LtU, lane, extent.lanes.into())];
            let is_bad = conditions.into_iter().fold(leaves, |all, next| self.binary(BinaryOp::And, all, next));
            let kind = SiteKind::Extent { space: extent.space, writes: extent.writes };
            self.probe_if(is_bad, kind, &[address, bytes, start, length]);
        }
    }

    fn extent_bytes(&mut self, length: &Length) -> Value {
        match *length {
            Length::Bytes(bytes) => self.constant(Type::B32, bytes.into()),
            Length::Operand(bytes) => bytes,
            Length::Rows { rows, width, bits, stride } => {
                let stride = self.zero_extend(stride);
                let last_row = self.binary_imm(BinaryOp::Mul, stride, (rows - 1).into());
                let elements = self.binary_imm(BinaryOp::Add, last_row, width.into());
                let bits = self.binary_imm(BinaryOp::Mul, elements, bits.into());
                self.binary_imm(BinaryOp::ShrU, bits, 3)
            }
        }
    }
}
