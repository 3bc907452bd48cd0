//! The uses of each value, and a search along them for where a value ends up.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use softwarp_ir::cfg::Cfg;
use softwarp_ir::{Block, EntityVec, Function, Inst, InstData, Op, Terminator, Value};

/// A search that meets more values than this gives up.
const MAX_DEPENDENTS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// With the number of the operand.
    Operand(Inst, usize),
    /// An edge from this block passes the value to this parameter.
    Edge(Block, Value),
    /// The branch that ends this block.
    Branch(Block),
    Return,
}

/// What a search does at one use.
pub enum Search {
    /// Goes on to the results of the instruction, or to the parameter of the edge.
    Follow,
    Stop,
    GiveUp,
}

pub struct UseGraph<'a> {
    pub function: &'a Function,
    pub cfg: Cfg,
    users: EntityVec<Value, SmallVec<[User; 2]>>,
    definitions: EntityVec<Value, Option<Inst>>,
    /// The block of each instruction, and its number there.
    places: EntityVec<Inst, (Block, usize)>,
    /// For a block parameter, its block and what the edges pass to it.
    sources: EntityVec<Value, (Block, SmallVec<[Value; 2]>)>,
}

impl<'a> UseGraph<'a> {
    pub fn new(function: &'a Function) -> Self {
        let mut graph = Self {
            function,
            cfg: Cfg::new(function),
            users: EntityVec::filled(SmallVec::new(), function.types.len()),
            definitions: function.definitions(),
            places: EntityVec::filled((Function::ENTRY, 0), function.insts.len()),
            sources: EntityVec::filled((Function::ENTRY, SmallVec::new()), function.types.len()),
        };
        for &block in &graph.cfg.order {
            let data = &function.blocks[block];
            for (number, &inst) in data.insts.iter().enumerate() {
                graph.places[inst] = (block, number);
                for (operand, &arg) in function.insts[inst].args.iter().enumerate() {
                    graph.users[arg].push(User::Operand(inst, operand));
                }
            }
            match &data.terminator {
                Terminator::Branch(condition, _) => graph.users[*condition].push(User::Branch(block)),
                Terminator::Return(values) => {
                    for &value in values {
                        graph.users[value].push(User::Return);
                    }
                }
                Terminator::Jump(_) | Terminator::Exit => {}
            }
            for edge in data.terminator.edges() {
                for (&param, &arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                    graph.users[arg].push(User::Edge(block, param));
                    graph.sources[param].0 = edge.target;
                    graph.sources[param].1.push(arg);
                }
            }
        }
        graph
    }

    pub fn users(&self, value: Value) -> &[User] {
        &self.users[value]
    }

    /// `None` for a block parameter.
    pub fn definition(&self, value: Value) -> Option<Inst> {
        self.definitions[value]
    }

    pub fn defining(&self, value: Value) -> Option<&'a InstData> {
        self.definitions[value].map(|inst| &self.function.insts[inst])
    }

    pub fn constant(&self, value: Value) -> Option<u64> {
        match self.defining(value)?.op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// The values that a block parameter chooses from.
    pub fn sources(&self, param: Value) -> &[Value] {
        &self.sources[param].1
    }

    pub fn block_of(&self, inst: Inst) -> Block {
        self.places[inst].0
    }

    /// The block in which a value is defined.
    pub fn defining_block(&self, value: Value) -> Block {
        self.definitions[value].map_or(self.sources[value].0, |inst| self.block_of(inst))
    }

    /// Where an instruction stands in [`Cfg::order`]: the place of its block, and its own there.
    pub fn position(&self, inst: Inst) -> (usize, usize) {
        let (block, number) = self.places[inst];
        (self.cfg.position[block], number)
    }

    /// Whether an edge to this parameter starts another round of a loop.
    pub fn is_back_edge(&self, from: Block, param: Value) -> bool {
        self.cfg.position[self.sources[param].0] <= self.cfg.position[from]
    }

    /// Shows `visit` each use of an instruction's results, and of all that it chooses to follow them to. Returns
    /// whether the search came to its end.
    pub fn search(&self, start: Inst, mut visit: impl FnMut(User) -> Search) -> bool {
        let mut work = self.function.insts[start].results.to_vec();
        let mut seen: FxHashSet<Value> = work.iter().copied().collect();
        while let Some(value) = work.pop() {
            for user in &self.users[value] {
                let next = match (visit(*user), user) {
                    (Search::GiveUp, _) => return false,
                    (Search::Follow, User::Operand(inst, _)) => &self.function.insts[*inst].results[..],
                    (Search::Follow, User::Edge(_, param)) => std::slice::from_ref(param),
                    _ => &[],
                };
                work.extend(next.iter().filter(|&&next| seen.insert(next)));
            }
            if seen.len() > MAX_DEPENDENTS {
                return false;
            }
        }
        true
    }
}
