//! The syntax tree. It borrows names from the text, and gives instructions no meaning: an opcode that we have never
//! heard of parses and prints like any other. Names of directives and modifiers are kept without their dots.

use crate::Scalar;

/// A range of bytes in a module's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// An `.entry` or a `.func`.
#[derive(Clone, Debug, PartialEq)]
pub struct Function<'a> {
    pub linkage: Linkage,
    pub is_kernel: bool,
    pub name: &'a str,
    pub results: Vec<Variable<'a>>,
    pub params: Vec<Variable<'a>>,
    /// `.maxntid`, `.noreturn` and the like.
    pub directives: Vec<Directive<'a>>,
    /// `None` for a declaration.
    pub body: Option<Vec<Statement<'a>>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    /// Only its own module can name it.
    #[default]
    Internal,
    Visible,
    Weak,
    Common,
    Extern,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Directive<'a> {
    pub name: &'a str,
    pub values: Vec<u64>,
}

/// A body is a flat list, in which `Open` and `Close` stand for the braces of nested scopes.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement<'a> {
    Instruction(Instruction<'a>),
    Label(&'a str),
    Variable(Box<Variable<'a>>),
    Location(Location<'a>),
    Open,
    Close,
    /// `name: .branchtargets labels;`, where a label with a count stands for a numbered series.
    BranchTargets {
        name: &'a str,
        labels: Vec<(&'a str, Option<u32>)>,
    },
    /// A directive that does not change what the function does, verbatim: `.pragma`, and `.callprototype` or
    /// `.calltargets` with its label.
    Annotation(&'a str),
}

/// A `.loc` directive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Location<'a> {
    pub position: Position,
    /// The label, with any offset, of the inlined function's name, and the position of the call.
    pub inlined: Option<(&'a str, Position)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// The number of a `.file` directive.
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateSpace {
    Reg,
    Param,
    Local,
    Shared,
    Const,
    Global,
    Tex,
}

/// The declaration of one variable, register or parameter.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable<'a> {
    pub linkage: Linkage,
    pub space: StateSpace,
    pub align: Option<u32>,
    pub managed: bool,
    /// 1, or the `n` of `.v<n>`.
    pub lanes: u32,
    pub ty: VariableType<'a>,
    /// What a parameter says of its target, verbatim: `.ptr .global .align 4`.
    pub pointer: Option<&'a str>,
    pub name: &'a str,
    /// The `n` of `name<n>`, which declares `name0` and its successors.
    pub count: Option<u32>,
    /// `None` for a dimension that is left open.
    pub dimensions: Vec<Option<u64>>,
    pub initializer: Option<Initializer<'a>>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VariableType<'a> {
    Scalar(Scalar),
    /// `texref`, `samplerref` or `surfref`.
    Opaque(&'a str),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Initializer<'a> {
    Number(Number),
    /// The address of a variable or a function. A mask selects one `byte` of it.
    Address {
        name: &'a str,
        offset: i64,
        generic: bool,
        byte: Option<u8>,
    },
    List(Vec<Initializer<'a>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// Negative numbers are in two's complement.
    Int(u64),
    /// The bits of a `0f` literal.
    F32(u32),
    /// The bits of a `0d` or decimal literal.
    F64(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction<'a> {
    pub guard: Option<Guard<'a>>,
    pub opcode: &'a str,
    /// In order, types included: `["shared::cta", "v2", "f32"]`.
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
    pub span: Span,
}

/// `@p` or `@!p`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guard<'a> {
    pub predicate: &'a str,
    pub negated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'a> {
    /// A register, variable, function or label.
    Name(&'a str),
    /// A name and what follows its dot: `%tid.x`, `%r1.b0`.
    Component(&'a str, &'a str),
    /// `name+4`
    Offset(&'a str, i64),
    /// `name[4]` or `name[%r1+4]`: an array, a register that indexes it, and a number of elements.
    Element(&'a str, Option<&'a str>, i64),
    Number(Number),
    /// `_`
    Sink,
    /// `!p`
    Not(Box<Operand<'a>>),
    /// `-a`
    Negate(Box<Operand<'a>>),
    /// `[a]`, or `[a, b, {x, y}]` for textures, surfaces and tensor maps. Never empty.
    Address(Vec<Operand<'a>>),
    /// `{a, b}`
    Vector(Vec<Operand<'a>>),
    /// `p|q`
    Pair(Box<[Operand<'a>; 2]>),
    /// `(a, b)`, in a call.
    List(Vec<Operand<'a>>),
}

/// Every name in an operand.
pub fn names<'a>(operand: &Operand<'a>) -> Vec<&'a str> {
    match operand {
        Operand::Name(name) | Operand::Component(name, _) | Operand::Offset(name, _) => vec![name],
        Operand::Element(name, index, _) => [*name].into_iter().chain(*index).collect(),
        Operand::Number(_) | Operand::Sink => Vec::new(),
        Operand::Not(inner) | Operand::Negate(inner) => names(inner),
        Operand::Address(parts) | Operand::Vector(parts) | Operand::List(parts) => {
            parts.iter().flat_map(names).collect()
        }
        Operand::Pair(pair) => pair.iter().flat_map(names).collect(),
    }
}

impl<'a> Operand<'a> {
    pub fn as_name(&self) -> Option<&'a str> {
        match *self {
            Self::Name(name) => Some(name),
            _ => None,
        }
    }

    /// The value of an integer literal.
    pub fn as_int(&self) -> Option<u64> {
        match self {
            Self::Number(Number::Int(value)) => Some(*value),
            _ => None,
        }
    }

    /// The elements of `{a, b}`. Any other operand is its own only element.
    pub fn elements(&self) -> &[Self] {
        match self {
            Self::Vector(elements) => elements,
            _ => std::slice::from_ref(self),
        }
    }

    /// The two sides of `p|q`. Any other operand is a first side without a second.
    pub fn pair(&self) -> (&Self, Option<&Self>) {
        match self {
            Self::Pair(pair) => (&pair[0], Some(&pair[1])),
            _ => (self, None),
        }
    }
}

impl Number {
    /// The bits that this literal stands for where a value of type `ty` is expected, or `None` if it cannot be one.
    pub fn bits_as(self, ty: Scalar) -> Option<u64> {
        let single = |value: f32| u64::from(value.to_bits());
        Some(match (self, ty) {
            (Self::Int(value), Scalar::Pred) => u64::from(value != 0),
            (Self::Int(value), Scalar::F32) => single(value as i64 as f32),
            (Self::Int(value), Scalar::F64) => (value as i64 as f64).to_bits(),
            (Self::Int(value), _) => value & (u64::MAX >> 64u32.saturating_sub(ty.bits())),
            (Self::F32(bits), Scalar::F64) => f64::from(f32::from_bits(bits)).to_bits(),
            (Self::F32(bits), _) if ty.bits() >= 32 => bits.into(),
            (Self::F64(bits), _) if ty.bits() == 32 => single(f64::from_bits(bits) as f32),
            (Self::F64(bits), _) if ty.bits() == 64 => bits,
            (Self::F32(_) | Self::F64(_), _) => return None,
        })
    }
}

impl Variable<'_> {
    /// Bytes of one element of an array, or of the whole if it is no array.
    pub fn element_size(&self) -> u32 {
        match self.ty {
            VariableType::Scalar(scalar) => scalar.bytes() * self.lanes,
            VariableType::Opaque(_) => 8,
        }
    }

    /// In bytes, saturating. `None` if a dimension is open and no initializer closes it.
    pub fn size(&self) -> Option<u64> {
        let listed = match &self.initializer {
            Some(Initializer::List(items)) => Some(items.len() as u64),
            _ => None,
        };
        let element = u64::from(self.element_size());
        self.dimensions.iter().try_fold(element, |size, length| Some(size.saturating_mul(length.or(listed)?)))
    }

    pub fn alignment(&self) -> u32 {
        self.align.unwrap_or(1).max(self.element_size())
    }
}
