//! Traces each address back to the parameter or the variable that it came from.
//!
//! A register has one origin throughout its function. Where that is in doubt it has none, and the access is checked
//! against whatever allocation it lands in.

use rustc_hash::FxHashMap;
use softwarp_ptx::ast::{Operand, StateSpace, Variable};

use crate::access::{Access, Space, address};
use crate::body::{Body, Op};
use crate::unit::Unit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root<'a> {
    /// The 64 bits at this offset in the kernel's parameters.
    Parameter(u32),
    Global(&'a str),
    /// A variable whose address only the kernel knows. Dynamic shared memory has no size.
    Array {
        name: &'a str,
        space: Space,
        size: Option<u64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin<'a> {
    Constant,
    /// A number, or a pointer that was read from memory.
    Plain,
    /// The address of a place in the kernel's parameters.
    Parameters(u32),
    /// Made from a parameter that may be a pointer or a size.
    Perhaps(u32),
    From(Root<'a>),
    Mixed,
}

impl Origin<'_> {
    /// For a register that may hold either.
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Constant, origin) | (origin, Self::Constant) => origin,
            _ if self == other => self,
            (Self::Perhaps(_), Self::Perhaps(_) | Self::Plain) | (Self::Plain, Self::Perhaps(_)) => Self::Plain,
            _ => Self::Mixed,
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Parameters(_), _) | (_, Self::Parameters(_)) => Self::Mixed,
            (Self::Constant, origin) | (origin, Self::Constant) => origin,
            (Self::Plain, origin) | (origin, Self::Plain) => origin,
            (Self::From(root), Self::Perhaps(_)) | (Self::Perhaps(_), Self::From(root)) => Self::From(root),
            (Self::Perhaps(_), Self::Perhaps(_)) => Self::Plain,
            _ => Self::Mixed,
        }
    }

    /// Compilers turn a second pointer into its distance from the first, so a difference may lead anywhere.
    fn minus(self, other: Self) -> Self {
        match (self, other) {
            (_, Self::Constant | Self::Plain) => self.plus(other),
            (Self::From(first), Self::From(second)) if first == second => Self::Plain,
            (Self::Constant | Self::Plain, Self::Perhaps(_)) => Self::Plain,
            _ => Self::Mixed,
        }
    }
}

pub struct Provenance<'a> {
    /// Of registers and variables alike.
    origins: FxHashMap<&'a str, Origin<'a>>,
    /// The parameters that the kernel itself treats as pointers to global memory.
    pointers: Vec<u32>,
    is_kernel: bool,
}

impl<'a> Provenance<'a> {
    pub fn of(unit: &Unit<'a>, body: &Body<'a>) -> Self {
        let is_kernel = body.header.is_kernel;
        let variables = unit.variables.iter().chain(&body.variables);
        let mut origins: FxHashMap<_, _> = variables.map(|variable| (variable.name, origin_of(variable))).collect();
        for (parameter, (offset, _)) in body.header.params.iter().zip(unit.parameters()).filter(|_| is_kernel) {
            origins.insert(parameter.name, Origin::Parameters(offset));
        }
        origins.extend(body.header.params.iter().filter(|_| !is_kernel).map(|it| (it.name, Origin::Plain)));
        let mut provenance = Self { origins, pointers: Vec::new(), is_kernel };
        while provenance.sweep(body) {}

        let loaded: Vec<_> = body.ops().filter(|op| op.is("ld")).flat_map(Op::results).collect();
        let converted = body.ops().filter(|op| op.is("cvta") && op.has("global"));
        for source in converted.filter_map(|op| op.operand(1)?.as_name()).filter(|name| loaded.contains(name)) {
            if let Some(&Origin::Perhaps(offset)) = provenance.origins.get(source) {
                provenance.pointers.push(offset);
            }
        }
        let results: Vec<_> = body.ops().flat_map(Op::results).collect();
        for result in results.iter() {
            _ = provenance.origins.remove(result);
        }
        while provenance.sweep(body) {}
        provenance
    }

