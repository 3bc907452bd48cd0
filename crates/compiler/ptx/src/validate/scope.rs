//! What each name stands for.

use rustc_hash::FxHashMap;

use crate::ast::{Linkage, Span, StateSpace, Variable, VariableType};
use crate::isa::{self, SpecialRegister, Type};

pub(super) struct Mistake {
    /// Where it is in the text.
    pub offset: u32,
    /// Its line, if that is known and not the line of `offset`.
    pub line: Option<u32>,
    pub message: String,
}

impl Mistake {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self { offset: span.start, line: None, message: message.into() }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Symbol {
    Register {
        ty: Type,
        lanes: u32,
    },
    Special(&'static SpecialRegister),
    Variable(Storage),
    Function {
        is_kernel: bool,
        params: usize,
        results: usize,
        /// Its last parameter is an array without a size, which a call may leave out.
        is_variadic: bool,
    },
    /// A texture, sampler or surface reference.
    Opaque,
}

#[derive(Clone, Copy)]
pub(super) struct Storage {
    pub space: StateSpace,
    /// 0 if another module or the launch decides.
    pub size: u64,
    /// It is a parameter that the function is given.
    pub is_input: bool,
    /// The end of its declaration, which tells it from every other variable.
    pub id: u32,
}

impl Symbol {
    pub fn of(variable: &Variable, is_input: bool) -> Self {
        match (variable.ty, variable.space) {
            (VariableType::Opaque(_), _) | (_, StateSpace::Tex) => Self::Opaque,
            (VariableType::Scalar(ty), StateSpace::Reg) => Self::Register { ty: ty.into(), lanes: variable.lanes },
            (_, space) => {
                let size = variable.size().filter(|_| variable.linkage != Linkage::Extern).unwrap_or(0);
                Self::Variable(Storage { space, size, is_input, id: variable.span.end })
            }
        }
    }
}

/// The names of the top level, each with the offset at which it is first declared.
pub(super) type Globals<'a> = FxHashMap<&'a str, (Symbol, u32)>;

/// The names that an instruction can see.
pub(super) struct Scopes<'g, 'a> {
    globals: &'g Globals<'a>,
    /// Where the function starts. Later declarations are not visible in it.
    position: u32,
    /// The outermost first.
    blocks: Vec<Block<'a>>,
    opened: usize,
    /// By the number of their block, which counts blocks as they open.
    labels: rustc_hash::FxHashSet<(usize, &'a str)>,
}

#[derive(Default)]
struct Block<'a> {
    number: usize,
    symbols: FxHashMap<&'a str, Symbol>,
    /// Declarations like `%r<10>`, with their counts.
    series: FxHashMap<&'a str, (Symbol, u32)>,
}

impl<'g, 'a> Scopes<'g, 'a> {
    pub fn new(globals: &'g Globals<'a>, position: u32) -> Self {
        Self { globals, position, blocks: vec![Block::default()], opened: 0, labels: Default::default() }
    }

    pub fn open(&mut self) {
        self.opened += 1;
        self.blocks.push(Block { number: self.opened, ..Block::default() });
    }

    pub fn close(&mut self) {
        self.blocks.pop();
    }

    /// Starts the numbering of blocks again, for a second walk through the function.
    pub fn rewind(&mut self) {
        self.opened = 0;
    }

    /// Returns whether the name is new in its block.
    pub fn declare(&mut self, variable: &Variable<'a>, is_input: bool) -> bool {
        let symbol = Symbol::of(variable, is_input);
        let Some(block) = self.blocks.last_mut() else { return true };
        match variable.count {
            Some(count) => block.series.insert(variable.name, (symbol, count)).is_none(),
            None => block.symbols.insert(variable.name, symbol).is_none(),
        }
    }

    /// Returns whether the label is new in its block.
    pub fn declare_label(&mut self, name: &'a str) -> bool {
        self.labels.insert((self.blocks.last().map_or(0, |block| block.number), name))
    }

    pub fn has_label(&self, name: &'a str) -> bool {
        self.blocks.iter().any(|block| self.labels.contains(&(block.number, name)))
    }

    /// A name that the function declares.
    pub fn local(&self, name: &str) -> Option<Symbol> {
        self.blocks.iter().rev().find_map(|block| block.lookup(name))
    }

    pub fn lookup(&self, name: &str) -> Result<Symbol, String> {
        if let Some(symbol) = self.local(name) {
            return Ok(symbol);
        }
        match self.globals.get(name) {
            Some(&(symbol, declared)) if declared <= self.position => Ok(symbol),
            Some(_) => Err(format!("`{name}` is used before it is declared")),
            None => isa::special_register(name).map(Symbol::Special).ok_or_else(|| format!("`{name}` is not declared")),
        }
    }
}

impl Block<'_> {
    fn lookup(&self, name: &str) -> Option<Symbol> {
        // The name of a series may itself end in digits.
        let digits = name.bytes().rev().take(10).take_while(u8::is_ascii_digit).count();
        let in_series = (name.len() - digits..name.len()).find_map(|split| {
            let &(symbol, count) = self.series.get(&name[..split])?;
            name[split..].parse::<u32>().is_ok_and(|index| index < count).then_some(symbol)
        });
        in_series.or_else(|| self.symbols.get(name).copied())
    }
}
