//! The memory that an instruction reads or writes at an address of the thread's own.

use softwarp_api_check::Mode;
use softwarp_ptx::ast::{Instruction, Operand};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
    Const,
}

impl Space {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Generic => "generic",
            Self::Global => "global",
            Self::Shared => "shared",
            Self::Local => "local",
            Self::Const => "const",
        }
    }

    /// `None` for parameters and for the shared memory of other blocks.
    fn of(instruction: &Instruction) -> Option<Self> {
        let named = instruction.modifiers.iter().find_map(|&modifier| match modifier {
            "global" => Some(Some(Self::Global)),
            "shared" | "shared::cta" => Some(Some(Self::Shared)),
            "local" => Some(Some(Self::Local)),
            "const" => Some(Some(Self::Const)),
            _ => (modifier == "shared::cluster" || modifier.starts_with("param")).then_some(None),
        });
        named.unwrap_or(Some(Self::Generic))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Load,
    Store,
    Atomic,
    /// The two ends of `cp.async`.
    CopyFrom,
    CopyTo,
}

#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    pub space: Space,
    pub action: Action,
    /// A register or a variable.
    pub base: &'a str,
    pub offset: i64,
    pub size: u32,
    pub element: u32,
    is_volatile: bool,
    is_ordered: bool,
}

impl<'a> Access<'a> {
    pub fn all_of(instruction: &Instruction<'a>) -> Vec<Self> {
        let has = |modifier| instruction.modifiers.contains(&modifier);
        let action = match instruction.opcode {
            "cp" if has("ca") || has("cg") => return Self::of_copy(instruction).unwrap_or_default(),
            _ if has("async") || has("bulk") => return Vec::new(),
            "ld" | "ldu" => Action::Load,
            "st" => Action::Store,
            "atom" | "red" => Action::Atomic,
            _ => return Vec::new(),
        };
        let access = || {
            let (base, offset) = instruction.operands.iter().find_map(address)?;
            let element = element_size(instruction)?;
            let lanes = instruction.modifiers.iter().find_map(|modifier| modifier.strip_prefix('v')?.parse().ok());
            let size = element.checked_mul(lanes.unwrap_or(1)).filter(|size| size.is_power_of_two() && *size <= 32)?;
            let is_ordered = has("relaxed") || has("acquire") || has("release");
            let space = Space::of(instruction)?;
            Some(Self { space, action, base, offset, size, element, is_volatile: has("volatile"), is_ordered })
        };
        access().into_iter().collect()
    }

    /// A copy that may read less than it writes has no source here.
    fn of_copy(instruction: &Instruction<'a>) -> Option<Vec<Self>> {
        let [target, source, size, rest @ ..] = &instruction.operands[..] else { return None };
        let size = size.as_int().filter(|size| [4, 8, 16].contains(size))?;
        let reads_all = rest.first().is_none_or(|length| length.as_int() == Some(size));
        let end = |operand, space, action| {
            let (base, offset) = address(operand)?;
            let size = size as u32;
            Some(Self { space, action, base, offset, size, element: size, is_volatile: false, is_ordered: false })
        };
        let source = end(source, Space::Global, Action::CopyFrom).filter(|_| reads_all);
        Some(source.into_iter().chain(end(target, Space::Shared, Action::CopyTo)).collect())
    }

    pub fn writes(&self) -> bool {
        matches!(self.action, Action::Store | Action::Atomic | Action::CopyTo)
    }

    /// `volatile` counts as atomic in global memory alone.
    pub fn mode(&self, in_shared: bool) -> Mode {
        Mode::new(self.writes(), self.action == Action::Atomic || self.is_ordered || (self.is_volatile && !in_shared))
    }

    /// Whether a loop around it could wait for another thread.
    pub fn can_poll(&self) -> bool {
        self.action == Action::Atomic || (self.action == Action::Load && (self.is_volatile || self.is_ordered))
    }
}

/// The base and the offset of `[base+offset]`.
pub fn address<'a>(operand: &Operand<'a>) -> Option<(&'a str, i64)> {
    let Operand::Address(parts) = operand else { return None };
    match parts[..] {
        [Operand::Name(base)] => Some((base, 0)),
        [Operand::Offset(base, offset)] => Some((base, offset)),
        _ => None,
    }
}

pub fn element_size(instruction: &Instruction) -> Option<u32> {
    instruction.element_type().map(|(_, bytes)| bytes)
}
