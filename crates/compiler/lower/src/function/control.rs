//! The instructions that decide where a thread goes next.

use softwarp_ir::intrinsic::SystemOp;
use softwarp_ir::{Block, Condition, Edge, Intrinsic, Terminator};
use softwarp_ptx::Scalar;
use softwarp_ptx::ast::{Operand, Statement};

use super::BodyLowering;
use crate::builder::Guard;
use crate::{Error, Instruction, Result};

pub(super) const NAMES: &[&str] = &["bra", "brx.idx", "call", "ret", "exit", "trap", "brkpt"];

impl BodyLowering<'_, '_> {
    pub(super) fn control(&mut self, inst: &mut Instruction, guard: Option<Guard>) -> Result<()> {
        inst.ignore(&["uni"]);
        inst.finish()?;
        let target = match inst.opcode {
            "bra" => Some(self.label(name(&inst.operands::<1>()?[0])?)?),
            "ret" => inst.operands::<0>().map(|_| Some(self.end))?,
            _ => None,
        };
        match (target, guard) {
            (Some(target), Some(guard)) => self.builder().branch(guard, target),
            (Some(target), None) => self.builder().terminate(Terminator::Jump(Edge::to(target))),
            (None, None) => self.leave(inst)?,
            (None, Some(guard)) => {
                let after = self.builder().begin_guarded(guard);
                self.leave(inst)?;
                self.builder().fall_into(after);
            }
        }
        Ok(())
    }

    /// The instructions that are more than a jump.
    fn leave(&mut self, inst: &Instruction) -> Result<()> {
        match inst.opcode {
            "call" => self.call(inst.operands).map(|()| self.builder().commit()),
            "brx" => self.branch_indexed(inst),
            "exit" => inst.operands::<0>().map(|_| self.builder().terminate(Terminator::Exit)),
            _ => inst.operands::<0>().map(|_| self.trap()),
        }
    }

    fn trap(&self) {
        self.context().intrinsic(Intrinsic::System(SystemOp::Trap), &[], &[]);
        self.builder().commit();
        self.builder().terminate(Terminator::Exit);
    }

    /// An index past the end of the list traps.
    fn branch_indexed(&mut self, inst: &Instruction) -> Result<()> {
        let [index, list] = inst.operands()?;
        let index = self.context().read(index, Scalar::U32)?;
        let Statement::BranchTargets { labels, .. } = &self.routine.body[self.names.label(name(list)?)?] else {
            return Err(Error::malformed("the second operand is not a list of branch targets"));
        };
        let names = labels.iter().flat_map(|&(label, count)| {
            (0..count.unwrap_or(1)).map(move |n| if count.is_some() { format!("{label}{n}") } else { label.to_owned() })
        });
        for (position, label) in (0..).zip(names) {
            self.check_size()?;
            let target = self.label(&label)?;
            let predicate = self.context().compare_imm(Condition::Eq, index, position);
            self.builder().commit();
            self.builder().branch(Guard { predicate, negated: false }, target);
        }
        self.trap();
        Ok(())
    }

    fn label(&mut self, name: &str) -> Result<Block> {
        let statement = self.names.label(name)?;
        match self.routine.body[statement] {
            Statement::Label(_) => Ok(self.block_at(statement)),
            _ => Err(Error::malformed(format!("`{name}` does not label an instruction"))),
        }
    }
}

fn name<'a>(operand: &Operand<'a>) -> Result<&'a str> {
    operand.as_name().ok_or_else(|| Error::malformed("an operand must be a label"))
}
