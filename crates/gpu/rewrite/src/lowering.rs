//! Lowers a kernel to the IR, only so that it can be analysed.
//!
//! What is lowered is a copy of the kernel in which each instruction has its own number as its source line, so that a
//! fact about the IR leads back to the PTX. An instruction that the IR lacks, as one for a newer card may be, gives
//! unknown results there and does nothing else.

use rustc_hash::FxHashMap;
use softwarp_ir::intrinsic::MatrixOp;
use softwarp_ir::intrinsic::matrix::Fragment;
use softwarp_ir::{Intrinsic, Kernel, Loc, Op as Primitive};
use softwarp_lower::Program;
use softwarp_ptx::Module;
use softwarp_ptx::ast::{Function, Linkage, Operand, Variable};
use softwarp_ptx::isa::BitFlow;

use crate::body::{Body, Op, Step};
use crate::text::{Text, emit, prefix};
use crate::unit::Unit;
use crate::{Error, Result};

pub struct LoweredKernel {
    pub kernel: Kernel,
}

impl LoweredKernel {
    pub fn of(unit: &Unit) -> Result<Self> {
        let module = Module::index(numbered_copy(unit))?;
        let lowered = Program::link(vec![module]).and_then(|program| program.lower(unit.kernel().header.name));
        let kernel = lowered.map_err(|error| Error::Analysis(error.to_string()))?;
        Ok(Self { kernel })
    }

    /// The [number](Op::number) of the instruction that some IR was made from.
    pub fn number(&self, loc: Loc) -> u32 {
        self.kernel.locations[loc].line
    }

    /// What each `wmma` load and store moves, by its number.
    pub fn fragments(&self) -> FxHashMap<u32, Fragment> {
        let instructions = self.kernel.functions.iter().flat_map(|(_, function)| function.instructions());
        let fragments = instructions.filter_map(|inst| match inst.op {
            Primitive::Intrinsic(Intrinsic::Matrix(
                MatrixOp::LoadFragment(fragment) | MatrixOp::StoreFragment(fragment),
            )) => Some((self.number(inst.loc), fragment)),
            _ => None,
        });
        fragments.collect()
    }
}

fn numbered_copy(unit: &Unit) -> String {
    let mut text = Text::default();
    unit.emit_directives(&mut text);
    emit!(text, ".file 1 \"instructions\"");
    for variable in &unit.variables {
        match variable.size() {
            // An initialiser may name what the unit leaves out.
            Some(size) => {
                let dimensions = vec![Some(size / u64::from(variable.element_size()))];
                let linkage = Linkage::Internal;
                emit!(text, "{};", Variable { linkage, dimensions, initializer: None, ..variable.clone() });
            }
            None => emit!(text, "{variable};"),
        }
    }
    for function in &unit.system_calls {
        text.line(function);
    }
    for body in &unit.bodies {
        copy_function(&mut text, body);
    }
    text.code
}

fn copy_function(text: &mut Text, body: &Body) {
    let header = Function { linkage: Linkage::Visible, ..body.header.clone() };
    emit!(text, "{}\n{{", header.to_string().trim_end_matches(';'));
    emit!(text, ".reg .b32 %sw_unknown; .reg .pred %sw_maybe, %sw_choice;");
    emit!(text, "mov.u32 %sw_unknown, %smid; setp.eq.u32 %sw_maybe, %sw_unknown, 1;");
    for step in &body.steps {
        match step {
            Step::Other(statement) => text.line(statement),
            Step::Op(op) => copy_instruction(text, op),
        }
    }
    text.line("}");
}

fn copy_instruction(text: &mut Text, op: &Op) {
    emit!(text, ".loc 1 {} 0", op.number());
    if !op.can_be_lowered() {
        let guard = prefix(op.instruction.guard);
        for result in op.results() {
            match op.width(result) {
                Some(1) => emit!(text, "{guard}mov.pred {result}, %sw_maybe;"),
                Some(32) => emit!(text, "{guard}mov.b32 {result}, %sw_unknown;"),
                Some(bits @ (8 | 16 | 64)) => emit!(text, "{guard}cvt.u{bits}.u32 {result}, %sw_unknown;"),
                _ => {}
            }
        }
    } else if let (BitFlow::Selects, [_, _, choice]) = (op.bit_flow(), op.sources()) {
        // The optimiser swaps the two sides of a select whose condition is a negation, and cannot see through this.
        let mut select = op.instruction.clone();
        select.operands[3] = Operand::Name("%sw_choice");
        emit!(text, "and.pred %sw_choice, {choice}, %sw_maybe; {select}");
    } else {
        text.line(&op.instruction);
    }
}
