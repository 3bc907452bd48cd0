//! Prints the syntax tree as PTX.

use std::fmt::{self, Display, Formatter};

use crate::ast::{
    Function, Initializer, Instruction, Linkage, Location, Number, Operand, Position, StateSpace, Statement, Variable,
    VariableType,
};

fn joined<T: Display>(items: &[T]) -> impl Display {
    fmt::from_fn(move |f| {
        items.iter().enumerate().try_for_each(|(index, item)| write!(f, "{}{item}", if index == 0 { "" } else { ", " }))
    })
}

impl Display for Function<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{} ", self.linkage, if self.is_kernel { ".entry" } else { ".func" })?;
        if !self.results.is_empty() {
            write!(f, "({}) ", joined(&self.results))?;
        }
        write!(f, "{}({})", self.name, joined(&self.params))?;
        for directive in &self.directives {
            write!(f, "\n.{} {}", directive.name, joined(&directive.values))?;
        }
        let Some(body) = &self.body else { return f.write_str(";") };
        f.write_str("\n{\n")?;
        body.iter().try_for_each(|statement| writeln!(f, "\t{statement}"))?;
        f.write_str("}")
    }
}

/// With a space after it, unless there is nothing to print.
impl Display for Linkage {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Internal => "",
            Self::Visible => ".visible ",
            Self::Weak => ".weak ",
            Self::Common => ".common ",
            Self::Extern => ".extern ",
        })
    }
}

impl Display for Statement<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Instruction(instruction) => instruction.fmt(f),
            Self::Label(name) => write!(f, "{name}:"),
            Self::Variable(variable) => write!(f, "{variable};"),
            Self::Location(location) => location.fmt(f),
            Self::Open => f.write_str("{"),
            Self::Close => f.write_str("}"),
            Self::BranchTargets { name, labels } => {
                let series = |&(label, count): &(&str, Option<u32>)| match count {
                    Some(count) => format!("{label}<{count}>"),
                    None => label.to_owned(),
                };
                write!(f, "{name}: .branchtargets {};", joined(&labels.iter().map(series).collect::<Vec<_>>()))
            }
            Self::Annotation(text) => f.write_str(text),
        }
    }
}

impl Display for Location<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, ".loc {}", self.position)?;
        self.inlined.map_or(Ok(()), |(function, call)| write!(f, ", function_name {function}, inlined_at {call}"))
    }
}

impl Display for Position {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.file, self.line, self.column)
    }
}

impl Display for StateSpace {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reg => ".reg",
            Self::Param => ".param",
            Self::Local => ".local",
            Self::Shared => ".shared",
            Self::Const => ".const",
            Self::Global => ".global",
            Self::Tex => ".tex",
        })
    }
}

/// Without the semicolon, which a parameter does not have.
impl Display for Variable<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.linkage, self.space)?;
        if self.managed {
            f.write_str(" .attribute(.managed)")?;
        }
        if let Some(align) = self.align {
            write!(f, " .align {align}")?;
        }
        if self.lanes > 1 {
            write!(f, " .v{}", self.lanes)?;
        }
        match self.ty {
            VariableType::Scalar(scalar) => write!(f, " {scalar}")?,
            VariableType::Opaque(name) => write!(f, " .{name}")?,
        }
        if let Some(pointer) = self.pointer {
            write!(f, " {pointer}")?;
        }
        write!(f, " {}", self.name)?;
        if let Some(count) = self.count {
            write!(f, "<{count}>")?;
        }
        for dimension in &self.dimensions {
            write!(f, "[{}]", joined(dimension.as_slice()))?;
        }
        self.initializer.as_ref().map_or(Ok(()), |initializer| write!(f, " = {initializer}"))
    }
}

impl Display for Initializer<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Number(number) => number.fmt(f),
            Self::List(ref items) => write!(f, "{{{}}}", joined(items)),
            Self::Address { name, offset, generic, byte: Some(byte) } => {
                write!(f, "{:#x}({})", 0xffu64 << (8 * byte), Self::Address { name, offset, generic, byte: None })
            }
            Self::Address { name, offset, generic, byte: None } => {
                if generic { write!(f, "generic({name})") } else { f.write_str(name) }?;
                if offset == 0 { Ok(()) } else { write!(f, "+{offset}") }
            }
        }
    }
}

impl Display for Number {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Int(value) => write!(f, "{}", value as i64),
            Self::F32(bits) => write!(f, "0f{bits:08X}"),
            Self::F64(bits) => write!(f, "0d{bits:016X}"),
        }
    }
}

impl Instruction<'_> {
    /// The opcode with its modifiers, like `ld.global.f32`.
    pub fn spelling(&self) -> String {
        self.modifiers.iter().fold(self.opcode.to_owned(), |spelling, modifier| spelling + "." + modifier)
    }
}

impl Display for Instruction<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(guard) = self.guard {
            write!(f, "@{}{} ", if guard.negated { "!" } else { "" }, guard.predicate)?;
        }
        let gap = if self.operands.is_empty() { "" } else { " " };
        write!(f, "{}{gap}{};", self.spelling(), joined(&self.operands))
    }
}

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Component(name, component) => write!(f, "{name}.{component}"),
            Self::Offset(name, offset) => write!(f, "{name}+{offset}"),
            Self::Element(array, Some(index), offset) => write!(f, "{array}[{index}+{offset}]"),
            Self::Element(array, None, offset) => write!(f, "{array}[{offset}]"),
            Self::Number(number) => number.fmt(f),
            Self::Sink => f.write_str("_"),
            Self::Not(inner) => write!(f, "!{inner}"),
            Self::Negate(inner) => write!(f, "-{inner}"),
            Self::Address(parts) => write!(f, "[{}]", joined(parts)),
            Self::Vector(elements) => write!(f, "{{{}}}", joined(elements)),
            Self::Pair(pair) => write!(f, "{}|{}", pair[0], pair[1]),
            Self::List(items) => write!(f, "({})", joined(items)),
        }
    }
}
