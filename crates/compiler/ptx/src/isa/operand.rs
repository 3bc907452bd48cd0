//! What an instruction takes as each operand, worked out from its row and its modifiers.

use std::fmt;

use super::form::Form;
use super::modifiers::{Modifiers, Space, Type};
use crate::Scalar;
use crate::ast::Operand;

#[derive(Clone, Debug)]
pub struct OperandForm {
    pub role: Role,
    pub kind: OperandKind,
    /// Whether `|p` follows it.
    pub second: Second,
    /// Whether it may be `_`.
    pub may_be_sink: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Source,
    Result,
    /// It is read and then written.
    Accumulator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Second {
    Never,
    Optional,
    Required,
}

#[derive(Clone, Debug)]
pub enum OperandKind {
    Value(ValueForm),
    /// So many values in braces, or a vector register.
    Vector(usize, ValueForm),
    Literal(Literals),
    Address(AddressForm),
    /// `_` alone.
    Sink,
    Label,
    /// The name of a list or a table of targets, or of a call's prototype.
    Targets,
    /// A function, or a register that points to one.
    Callee,
    /// The arguments or the results of a call.
    List,
    /// An address without brackets.
    Pointer,
    /// 64 bits that describe a matrix in shared memory, which the instruction reads.
    Descriptor,
    /// A 32-bit value of a video instruction, which may be negated or have a selector.
    Part,
}

#[derive(Clone, Debug)]
pub struct ValueForm {
    pub ty: Type,
    pub may_be_wider: bool,
    /// Whether it may name a variable, a function or a special register.
    pub may_be_symbol: bool,
    pub literals: Literals,
}

#[derive(Clone, Debug)]
pub struct AddressForm {
    pub effect: Effect,
    pub space: Space,
    pub extent: Extent,
    /// How many coordinates follow the handle of a tensor map, a texture or a surface, and their type.
    pub coordinates: Option<(usize, ValueForm)>,
}

/// What an instruction does at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Read,
    Write,
    /// Reads and writes, atomically.
    Update,
    /// Operates on the `mbarrier` there.
    Mbarrier,
    /// Nothing that a program can see.
    Hint,
    /// Reads a texture or a surface.
    Texture,
    /// Writes a surface.
    Surface,
    TensorMemory,
}

/// How much memory a thread reaches through an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// A vector of `lanes` elements of `bytes` each.
    Elements { bytes: u32, lanes: u32 },
    /// As many bytes as the operand with this index says.
    Operand(usize),
    /// Each of the warp's first `lanes` lanes gives the address of a row of `bytes`.
    Rows { bytes: u32, lanes: u32 },
    /// It depends on values, a layout or a tensor map.
    Irregular,
}

/// The integers that a literal may be: ranges, each with its step. Any, if there is no range.
#[derive(Clone, Debug, Default)]
pub struct Literals(pub Vec<(i64, i64, i64)>);

impl Literals {
    fn parse(text: &str) -> Self {
        let range = |text: &str| {
            let number = |digits: &str| digits.parse().expect("a literal in the table");
            let (ends, step) = text.split_once('%').unwrap_or((text, "1"));
            let (first, last) = ends.split_once("..").unwrap_or((ends, ends));
            (number(first), number(last), number(step))
        };
        Self(text.split_terminator('|').map(range).collect())
    }

    pub fn admit(&self, value: i64) -> bool {
        self.0.is_empty()
            || self.0.iter().any(|&(first, last, step)| (first..=last).contains(&value) && value % step == 0)
    }
}

impl fmt::Display for Literals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.0.iter().map(|&(first, last, step)| match step {
            _ if first == last => first.to_string(),
            1 => format!("{first} to {last}"),
            _ if last == i64::from(u32::MAX) => format!("a multiple of {step}"),
            _ => format!("a multiple of {step} from {first} to {last}"),
        });
        f.write_str(&words.collect::<Vec<_>>().join(" or "))
    }
}

impl OperandForm {
    /// Whether an operand has the right brackets. That tells forms apart without knowing any name.
    pub(super) fn resembles(&self, operand: &Operand) -> bool {
        match (&self.kind, operand.pair().0) {
            (OperandKind::Address(_), operand) => matches!(operand, Operand::Address(_) | Operand::Element(..)),
            (OperandKind::List, operand) => matches!(operand, Operand::List(_)),
            (_, Operand::Address(_) | Operand::List(_)) => false,
            (OperandKind::Vector(count, _), Operand::Vector(elements)) => elements.len() == *count,
            (_, operand) => operand.elements().len() == 1,
        }
    }
}

/// Each list of operands that a row takes with these modifiers: one, unless some may be left out.
pub(super) fn lists(form: &Form, modifiers: &Modifiers) -> Vec<Vec<OperandForm>> {
    let mut reader = Reader { form, modifiers, addresses: 0 };
    let mut lists = vec![Vec::new()];
    for &text in &form.operands {
        let condition = text.split_once('?').filter(|(condition, _)| !condition.contains('['));
        let (without, text) = match condition {
            None => (Vec::new(), text),
            Some(("", text)) => (lists.clone(), text),
            Some((condition, text)) if condition.split('|').any(|name| modifiers.has(name)) => (Vec::new(), text),
            Some(_) => continue,
        };
        let operand = reader.operand(text);
        for list in &mut lists {
            list.push(operand.clone());
        }
        lists.splice(0..0, without);
    }
    lists
}

