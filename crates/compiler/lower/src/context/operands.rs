//! Reads and writes operands.

use softwarp_ir::{Type, Value, Values};
use softwarp_ptx::Scalar;
use softwarp_ptx::ast::Operand;

use super::{Context, width};
use crate::builder::Builder;
use crate::symbol::{Register, Symbol};
use crate::{Error, Result};

impl Context<'_> {
    /// Reads a register, a literal, a special register, `!p`, or the address of a variable or function, as a value
    /// of `width(ty)`. A wider register is truncated.
    pub fn read(&self, operand: &Operand, ty: Scalar) -> Result<Value> {
        if ty == Scalar::B128 {
            return Err(Error::malformed("the type cannot be .b128"));
        }
        let fit = |value| self.fit(value, ty);
        match *operand {
            Operand::Number(number) => {
                let bits = number.bits_as(ty).ok_or_else(|| Error::malformed(format!("a literal is not a {ty}")))?;
                Ok(self.constant(width(ty), bits))
            }
            Operand::Name(name) => match self.names.lookup(name)? {
                Some(Symbol::Register(register)) => self.read_register(register, ty),
                Some(Symbol::Memory(memory)) => fit(self.place_address(memory.place).0),
                Some(Symbol::Function(id)) => fit(self.constant(Type::B64, id.address())),
                None => fit(self.special_register(name, None)?),
            },
            Operand::Component(name, component) if self.names.lookup(name)?.is_none() => {
                fit(self.special_register(name, Some(component))?)
            }
            Operand::Component(..) => self.read_register(self.register(operand)?, ty),
            Operand::Offset(name, offset) => Ok(self.offset(self.read(&Operand::Name(name), ty)?, offset)),
            Operand::Element(array, index, offset) => fit(self.element_address(array, index, offset)?.0),
            Operand::Not(ref inner) if ty == Scalar::Pred => Ok(self.not(self.read(inner, ty)?)),
            Operand::Vector(ref elements) if elements.len() == 1 => self.read(&elements[0], ty),
            _ => Err(Error::malformed(format!("an operand is not a {ty} value"))),
        }
    }

    /// Writes a value of `width(ty)` to a register, or to `_`. A wider register is filled with the sign of a signed
    /// integer, and otherwise with zeros.
    pub fn write(&self, operand: &Operand, ty: Scalar, value: Value) -> Result<()> {
        match operand {
            Operand::Sink => Ok(()),
            Operand::Vector(elements) if elements.len() == 1 => self.write(&elements[0], ty, value),
            _ => self.write_register(self.register(operand)?, ty, value),
        }
    }

    /// Reads `{a, b, ...}` or a vector register, which must have `count` elements.
    pub fn read_vector(&self, operand: &Operand, ty: Scalar, count: usize) -> Result<Values> {
        if let Some(lanes) = self.vector_register(operand, count)? {
            return lanes.map(|lane| self.read_register(lane, ty)).collect();
        }
        elements(operand, count)?.iter().map(|element| self.read(element, ty)).collect()
    }

    /// Writes `{a, b, ...}` or a vector register, which must have as many elements as there are values.
    pub fn write_vector(&self, operand: &Operand, ty: Scalar, values: &[Value]) -> Result<()> {
        if let Some(lanes) = self.vector_register(operand, values.len())? {
            return lanes.zip(values).try_for_each(|(lane, &value)| self.write_register(lane, ty, value));
        }
        let elements = elements(operand, values.len())?;
        elements.iter().zip(values).try_for_each(|(element, &value)| self.write(element, ty, value))
    }

    /// Writes `d|p`, where the predicate may be left out.
    pub fn write_pair(&self, operand: &Operand, ty: Scalar, value: Value, predicate: Value) -> Result<()> {
        let (first, second) = operand.pair();
        self.write(first, ty, value)?;
        second.map_or(Ok(()), |second| self.write(second, Scalar::Pred, predicate))
    }

    /// Reads a `.b128` register, low half first.
    pub fn read_b128(&self, operand: &Operand) -> Result<[Value; 2]> {
        Ok(self.halves(operand)?.map(|half| self.builder.borrow_mut().read(half, Type::B64)))
    }

    pub fn write_b128(&self, operand: &Operand, value: [Value; 2]) -> Result<()> {
        if *operand != Operand::Sink {
            for (half, value) in self.halves(operand)?.into_iter().zip(value) {
                self.builder.borrow_mut().write(half, value);
            }
        }
        Ok(())
    }

    /// The value of an operand that must be an integer literal.
    pub fn immediate(&self, operand: &Operand) -> Result<u64> {
        operand.as_int().ok_or_else(|| Error::malformed("an operand must be an integer literal"))
    }

    /// The type that a register was declared with; `None` for any other operand.
    pub fn register_type(&self, operand: &Operand) -> Option<Scalar> {
        self.declared(operand).map(|register| register.ty)
    }

    /// The number of elements of `{a, b, ...}` or of a vector register; 1 for any other operand.
    pub fn length(&self, operand: &Operand) -> usize {
        self.declared(operand).map_or(operand.elements().len(), |register| register.lanes as usize)
    }

    /// The carry flag, as a predicate.
    pub fn carry(&self) -> Value {
        self.builder.borrow_mut().read(Builder::CARRY, Type::Pred)
    }

    pub fn set_carry(&self, predicate: Value) {
        self.builder.borrow_mut().write(Builder::CARRY, predicate);
    }

    /// Gives an address or a special register the width that the instruction asks for.
    fn fit(&self, value: Value, ty: Scalar) -> Result<Value> {
        if (self.type_of(value) == Type::Pred) != (ty == Scalar::Pred) {
            return Err(Error::malformed(format!("an operand is not a {ty} value")));
        }
        Ok(self.resize(value, width(ty), false))
    }

    fn declared(&self, operand: &Operand) -> Option<Register> {
        match *operand {
            Operand::Name(name) if let Ok(Some(Symbol::Register(register))) = self.names.lookup(name) => Some(register),
            Operand::Component(name, _) if self.declared(&Operand::Name(name)).is_some() => self.register(operand).ok(),
            _ => None,
        }
    }

    fn register(&self, operand: &Operand) -> Result<Register> {
        let (name, component) = match *operand {
            Operand::Name(name) => (name, None),
            Operand::Component(name, component) => (name, Some(component)),
            _ => return Err(Error::malformed("an operand must be a register")),
        };
        let Some(Symbol::Register(register)) = self.names.lookup(name)? else {
            return Err(Error::malformed(format!("`{name}` is not a declared register")));
        };
        let Some(component) = component else { return Ok(register) };
        let index =
            [["x", "r"], ["y", "g"], ["z", "b"], ["w", "a"]].iter().position(|names| names.contains(&component));
        let lane = index.filter(|_| register.lanes > 1).and_then(|index| lanes(register).nth(index));
        lane.ok_or_else(|| Error::malformed(format!("`{name}` has no component .{component}")))
    }

    fn vector_register(&self, operand: &Operand, count: usize) -> Result<Option<impl Iterator<Item = Register>>> {
        if count == 1 || !matches!(operand, Operand::Name(_)) {
            return Ok(None);
        }
        let register = self.register(operand)?;
        Ok((register.lanes as usize == count).then(|| lanes(register)))
    }

    fn halves(&self, operand: &Operand) -> Result<[u64; 2]> {
        match self.register(&elements(operand, 1)?[0])? {
            Register { id, ty: Scalar::B128, lanes: 1 } => Ok([id, id + 1]),
            Register { ty, .. } => Err(Error::malformed(format!("a {ty} register is used as .b128"))),
        }
    }

    fn read_register(&self, register: Register, ty: Scalar) -> Result<Value> {
        check_holds(register, ty)?;
        let value = self.builder.borrow_mut().read(register.id, width(register.ty));
        Ok(self.resize(value, width(ty), false))
    }

    fn write_register(&self, register: Register, ty: Scalar, value: Value) -> Result<()> {
        check_holds(register, ty)?;
        if self.type_of(value) != width(ty) {
            return Err(Error::malformed(format!("the result is not a {ty} value")));
        }
        let value = self.resize(value, width(register.ty), ty.is_signed());
        self.builder.borrow_mut().write(register.id, value);
        Ok(())
    }
}

fn lanes(vector: Register) -> impl Iterator<Item = Register> {
    (0..vector.lanes).map(move |lane| Register { id: vector.id + u64::from(lane), lanes: 1, ..vector })
}

fn elements<'a>(operand: &'a Operand<'a>, count: usize) -> Result<&'a [Operand<'a>]> {
    match operand.elements() {
        elements if elements.len() == count => Ok(elements),
        elements => Err(Error::malformed(format!("expected a vector of {count}, found {} elements", elements.len()))),
    }
}

fn check_holds(register: Register, ty: Scalar) -> Result<()> {
    let is_scalar = register.lanes == 1 && register.ty != Scalar::B128;
    if is_scalar && register.ty.bits() >= ty.bits() && (register.ty == Scalar::Pred) == (ty == Scalar::Pred) {
        Ok(())
    } else {
        Err(Error::malformed(format!("a {} register is used as {ty}", register.ty)))
    }
}
