//! A function's statements, with the registers, accesses and source lines of each instruction worked out.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use softwarp_findings::{Frame, Trace};
use softwarp_ptx::ast::{
    Function, Instruction, Operand, Position, StateSpace, Statement, Variable, VariableType, names,
};
use softwarp_ptx::isa::{self, BitFlow, Cost, Decoded, Effect, Flow, Synchronization};
use softwarp_ptx::{Inlining, Module, Scalar};

use crate::access::{AccessShape, Effects, Space, ThreadAccess};
use crate::text::{Text, emit};

pub struct Body<'a> {
    /// Without its statements.
    pub header: Function<'a>,
    pub steps: Vec<Step<'a>>,
    /// Its own variables in memory.
    pub variables: Vec<Variable<'a>>,
    /// The number of each instruction, and its place among the steps.
    positions: Vec<(u32, usize)>,
}

pub enum Step<'a> {
    Op(Op<'a>),
    /// A label, a declaration or a brace.
    Other(Statement<'a>),
}

pub struct Op<'a> {
    pub instruction: Instruction<'a>,
    /// Its row of the table, or the nearest. `None` if PTX had no instruction of this name.
    decoded: Option<Arc<Decoded>>,
    /// See [`Effects`] for these three.
    pub accesses: Vec<ThreadAccess<'a>>,
    pub mbarrier: Option<ThreadAccess<'a>>,
    pub unmodelled: Vec<isa::Access>,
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
        let mut inlining = Inlining::default();
        let mut frames = Rc::default();
        let dialect = module.dialect();
        for statement in header.body.take().unwrap_or_default() {
            match statement {
                Statement::Location(location) => {
                    frames = inlining.enter(&location, |at, callers| with_frame(module, at, callers))
                }
                Statement::Instruction(instruction) => {
                    let named = instruction.operands.iter().flat_map(names);
                    let widths = named.filter_map(|name| Some((name, scopes.width(name)?))).collect();
                    let decoded = isa::decode(&instruction, dialect);
                    let described = decoded.as_deref().filter(|decoded| describes(decoded, &instruction));
                    let Effects { accesses, mbarrier, unmodelled } =
                        described.map(|decoded| Effects::of(&instruction, decoded)).unwrap_or_default();
                    let frames = Rc::clone(&frames);
                    steps.push(Step::Op(Op { instruction, decoded, accesses, mbarrier, unmodelled, frames, widths }));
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
        let positions = steps.iter().enumerate().filter_map(|(at, step)| Some((step.as_op()?.number(), at))).collect();
        Self { header, steps, variables, positions }
    }

    pub fn ops(&self) -> impl Iterator<Item = &Op<'a>> + Clone {
        self.steps.iter().filter_map(Step::as_op)
    }

    pub fn op(&self, number: u32) -> Option<&Op<'a>> {
        let index = self.positions.binary_search_by_key(&number, |&(number, _)| number).ok()?;
        self.steps[self.positions[index].1].as_op()
    }

    /// How many steps at the start only declare something.
    pub fn declarations(&self) -> usize {
        self.steps.iter().take_while(|step| matches!(step, Step::Other(Statement::Variable(_)))).count()
    }

    /// The registers whose only definition is a `mov` of an integer.
    pub fn constants(&self) -> Constants<'a> {
        let mut values = FxHashMap::default();
        for op in self.ops() {
            let value = op.operand(1).and_then(Operand::as_int).filter(|_| op.is("mov"));
            for result in op.results() {
                values.entry(result).and_modify(|known| *known = None).or_insert(value);
            }
        }
        Constants(values.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}

/// The registers whose values are known.
pub struct Constants<'a>(FxHashMap<&'a str, u64>);

