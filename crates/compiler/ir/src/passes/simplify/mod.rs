//! Folds constants, applies algebraic identities, and computes each pure value once.
//!
//! The function's instructions are built anew, going down the dominator tree, so a rule always sees operands that
//! are simplified already. Operations without operands move to the entry block.

mod bits;
mod rules;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::cfg::Cfg;
use crate::{
    BinaryOp, Block, EntityVec, Function, Inst, InstData, Loc, Op, Space, Terminator, Type, Value, Values, eval,
};

/// How deep rules may call one another, and how far they look into an operand.
const MAX_DEPTH: u32 = 8;

struct Simplifier<'a> {
    function: &'a mut Function,
    parameter_size: u32,
    subtrees: EntityVec<Block, std::ops::Range<u32>>,
    /// Where each pure operation was last computed.
    computed: FxHashMap<(Op, Values, Type), (Value, Block)>,
    facts: EntityVec<Value, Known>,
    block: Block,
    loc: Loc,
    depth: u32,
}

#[derive(Clone, Copy)]
struct Known {
    /// The instruction, if it is pure.
    definition: Option<Inst>,
    /// The bits that may be set.
    bits: u64,
}

/// Every block must be reachable. Some may not be afterwards.
pub(super) fn simplify_values(function: &mut Function, parameter_size: u32) {
    let cfg = Cfg::new(function);
    let subtrees = cfg.dominator_subtrees();
    let mut order = cfg.order;
    order.sort_unstable_by_key(|&block| subtrees[block].start);
    let insts = std::mem::take(&mut function.insts);
    let types = std::mem::take(&mut function.types);
    let mut renamed = EntityVec::filled(Value(0), types.len());
    let mut simplifier = Simplifier {
        function,
        parameter_size,
        subtrees,
        computed: FxHashMap::with_capacity_and_hasher(insts.len() / 2, Default::default()),
        facts: EntityVec::default(),
        block: Function::ENTRY,
        loc: Loc(0),
        depth: 0,
    };
    for block in order {
        simplifier.block = block;
        for param in std::mem::take(&mut simplifier.function.blocks[block].params) {
            renamed[param] = simplifier.function.add_param(block, types[param]);
            simplifier.facts.push(Known { definition: None, bits: types[param].mask() });
        }
        for inst in std::mem::take(&mut simplifier.function.blocks[block].insts) {
            let InstData { op, args, results, loc } = &insts[inst];
            let args: Values = args.iter().map(|&arg| renamed[arg]).collect();
            let result_types: SmallVec<[Type; 8]> = results.iter().map(|&result| types[result]).collect();
            simplifier.loc = *loc;
            for (&old, new) in results.iter().zip(simplifier.instruction(op, &args, &result_types)) {
                renamed[old] = new;
            }
        }
        for value in simplifier.function.blocks[block].terminator.uses_mut() {
            *value = renamed[*value];
        }
        simplifier.terminator();
    }
}

impl Simplifier<'_> {
    fn instruction(&mut self, op: &Op, args: &[Value], types: &[Type]) -> Values {
        if let (true, &[ty]) = (op.is_pure(), types) {
            return [self.build(op.clone(), args, ty)][..].into();
        }
        if let Op::Load(access) = op
            && access.space == Space::Param
            && access.bounds.is_none()
            && let Some(offset) = self.constant(args[0])
            && let size = u64::from(types[0].bytes()) * types.len() as u64
            && offset % size == 0
            && offset + size <= self.parameter_size.into()
        {
            let offsets = (offset as u32..).step_by(types[0].bytes() as usize);
            return types.iter().zip(offsets).map(|(&ty, offset)| self.build(Op::Param(offset), &[], ty)).collect();
        }
        let inst = self.function.add_inst(op.clone(), args, types, self.loc);
        self.function.blocks[self.block].insts.push(inst);
        for ty in types {
            self.facts.push(Known { definition: None, bits: ty.mask() });
        }
        self.function.insts[inst].results.clone()
    }

    fn terminator(&mut self) {
        let Terminator::Branch(condition, _) = self.function.blocks[self.block].terminator else { return };
        let constant = self.constant(condition);
        let inverse = self.with_constant(BinaryOp::Xor, condition);
        let terminator = &mut self.function.blocks[self.block].terminator;
        let Terminator::Branch(condition, edges) = terminator else { return };
        if constant.is_some() || edges[0] == edges[1] {
            *terminator = Terminator::Jump(edges[usize::from(constant == Some(0))].clone());
        } else if let Some((inverse, 1)) = inverse {
            *condition = inverse;
            edges.swap(0, 1);
        }
    }

    /// The simplest value that equals a pure operation.
    fn build(&mut self, op: Op, args: &[Value], ty: Type) -> Value {
        if let Some(bits) = self.fold(&op, args, ty) {
            return self.number(Op::Const(bits), &[], ty);
        }
        if self.depth < MAX_DEPTH {
            self.depth += 1;
            let simpler = self.rewrite(&op, args, ty);
            self.depth -= 1;
            if let Some(simpler) = simpler {
                return simpler;
            }
        }
        self.number(op, args, ty)
    }

    fn fold(&self, op: &Op, args: &[Value], ty: Type) -> Option<u64> {
        let operand_type = self.function.types[*args.last()?];
        let constants = args.iter().map(|&arg| self.constant(arg)).collect::<Option<SmallVec<[u64; 4]>>>()?;
        eval::primitive(op, operand_type, ty, &constants)
    }

    /// The value of an equal operation that dominates this place, or else of a new one.
    fn number(&mut self, op: Op, args: &[Value], ty: Type) -> Value {
        let key = (op, Values::from(args), ty);
        if let Some(&(value, block)) = self.computed.get(&key)
            && self.subtrees[block].contains(&self.subtrees[self.block].start)
        {
            return value;
        }
        let block = if args.is_empty() { Function::ENTRY } else { self.block };
        let inst = self.function.add_inst(key.0.clone(), args, &[ty], self.loc);
        self.function.blocks[block].insts.push(inst);
        let value = self.facts.push(Known { definition: Some(inst), bits: self.possible_bits(&key.0, args, ty) });
        self.computed.insert(key, (value, block));
        value
    }

    fn definition(&self, value: Value) -> Option<(&Op, &[Value])> {
        self.facts[value].definition.map(|inst| &self.function.insts[inst]).map(|data| (&data.op, &data.args[..]))
    }

    fn constant(&self, value: Value) -> Option<u64> {
        match self.definition(value)? {
            (&Op::Const(bits), _) => Some(bits),
            _ => None,
        }
    }

    /// The operands of a value that `op` made from another and a constant.
    fn with_constant(&self, op: BinaryOp, value: Value) -> Option<(Value, u64)> {
        match self.definition(value)? {
            (&Op::Binary(own), &[a, b]) if own == op => Some((a, self.constant(b)?)),
            _ => None,
        }
    }

    fn literal(&mut self, ty: Type, bits: u64) -> Value {
        self.number(Op::Const(bits & ty.mask()), &[], ty)
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.build(Op::Binary(op), &[a, b], self.function.types[a])
    }

    fn binary_imm(&mut self, op: BinaryOp, a: Value, b: u64) -> Value {
        let b = self.literal(self.function.types[a], b);
        self.binary(op, a, b)
    }
}
