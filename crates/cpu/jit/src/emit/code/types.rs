//! LLVM's types and values, as they are written.

use std::fmt::{self, Display};
use std::rc::Rc;

use softwarp_ir::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Int(usize),
    Float(usize),
    Pointer,
    Void,
}

/// An LLVM type: a scalar if it has one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ty {
    pub element: Element,
    pub lanes: usize,
}

impl Ty {
    pub const BOOL: Self = Self::int(1);
    pub const I32: Self = Self::int(32);
    pub const I64: Self = Self::int(64);
    pub const PTR: Self = Self { element: Element::Pointer, lanes: 1 };
    pub const VOID: Self = Self { element: Element::Void, lanes: 1 };

    pub const fn int(bits: usize) -> Self {
        Self { element: Element::Int(bits), lanes: 1 }
    }

    pub fn of(ty: Type) -> Self {
        Self::int(ty.bits() as usize)
    }

    /// The width of one lane.
    pub fn bits(self) -> usize {
        match self.element {
            Element::Int(bits) | Element::Float(bits) => bits,
            Element::Pointer => 64,
            Element::Void => 0,
        }
    }

    pub fn times(self, lanes: usize) -> Self {
        Self { lanes, ..self }
    }

    pub fn scalar(self) -> Self {
        self.times(1)
    }

    /// As many integers, of another width.
    pub fn with_bits(self, bits: usize) -> Self {
        Self { element: Element::Int(bits), ..self }
    }

    pub fn float(self) -> Self {
        Self { element: Element::Float(self.bits()), ..self }
    }

    /// How the names of overloaded intrinsics spell this type.
    pub fn suffix(self) -> String {
        let kind = if matches!(self.element, Element::Float(_)) { 'f' } else { 'i' };
        if self.lanes == 1 { format!("{kind}{}", self.bits()) } else { format!("v{}{kind}{}", self.lanes, self.bits()) }
    }

    /// The same integer in every lane; a negative one fills any width with ones.
    pub fn constant(self, value: i64) -> Val {
        let unused = 64usize.saturating_sub(self.bits());
        let value = (value << unused) >> unused;
        self.repeat(if self.bits() == 1 { (value != 0).to_string() } else { value.to_string() })
    }

    pub fn float_constant(self, value: f64) -> Val {
        self.repeat(format!("0x{:016X}", value.to_bits()))
    }

    fn repeat(self, literal: String) -> Val {
        self.named(if self.lanes == 1 { literal } else { format!("splat ({} {literal})", self.scalar()) })
    }

    /// A vector of constants of this element type.
    pub fn vector(self, entries: impl IntoIterator<Item = i64>) -> Val {
        let mut entries: Vec<Val> = entries.into_iter().map(|entry| self.scalar().constant(entry)).collect();
        if entries.len() == 1 {
            entries.remove(0)
        } else {
            self.times(entries.len()).named(format!("<{}>", list(&entries)))
        }
    }

    pub fn undefined(self) -> Val {
        self.named("undef")
    }

    pub fn named(self, name: impl Into<Rc<str>>) -> Val {
        Val { ty: self, name: name.into() }
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element {
            _ if self.lanes != 1 => write!(f, "<{} x {}>", self.lanes, self.scalar()),
            Element::Int(bits) => write!(f, "i{bits}"),
            Element::Float(16) => f.write_str("half"),
            Element::Float(32) => f.write_str("float"),
            Element::Float(_) => f.write_str("double"),
            Element::Pointer => f.write_str("ptr"),
            Element::Void => f.write_str("void"),
        }
    }
}

/// An LLVM value. It prints with its type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Val {
    pub ty: Ty,
    pub name: Rc<str>,
}

impl Display for Val {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.name)
    }
}

pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