impl Constants<'_> {
    pub fn value(&self, operand: &Operand) -> Option<u64> {
        operand.as_int().or_else(|| self.0.get(operand.as_name()?).copied())
    }

    /// Whether an operand is known to name every lane of a warp.
    pub fn is_full_mask(&self, mask: &Operand) -> bool {
        self.value(mask).is_some_and(|value| value as u32 == u32::MAX)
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

    /// Tells it from every other instruction of its module, and is never 0.
    pub fn number(&self) -> u32 {
        self.instruction.span.start
    }

    pub fn can_be_lowered(&self) -> bool {
        self.described().is_some_and(Decoded::is_supported)
    }

    /// A conversion counts as a move, and a move that packs several values blends them.
    pub fn bit_flow(&self) -> BitFlow {
        let Some(form) = self.described().map(|decoded| decoded.form) else { return BitFlow::Computes };
        match (form.bit_flow, self.sources()) {
            (BitFlow::Moves, [Operand::Vector(parts)]) if parts.len() > 1 => BitFlow::Blends(parts.len() as u8),
            _ if form.cost == Cost::Conversion => BitFlow::Moves,
            (flow, _) => flow,
        }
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

    /// Its row, unless it is of a form that the table lacks, as one from a later version of PTX may be.
    pub fn described(&self) -> Option<&Decoded> {
        self.decoded.as_deref().filter(|decoded| describes(decoded, &self.instruction))
    }

    pub fn synchronization(&self) -> Synchronization {
        match &self.decoded {
            Some(decoded) => decoded.form.synchronization,
            None if self.has("sync") || self.has("aligned") => Synchronization::Converged,
            None => Synchronization::None,
        }
    }

    /// Whether it has this effect through any operand.
    pub fn has_effect(&self, effect: Effect) -> bool {
        self.decoded.iter().any(|decoded| decoded.accesses().any(|access| access.effect == effect))
    }

    /// Whether it has an address, and the table does not say what it does there.
    pub fn has_unknown_effects(&self) -> bool {
        self.described().is_none()
            && self.instruction.operands.iter().any(|operand| matches!(operand, Operand::Address(_)))
    }

    /// Whether it may write memory in `space` behind a twin's back. A generic address may lie in any space.
    pub fn may_write_unseen(&self, space: isa::Space) -> bool {
        let mut writes =
            self.unmodelled.iter().filter(|access| matches!(access.effect, Effect::Write | Effect::Update));
        self.has_unknown_effects() || writes.any(|access| [space, isa::Space::Generic].contains(&access.space))
    }

    /// What a summary calls it.
    pub fn name(&self) -> String {
        match self.described() {
            Some(decoded) => decoded.form.name.to_owned(),
            None => self.instruction.spelling(),
        }
    }

    /// How many of its first operands it writes.
    fn result_count(&self) -> usize {
        match (self.described(), self.operand(0)) {
            (Some(decoded), _) => decoded.result_count(),
            (None, None | Some(Operand::Address(_))) => 0,
            (None, Some(_)) => self.decoded.as_ref().map_or(1, |nearest| nearest.result_count().min(1)),
        }
    }

    /// The registers that it writes.
    pub fn results(&self) -> Vec<&'a str> {
        let named = self.instruction.operands[..self.result_count()].iter().flat_map(names);
        named.filter(|name| self.width(name).is_some()).collect()
    }

    /// One of its results, if that is a register that can hold a pointer.
    pub fn loaded_pointer(&self, result: usize) -> Option<&'a str> {
        self.operand(0)?.elements().get(result)?.as_name().filter(|name| self.width(name) == Some(64))
    }

    pub fn sources(&self) -> &[Operand<'a>] {
        &self.instruction.operands[self.result_count()..]
    }

    pub fn reads_any(&self, registers: &[&str]) -> bool {
        self.sources().iter().flat_map(names).any(|name| registers.contains(&name))
    }

    pub fn flow(&self) -> Flow {
        self.decoded.as_ref().map_or(Flow::Next, |decoded| decoded.form.flow)
    }

    /// The function that it calls.
    pub fn callee(&self) -> Option<&'a str> {
        self.sources().first().filter(|_| self.flow() == Flow::Call)?.as_name()
    }

    pub fn ends_flow(&self) -> bool {
        self.flow() != Flow::Next
    }

    /// Whether it gives the address of the same place in another block of the cluster.
    pub fn maps_address(&self) -> bool {
        self.described().is_some_and(|decoded| decoded.form.maps_remote_address)
    }

    /// Whether it maps or takes an address in the shared memory of the whole cluster.
    pub fn names_other_blocks(&self) -> bool {
        let mut spaces = self.instruction.modifiers.iter().filter_map(|modifier| isa::Space::named(modifier));
        self.maps_address() || spaces.any(|space| space == isa::Space::Cluster)
    }

    /// Whether the threads of a warp meet in it.
    pub fn is_collective(&self) -> bool {
        use Synchronization::{Converged, Masked, WarpBarrier};
        self.is_barrier() || matches!(self.synchronization(), WarpBarrier | Masked | Converged)
    }

    /// Whether it is a barrier for every thread of the block, and so has no number of threads.
    pub fn is_block_barrier(&self) -> bool {
        // A barrier with a result also takes a predicate.
        self.synchronization() == Synchronization::Barrier && self.sources().len() == 1 + self.result_count()
    }

    pub fn is_barrier(&self) -> bool {
        use Synchronization::{Arrival, Barrier, ClusterBarrier};
        matches!(self.synchronization(), Barrier | Arrival | ClusterBarrier)
    }

    /// The divisor of an integer division or remainder.
    pub fn divisor(&self) -> Option<&Operand<'a>> {
        self.operand(2).filter(|_| self.described().is_some_and(|decoded| decoded.form.cost == Cost::IntegerQuotient))
    }

    /// Sets `%sw_extent` to the bytes from an access's first to its last, and `%sw_pitch` to those between the rows of
    /// a matrix. `context` is what the twin's `softwarp_box_bytes` takes before a tensor map.
    pub fn emit_extent(&self, text: &mut Text, access: &ThreadAccess, context: &str) {
        let operands = &self.instruction.operands;
        match access.shape {
            AccessShape::Partial(index) if names(&operands[index]).iter().any(|name| self.width(name) == Some(1)) => {
                emit!(text, "selp.b64 %sw_extent, 0, {}, {};", access.size, operands[index]);
            }
            AccessShape::Partial(index) | AccessShape::Bulk(index) => {
                emit!(text, "mov.b32 %sw_a, {}; cvt.u64.u32 %sw_extent, %sw_a;", operands[index]);
            }
            AccessShape::Matrix { rows, row_bytes, element_bits, stride } => {
                match stride {
                    Some(index) => emit!(
                        text,
                        "mov.b32 %sw_a, {}; mul.wide.u32 %sw_pitch, %sw_a, {element_bits}; shr.u64 %sw_pitch, %sw_pitch, 3;",
                        operands[index]
                    ),
                    None => emit!(text, "mov.u64 %sw_pitch, {row_bytes};"),
                }
                emit!(text, "mad.lo.u64 %sw_extent, %sw_pitch, {}, {row_bytes};", rows - 1);
            }
            AccessShape::Tile(index) => {
                if let Operand::Address(parts) = &operands[index] {
                    match parts[0] {
                        Operand::Offset(base, offset) => emit!(text, "add.s64 %sw_x, {base}, {offset};"),
                        ref map => emit!(text, "mov.u64 %sw_x, {map};"),
                    }
                    emit!(text, "call (%sw_extent), softwarp_box_bytes, ({context}, %sw_x);");
                }
            }
            AccessShape::Plain | AccessShape::Row { .. } | AccessShape::Described { .. } => {}
        }
    }

    /// Puts the address of an access to shared memory in `%sw_near`.
    pub fn emit_shared_address(&self, text: &mut Text, access: &ThreadAccess) {
        if access.space == Space::Generic {
            self.emit_address(text, access, "%sw_address", 64);
            emit!(text, "cvta.to.shared.u64 %sw_x, %sw_address; cvt.u32.u64 %sw_near, %sw_x;");
        } else {
            self.emit_address(text, access, "%sw_near", 32);
        }
    }

    /// Puts the address of an access in a register of 64 bits, or of 32 for shared memory.
    pub fn emit_address(&self, text: &mut Text, access: &ThreadAccess, target: &str, bits: u32) {
        let ThreadAccess { base, offset, .. } = *access;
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
            let is_predicate = variable.ty == VariableType::Scalar(Scalar::Pred);
            let width = if is_predicate { 1 } else { variable.element_size() * 8 };
            self.registers.push((variable.name, width, variable.count.is_some()));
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

fn describes(decoded: &Decoded, instruction: &Instruction) -> bool {
    decoded.mismatch.is_none() && decoded.operands.len() == instruction.operands.len()
}

/// The frame of a position, if it has a line, before those of its callers.
fn with_frame(module: &Module, at: Position, callers: Option<Rc<[Frame]>>) -> Rc<[Frame]> {
    let own = module.file(at.file).filter(|_| at.line != 0).map(|file| Frame::new(file, at.line));
    own.into_iter().chain(callers.iter().flat_map(|frames| frames.iter().cloned())).collect()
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
