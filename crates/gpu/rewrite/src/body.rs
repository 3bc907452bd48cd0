//! A function's statements, with the registers, accesses and source lines of each instruction worked out.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use softwarp_findings::{Frame, Trace};
use softwarp_ptx::ast::{Function, Instruction, Location, Operand, Position, StateSpace, Statement, Variable, names};
use softwarp_ptx::{Inlining, Module};

use crate::access::Access;
use crate::text::{Text, emit};

pub struct Body<'a> {
    /// Without its statements.
    pub header: Function<'a>,
    pub steps: Vec<Step<'a>>,
    /// Its own variables in memory.
    pub variables: Vec<Variable<'a>>,
}

pub enum Step<'a> {
    Op(Op<'a>),
    /// A label, a declaration or a brace.
    Other(Statement<'a>),
}

pub struct Op<'a> {
    pub instruction: Instruction<'a>,
    pub accesses: Vec<Access<'a>>,
    frames: Rc<[Frame]>,
    /// The width of each register that it names.
    widths: Vec<(&'a str, u32)>,
}

impl<'a> Body<'a> {
    pub fn new(module: &Module, mut header: Function<'a>) -> Self {
        let mut steps = Vec::new();
        let mut variables = Vec::new();
        let mut scopes = Scopes::default();
        for variable in header.params.iter().chain(&header.results) {
            scopes.declare(variable);
        }
        let mut lines = Lines::default();
        for statement in header.body.take().unwrap_or_default() {
            match statement {
                Statement::Location(location) => lines.enter(module, location),
                Statement::Instruction(instruction) => {
                    let named = instruction.operands.iter().flat_map(names);
                    let widths = named.filter_map(|name| Some((name, scopes.width(name)?))).collect();
                    let accesses = Access::all_of(&instruction);
                    let frames = lines.current.clone();
                    steps.push(Step::Op(Op { instruction, accesses, frames, widths }));
                }
                other => {
                    match &other {
                        Statement::Open => scopes.starts.push(scopes.registers.len()),
                        Statement::Close => scopes.close(),
                        Statement::Variable(variable) if variable.space == StateSpace::Reg => scopes.declare(variable),
                        Statement::Variable(variable) => variables.push(Variable::clone(variable)),
                        _ => {}
                    }
                    steps.push(Step::Other(other));
                }
            }
        }
        Self { header, steps, variables }
    }

    pub fn ops(&self) -> impl Iterator<Item = &Op<'a>> + Clone {
        self.steps.iter().filter_map(Step::as_op)
    }

    /// How many steps at the start only declare something.
    pub fn declarations(&self) -> usize {
        self.steps.iter().take_while(|step| matches!(step, Step::Other(Statement::Variable(_)))).count()
    }

    /// The registers whose only definition is a `mov` of an integer.
    pub fn constants(&self) -> FxHashMap<&'a str, u64> {
        let mut values = FxHashMap::default();
        for op in self.ops() {
            let value = op.operand(1).and_then(Operand::as_int).filter(|_| op.is("mov"));
            for result in op.results() {
                values.entry(result).and_modify(|known| *known = None).or_insert(value);
            }
        }
        values.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

impl<'a> Step<'a> {
    pub fn as_op(&self) -> Option<&Op<'a>> {
        match self {
            Self::Op(op) => Some(op),
            Self::Other(_) => None,
        }
    }
}

impl<'a> Op<'a> {
    pub fn is(&self, opcode: &str) -> bool {
        self.instruction.opcode == opcode
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.instruction.modifiers.contains(&modifier)
    }