    /// The root of an access, if it is known and lies in a space that the instruction can reach.
    pub fn root(&self, access: &Access) -> Option<Root<'a>> {
        let root = match *self.origins.get(access.base)? {
            Origin::From(root) => root,
            Origin::Perhaps(offset) => Root::Parameter(offset),
            _ => return None,
        };
        let (space, is_known) = match root {
            Root::Array { space, size, .. } => (space, size.is_some() || self.is_kernel),
            Root::Parameter(_) | Root::Global(_) => (Space::Global, self.is_kernel),
        };
        (is_known && [space, Space::Generic].contains(&access.space)).then_some(root)
    }

    /// The space that an access reaches: `Generic` only if that is not known.
    pub fn space(&self, access: &Access) -> Space {
        match self.root(access) {
            Some(Root::Array { space, .. }) => space,
            Some(Root::Global(_)) => Space::Global,
            Some(Root::Parameter(offset)) if self.is_pointer(offset) => Space::Global,
            _ => access.space,
        }
    }

    pub fn is_pointer(&self, parameter: u32) -> bool {
        self.pointers.contains(&parameter)
    }

    /// Returns whether anything changed.
    fn sweep(&mut self, body: &Body<'a>) -> bool {
        let mut changed = false;
        for op in body.ops() {
            for (index, result) in op.results().into_iter().enumerate() {
                let Some(origin) = self.result(op, index as u32) else { continue };
                let merged = self.origins.get(result).map_or(origin, |known| known.or(origin));
                changed |= self.origins.insert(result, merged) != Some(merged);
            }
        }
        changed
    }

    /// `None` until the origins of the operands are known.
    fn result(&self, op: &Op<'a>, index: u32) -> Option<Origin<'a>> {
        let source = |index: usize| match op.operand(index) {
            Some(Operand::Number(_)) => Some(Origin::Constant),
            Some(Operand::Name(name) | Operand::Offset(name, _)) => match self.origins.get(name) {
                None if op.width(name).is_some() => None,
                known => Some(known.copied().unwrap_or(Origin::Plain)),
            },
            _ => Some(Origin::Plain),
        };
        let mask = op.operand(2).and_then(Operand::as_int);
        Some(match op.instruction.opcode {
            "ld" => self.loaded(op, index),
            _ if op.operand(0).and_then(Operand::as_name).is_none() => Origin::Plain,
            "mov" if matches!(op.operand(1), Some(Operand::Offset(..))) => source(1)?.plus(Origin::Constant),
            "mov" => source(1)?,
            "cvta" if source(1)? == Origin::Plain => Origin::Mixed,
            "cvta" => source(1)?.plus(Origin::Constant),
            "cvt" => match source(1)? {
                array @ Origin::From(Root::Array { .. }) => array,
                _ => Origin::Plain,
            },
            "add" | "or" | "xor" => source(1)?.plus(source(2)?),
            "sub" => source(1)?.minus(source(2)?),
            "neg" | "not" => Origin::Plain.minus(source(1)?),
            "mad" => source(3)?.plus(Origin::Plain),
            "and" if mask.is_some_and(|mask| (mask as i64) < 0) => source(1)?,
            "selp" | "min" | "max" => source(1)?.or(source(2)?),
            "mapa" => Origin::Mixed,
            _ => Origin::Plain,
        })
    }

    fn loaded(&self, op: &Op<'a>, index: u32) -> Origin<'a> {
        let is_wide = op.described().and_then(|decoded| decoded.element_type()).is_some_and(|ty| ty.bits == 64);
        let place = op.operand(1).and_then(address).filter(|_| is_wide);
        let Some((&Origin::Parameters(start), offset)) =
            place.and_then(|(base, at)| Some((self.origins.get(base)?, at)))
        else {
            return Origin::Plain;
        };
        let offset = start.wrapping_add(offset as u32).wrapping_add(8 * index);
        if self.is_pointer(offset) { Origin::From(Root::Parameter(offset)) } else { Origin::Perhaps(offset) }
    }
}

fn origin_of<'a>(variable: &Variable<'a>) -> Origin<'a> {
    let array = |space| Origin::From(Root::Array { name: variable.name, space, size: variable.size() });
    match variable.space {
        StateSpace::Global => Origin::From(Root::Global(variable.name)),
        StateSpace::Shared => array(Space::Shared),
        StateSpace::Local => array(Space::Local),
        StateSpace::Const if variable.size().is_some() => array(Space::Const),
        _ => Origin::Plain,
    }
}
