//! Recovers a function's separate local objects, so that a checker can tell where each array ends.
//!
//! Compilers built on LLVM keep all of them in one variable, whose address is in `%SPL` and, as a generic address, in
//! `%SP`. They take an object's address with `add.u64 d, %SPL, offset`, and an object ends where the next one starts.

use std::collections::BTreeSet;

use softwarp_ir::{Space, Type};
use softwarp_ptx::Scalar;
use softwarp_ptx::ast::{Instruction, Operand};

use super::Body;
use crate::Result;
use crate::names::{Lookup, Memory, Place, Symbol};

pub(crate) struct Frame<'p> {
    variable: &'p str,
    starts: BTreeSet<u64>,
}

impl<'p> Frame<'p> {
    /// `None` unless the two registers are set in the usual way and no other, and there are several objects.
    pub fn find<'a>(instructions: impl Iterator<Item = &'a Instruction<'p>>) -> Option<Self>
    where
        'p: 'a,
    {
        let mut variable = None;
        let mut starts = BTreeSet::new();
        for instruction in instructions {
            match (instruction.opcode, &instruction.modifiers[..], &instruction.operands[..]) {
                ("mov", _, &[Operand::Name("%SPL"), Operand::Name(name)]) if variable.is_none() => {
                    variable = Some(name)
                }
                ("cvta", ["local", "u64"], [Operand::Name("%SP"), Operand::Name("%SPL")]) => {}
                (_, _, [Operand::Name("%SP" | "%SPL"), ..]) => return None,
                _ => starts.extend(object_address(instruction).map(|(_, start)| start)),
            }
        }
        let variable = variable.filter(|name| name.starts_with("__local_depot"))?;
        (starts.len() > 1).then_some(Self { variable, starts })
    }
}

/// The space of the address that an instruction takes of an object, and where the object starts.
fn object_address(instruction: &Instruction) -> Option<(Space, u64)> {
    match (instruction.opcode, &instruction.modifiers[..], &instruction.operands[..]) {
        ("add", ["u64"], [_, Operand::Name("%SPL"), start]) => Some((Space::Local, start.as_int()?)),
        ("add", ["u64"], [_, Operand::Name("%SP"), start]) => Some((Space::Generic, start.as_int()?)),
        _ => None,
    }
}

impl Body<'_, '_> {
    /// Lowers an instruction that takes the address of an object, and says whether this is one.
    pub(super) fn take_object_address(&self, instruction: &Instruction) -> Result<bool> {
        let part = |whole, start, end| self.output.assembly.variables.borrow_mut().part(whole, start, end);
        if let Some(frame) = &self.routine.frame
            && let Some((space, start)) = object_address(instruction)
            && let Some(Symbol::Memory(Memory { place: Place::Variable(whole, Space::Local), .. })) =
                self.names.lookup(frame.variable)?
            && let end = frame.starts.range(start..).nth(1).copied()
            && let Some(object) = part(whole, start, end)
        {
            let cx = self.context();
            let (address, _) = cx.place_address(Place::Variable(object, Space::Local));
            let address = match space {
                Space::Generic => cx.to_generic(address, Space::Local),
                _ => cx.resize(address, Type::B64, false),
            };
            cx.write(&instruction.operands[0], Scalar::U64, address)?;
            return Ok(true);
        }
        Ok(false)
    }
}