    pub fn operand(&self, index: usize) -> Option<&Operand<'a>> {
        self.instruction.operands.get(index)
    }

    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    pub fn trace(&self) -> Trace {
        Trace::Source(self.frames.to_vec())
    }

    /// The bits of a register; `None` for any other name.
    pub fn width(&self, name: &str) -> Option<u32> {
        self.widths.iter().find(|(register, _)| *register == name).map(|&(_, width)| width)
    }

    fn has_result(&self) -> bool {
        match (self.instruction.opcode, self.operand(0)) {
            (_, None | Some(Operand::Address(_))) => false,
            ("bra" | "brx" | "nanosleep" | "stackrestore", _) => false,
            ("bar" | "barrier", _) => self.has("red"),
            ("call", first) => matches!(first, Some(Operand::List(_))),
            _ => true,
        }
    }

    /// The registers that it writes.
    pub fn results(&self) -> Vec<&'a str> {
        let mut results = self.operand(0).filter(|_| self.has_result()).map(names).unwrap_or_default();
        results.retain(|name| self.width(name).is_some());
        results
    }

    pub fn sources(&self) -> &[Operand<'a>] {
        &self.instruction.operands[usize::from(self.has_result())..]
    }

    /// The function that it calls.
    pub fn callee(&self) -> Option<&'a str> {
        self.sources().first().filter(|_| self.is("call"))?.as_name()
    }

    pub fn ends_flow(&self) -> bool {
        matches!(self.instruction.opcode, "bra" | "brx" | "ret" | "exit" | "trap" | "call")
    }

    /// Whether the threads of a warp meet in it.
    pub fn is_collective(&self) -> bool {
        self.has("sync") || self.has("aligned") || matches!(self.instruction.opcode, "bar" | "barrier" | "activemask")
    }

    /// Whether it is a barrier for every thread of the block.
    pub fn is_block_barrier(&self) -> bool {
        let operands = if self.has("red") { 2 } else { 1 };
        self.is_barrier() && !self.has("arrive") && !self.has("cluster") && self.sources().len() == operands
    }

    pub fn is_barrier(&self) -> bool {
        (self.is("bar") || self.is("barrier")) && !self.has("warp")
    }

    /// Whether it may be one end of a release and an acquire.
    pub fn is_fence(&self) -> bool {
        self.is("membar") || self.is("fence") || ["acquire", "release", "acq_rel"].iter().any(|order| self.has(order))
    }

    /// Puts the address of an access in a register of 64 bits, or of 32 for shared memory.
    pub fn emit_address(&self, text: &mut Text, access: &Access, target: &str, bits: u32) {
        let Access { base, offset, .. } = *access;
        match self.width(base) {
            Some(width) if width != bits => emit!(text, "cvt.u{bits}.u{width} {target}, {base};"),
            _ => emit!(text, "mov.u{bits} {target}, {base};"),
        }
        if offset != 0 {
            emit!(text, "add.s{bits} {target}, {target}, {offset};");
        }
    }
}

/// The registers that are in scope, each with its width and whether it stands for a numbered series.
#[derive(Default)]
struct Scopes<'a> {
    registers: Vec<(&'a str, u32, bool)>,
    starts: Vec<usize>,
}

impl<'a> Scopes<'a> {
    fn declare(&mut self, variable: &Variable<'a>) {
        if variable.space == StateSpace::Reg {
            self.registers.push((variable.name, variable.element_size() * 8, variable.count.is_some()));
        }
    }

    fn close(&mut self) {
        if let Some(start) = self.starts.pop() {
            self.registers.truncate(start);
        }
    }

    fn width(&self, name: &str) -> Option<u32> {
        let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let declares = |declared, is_series| if is_series { declared == stem } else { declared == name };
        self.registers.iter().rev().find(|&&(declared, _, series)| declares(declared, series)).map(|found| found.1)
    }
}

/// Follows `.loc` directives. An inlined one names the position of its call, whose own directive came earlier.
#[derive(Default)]
struct Lines {
    current: Rc<[Frame]>,
    latest: FxHashMap<Position, Rc<[Frame]>>,
    inlining: Inlining,
}

impl Lines {
    fn enter(&mut self, module: &Module, location: Location) {
        let frame = |at: Position| Some(Frame::new(module.file(at.file).filter(|_| at.line != 0)?, at.line));
        let mut frames = Vec::from_iter(frame(location.position));
        if let Some(call) = self.inlining.enter(&location) {
            match self.latest.get(&call) {
                Some(callers) => frames.extend(callers.iter().cloned()),
                None => frames.extend(frame(call)),
            }
        }
        self.current = frames.into();
        self.latest.insert(location.position, self.current.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_from_another_file_is_traced_to_the_latest_own_line() {
        let text = ".version 8.0 .target sm_90 .address_size 64
            .entry k() {
                .loc 1 10 0
                .loc 1 14 3
                .loc 2 1717 9
                ret;
            }
            .file 1 \"kernel.rs\"
            .file 2 \"ptr.rs\"";
        let module = Module::index(text).unwrap();
        let body = Body::new(&module, module.function(module.items().first().unwrap()).unwrap());
        assert_eq!(body.ops().next().unwrap().frames(), [Frame::new("ptr.rs", 1717), Frame::new("kernel.rs", 14)]);
    }
}
