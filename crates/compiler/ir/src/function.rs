//! Functions, blocks and instructions.

use smallvec::SmallVec;

use crate::{Block, EntityVec, Inst, Loc, Op, Type, Value};

pub type Values = SmallVec<[Value; 4]>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: String,
    /// What a pointer to this function holds, or 0 if its address is never taken.
    pub address: u64,
    /// Bytes of local memory that one call needs, a multiple of 16.
    pub frame_size: u32,
    pub blocks: EntityVec<Block, BlockData>,
    /// An instruction that no block lists is not part of the program.
    pub insts: EntityVec<Inst, InstData>,
    pub types: EntityVec<Value, Type>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BlockData {
    pub params: Vec<Value>,
    pub insts: Vec<Inst>,
    pub terminator: Terminator,
    /// Where the terminator stands in the source.
    pub loc: Loc,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InstData {
    pub op: Op,
    pub args: Values,
    pub results: Values,
    pub loc: Loc,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    pub target: Block,
    pub args: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Terminator {
    Jump(Edge),
    /// Takes the first edge if the predicate holds, else the second.
    Branch(Value, [Edge; 2]),
    /// Returns to the caller. The entry function has none, and uses `Exit`.
    Return(Vec<Value>),
    /// Ends the thread.
    Exit,
}

impl Function {
    /// The first block. Its parameters are the function's, and no edge leads to it.
    pub const ENTRY: Block = Block(0);

    /// Adds an empty block that ends the thread.
    pub fn add_block(&mut self, loc: Loc) -> Block {
        self.blocks.push(BlockData { params: Vec::new(), insts: Vec::new(), terminator: Terminator::Exit, loc })
    }

    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let value = self.types.push(ty);
        self.blocks[block].params.push(value);
        value
    }

    /// Creates an instruction with new results, for the caller to put in a block.
    pub fn add_inst(&mut self, op: Op, args: &[Value], result_types: &[Type], loc: Loc) -> Inst {
        let results = result_types.iter().map(|&ty| self.types.push(ty)).collect();
        self.insts.push(InstData { op, args: args.into(), results, loc })
    }

    /// The instruction that gives each value; `None` for a block parameter.
    pub fn definitions(&self) -> EntityVec<Value, Option<Inst>> {
        let mut definitions = EntityVec::filled(None, self.types.len());
        for &inst in self.blocks.values().flat_map(|block| &block.insts) {
            for &result in self.insts[inst].results.iter() {
                definitions[result] = Some(inst);
            }
        }
        definitions
    }

    /// Every instruction that is part of the program.
    pub fn instructions(&self) -> impl Iterator<Item = &InstData> {
        self.blocks.values().flat_map(|block| &block.insts).map(|&inst| &self.insts[inst])
    }
}

impl Edge {
    /// An edge without arguments.
    pub fn to(target: Block) -> Self {
        Self { target, args: Vec::new() }
    }
}

impl Terminator {
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_ref(edge),
            Self::Branch(_, edges) => edges,
            Self::Return(_) | Self::Exit => &[],
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_mut(edge),
            Self::Branch(_, edges) => edges,
            Self::Return(_) | Self::Exit => &mut [],
        }
    }

    /// Every value that the terminator reads, edge arguments included.
    pub fn uses(&self) -> impl Iterator<Item = Value> + '_ {
        let own: &[Value] = match self {
            Self::Branch(condition, _) => std::slice::from_ref(condition),
            Self::Return(values) => values,
            Self::Jump(_) | Self::Exit => &[],
        };
        own.iter().chain(self.edges().iter().flat_map(|edge| &edge.args)).copied()
    }

    pub fn uses_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let (own, edges): (&mut [Value], &mut [Edge]) = match self {
            Self::Jump(edge) => (&mut [], std::slice::from_mut(edge)),
            Self::Branch(condition, edges) => (std::slice::from_mut(condition), edges),
            Self::Return(values) => (values, &mut []),
            Self::Exit => (&mut [], &mut []),
        };
        own.iter_mut().chain(edges.iter_mut().flat_map(|edge| &mut edge.args))
    }
}