struct Reader<'a> {
    form: &'a Form,
    modifiers: &'a Modifiers,
    /// How many addresses came before.
    addresses: usize,
}

impl Reader<'_> {
    fn operand(&mut self, text: &str) -> OperandForm {
        let (role, text) = match text.split_once('=') {
            Some(("", text)) => (Role::Result, text),
            Some((_, text)) => (Role::Accumulator, text),
            None => (Role::Source, text),
        };
        let (second, text) = match (text.strip_suffix("|pred"), text.strip_suffix("&pred")) {
            (Some(text), _) => (Second::Optional, text),
            (_, Some(text)) => (Second::Required, text),
            _ => (Second::Never, text),
        };
        let kind = match text.trim_end_matches('_') {
            "" => OperandKind::Sink,
            "label" => OperandKind::Label,
            "targets" => OperandKind::Targets,
            "callee" => OperandKind::Callee,
            "list" => OperandKind::List,
            "pointer" => OperandKind::Pointer,
            "descriptor" => OperandKind::Descriptor,
            "part" => OperandKind::Part,
            text if text.starts_with('#') => OperandKind::Literal(Literals::parse(&text[1..])),
            text if text.starts_with('[') => OperandKind::Address(self.address(text.trim_matches(['[', ']']))),
            text if text.starts_with('{') => {
                let (count, element) = self.vector(text);
                OperandKind::Vector(count, element)
            }
            text => OperandKind::Value(self.value(text)),
        };
        OperandForm { role, kind, second, may_be_sink: text.ends_with('_') }
    }

    fn value(&self, text: &str) -> ValueForm {
        let (text, literals) = text.split_once('#').unwrap_or((text, ""));
        // Only an instruction that fits no row lacks a type.
        let nth = |index: usize| self.modifiers.types.get(index).copied().unwrap_or(Scalar::B32.into());
        let ty = match text.trim_end_matches(['+', '&']) {
            "T" => nth(0),
            "U" => nth(1),
            "V" => nth(2),
            "X" => nth(3),
            "W" => nth(0).resized(nth(0).bits * 2, true),
            "H" => nth(0).resized(nth(0).bits / 2, false),
            "Q" => nth(0).resized(nth(0).bits / 4, false),
            name => Type::named(name).unwrap_or_else(|| panic!("`{name}` is no operand")),
        };
        ValueForm {
            ty,
            may_be_wider: text.contains('+'),
            may_be_symbol: text.contains('&'),
            literals: Literals::parse(literals),
        }
    }

    fn vector(&self, text: &str) -> (usize, ValueForm) {
        let (length, element) = text.trim_matches(['{', '}']).split_once(' ').expect("a length and a type");
        let mut element = self.value(element);
        let (base, adjustment) = length.split_at(length.find(['*', '/', '-']).unwrap_or(length.len()));
        let [m, n, k] = self.modifiers.shape.unwrap_or_default();
        let (rank, is_layered) = self.modifiers.geometry();
        let mut count = match base {
            "v" => self.modifiers.lanes,
            "x" => self.modifiers.repeats(),
            "rank" => rank,
            "axes" => rank.next_power_of_two(),
            "position" => (rank + u32::from(is_layered)).next_power_of_two(),
            "mn" => m * n,
            "mk" => m * k,
            "kn" => k * n,
            digits => digits.parse().expect("a length"),
        };
        count = match adjustment {
            "" => count,
            "*2" => count * 2,
            "*4" => count * 4,
            "/2" => count / 2,
            "-2" => count.saturating_sub(2),
            _ => panic!("`{length}` is no length"),
        };
        if matches!(base, "mn" | "mk" | "kn") {
            // The threads share the matrix, and pack narrow elements into words.
            count = count * element.ty.bits / element.ty.bits.max(32) / self.form.threads;
            if element.ty.bits < 32 {
                element.ty = Scalar::B32.into();
            }
        }
        (count as usize, element)
    }

    fn address(&mut self, text: &str) -> AddressForm {
        let mut words = text.splitn(3, ' ');
        let effect = match words.next() {
            Some("read") => Effect::Read,
            Some("write") => Effect::Write,
            Some("update") => Effect::Update,
            Some("mbarrier") => Effect::Mbarrier,
            Some("hint") => Effect::Hint,
            Some("texture") => Effect::Texture,
            Some("surface") => Effect::Surface,
            Some("tensor_memory") => Effect::TensorMemory,
            _ => panic!("`{text}` is no address"),
        };
        let Modifiers { types, spaces, lanes, .. } = self.modifiers;
        let extent = match (words.next(), types.last()) {
            (None, Some(ty)) => Extent::Elements { bytes: ty.bytes(), lanes: *lanes },
            (Some("rows"), _) => Extent::Rows { bytes: 16, lanes: 8 * self.modifiers.repeats() },
            (Some("#2"), _) => Extent::Operand(2),
            _ => Extent::Irregular,
        };
        // A copy names its target's space and then its source's, and its barrier lies with its target.
        let space = spaces.get(self.addresses).filter(|_| effect != Effect::Mbarrier).or(spaces.first());
        self.addresses += 1;
        let coordinates = words.next().map(|text| self.vector(text));
        AddressForm { effect, space: space.copied().unwrap_or(Space::Generic), extent, coordinates }
    }
}
