//! Literals and constant expressions, which are evaluated as they are read.

use super::Parser;
use crate::ast::Number;
use crate::error::Result;
use crate::lexer::Kind;

/// The one predefined constant.
pub(super) const WARP_SIZE: &str = "WARP_SZ";

/// Each operator with how tightly it binds, and before any operator that it starts with.
const OPERATORS: [(&str, u8); 18] = [
    ("||", 1),
    ("&&", 2),
    ("|", 3),
    ("^", 4),
    ("&", 5),
    ("==", 6),
    ("!=", 6),
    ("<<", 8),
    (">>", 8),
    ("<=", 7),
    (">=", 7),
    ("<", 7),
    (">", 7),
    ("+", 9),
    ("-", 9),
    ("*", 10),
    ("/", 10),
    ("%", 10),
];

#[derive(Clone, Copy)]
enum Constant {
    Int { bits: u64, unsigned: bool },
    F32(u32),
    F64(f64),
}

impl Parser<'_> {
    pub(super) fn number(&mut self) -> Result<Number> {
        let constant = match self.lone_literal() {
            Some(constant) => constant,
            None => self.conditional()?,
        };
        Ok(match constant {
            Constant::Int { bits, .. } => Number::Int(bits),
            Constant::F32(bits) => Number::F32(bits),
            Constant::F64(value) => Number::F64(value.to_bits()),
        })
    }

    /// Takes a literal that plainly ends its operand. Most do, and need none of the search for operators.
    fn lone_literal(&mut self) -> Option<Constant> {
        let is_last = matches!(self.text.as_bytes().get(self.token.end), Some(b',' | b';' | b']'));
        if self.token.kind != Kind::Number || !is_last {
            return None;
        }
        let constant = literal(self.token.text)?;
        self.advance();
        Some(constant)
    }

    pub(super) fn integer(&mut self) -> Result<u64> {
        match self.number()? {
            Number::Int(value) => Ok(value),
            _ => Err(self.error("expected an integer, found a floating-point number")),
        }
    }

    /// One literal, with no operator after it.
    pub fn small_literal(&mut self) -> Result<u32> {
        let value = match (self.token.kind, literal(self.token.text)) {
            (Kind::Number, Some(Constant::Int { bits, .. })) => u32::try_from(bits).ok(),
            _ => None,
        };
        let value = value.ok_or_else(|| self.expected("a 32-bit integer"))?;
        self.advance();
        Ok(value)
    }

    /// The `+4` or `-4` that may follow a name.
    pub(super) fn offset(&mut self) -> Result<Option<i64>> {
        if self.at(b'+') || self.at(b'-') { Ok(Some(self.integer()? as i64)) } else { Ok(None) }
    }

    fn conditional(&mut self) -> Result<Constant> {
        let condition = self.binary(0)?;
        if !self.eat(b'?') {
            return Ok(condition);
        }
        let if_true = self.nested(Self::conditional)?;
        self.expect(b':')?;
        let if_false = self.nested(Self::conditional)?;
        Ok(if condition.to_float() != 0.0 { if_true } else { if_false })
    }

    /// An expression whose operators all bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Result<Constant> {
        let mut left = self.unary()?;
        while let Some((operator, strength)) = self.operator().filter(|&(_, strength)| strength > floor) {
            self.jump(self.token.start + operator.len());
            let right = self.nested(|parser| parser.binary(strength))?;
            let invalid = || self.error(format!("`{operator}` has no value for these operands"));
            left = apply(operator, left, right).ok_or_else(invalid)?;
        }
        Ok(left)
    }

    fn operator(&self) -> Option<(&'static str, u8)> {
        if matches!(self.token.kind, Kind::Punctuation(b',' | b';' | b']')) {
            return None;
        }
        OPERATORS.into_iter().find(|(operator, _)| self.text[self.token.start..].starts_with(operator))
    }

    fn unary(&mut self) -> Result<Constant> {
        let constant = match self.token.kind {
            Kind::Number => literal(self.token.text),
            Kind::Word if self.token.text == WARP_SIZE => Some(Constant::signed(32)),
            Kind::Punctuation(b'(') => return self.parenthesized(),
            Kind::Punctuation(operator @ (b'+' | b'-' | b'!' | b'~')) => {
                self.advance();
                let operand = self.nested(Self::unary)?;
                return apply_unary(operator, operand).ok_or_else(|| self.error("this operator needs an integer"));
            }
            _ => None,
        };
        let constant = constant.ok_or_else(|| self.expected("a number or a name"))?;
        self.advance();
        Ok(constant)
    }

    /// `(expression)`, or a cast like `(.u64) operand`.
    fn parenthesized(&mut self) -> Result<Constant> {
        self.expect(b'(')?;
        let unsigned = self.eat_dotted("u64");
        if unsigned || self.eat_dotted("s64") {
            self.expect(b')')?;
            return match self.nested(Self::unary)? {
                Constant::Int { bits, .. } => Ok(Constant::Int { bits, unsigned }),
                _ => Err(self.error("only an integer can be cast")),
            };
        }
        let value = self.nested(Self::conditional)?;
        self.expect(b')')?;
        Ok(value)
    }
}

impl Constant {
    fn signed(value: i64) -> Self {
        Self::Int { bits: value as u64, unsigned: false }
    }

    fn to_float(self) -> f64 {
        match self {
            Self::Int { bits, unsigned: true } => bits as f64,
            Self::Int { bits, unsigned: false } => bits as i64 as f64,
            Self::F32(bits) => f32::from_bits(bits).into(),
            Self::F64(value) => value,
        }
    }
}

fn literal(text: &str) -> Option<Constant> {
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'f' | b'F', digits @ ..] if digits.len() == 8 => {
            return u32::from_str_radix(&text[2..], 16).ok().map(Constant::F32);
        }
        [b'0', b'd' | b'D', digits @ ..] if digits.len() == 16 => {
            return u64::from_str_radix(&text[2..], 16).ok().map(|bits| Constant::F64(f64::from_bits(bits)));
        }
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', b'b' | b'B', ..] => (&text[2..], 2),
        bytes if bytes.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E')) => {
            return text.parse().ok().map(Constant::F64);
        }
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    let unsuffixed = digits.strip_suffix('U');
    let bits = u64::from_str_radix(unsuffixed.unwrap_or(digits), radix).ok()?;
    Some(Constant::Int { bits, unsigned: unsuffixed.is_some() || (bits as i64) < 0 })
}

fn apply_unary(operator: u8, operand: Constant) -> Option<Constant> {
    Some(match (operator, operand) {
        (b'+', _) => operand,
        (b'-', Constant::Int { bits, unsigned }) => Constant::Int { bits: bits.wrapping_neg(), unsigned },
        (b'-', Constant::F32(bits)) => Constant::F32(bits ^ 1 << 31),
        (b'-', Constant::F64(value)) => Constant::F64(-value),
        (b'!', Constant::Int { bits, .. }) => Constant::signed((bits == 0).into()),
        (b'~', Constant::Int { bits, .. }) => Constant::Int { bits: !bits, unsigned: true },
        _ => return None,
    })
}

fn apply(operator: &str, left: Constant, right: Constant) -> Option<Constant> {
    let (Constant::Int { bits: a, unsigned: a_unsigned }, Constant::Int { bits: b, unsigned: b_unsigned }) =
        (left, right)
    else {
        return apply_float(operator, left.to_float(), right.to_float());
    };
    let unsigned = a_unsigned || b_unsigned;
    let (bits, unsigned) = match operator {
        "+" => (a.wrapping_add(b), unsigned),
        "-" => (a.wrapping_sub(b), unsigned),
        "*" => (a.wrapping_mul(b), unsigned),
        "/" if unsigned => (a.checked_div(b)?, true),
        "/" => ((a as i64).checked_div(b as i64)? as u64, false),
        "%" => (a.checked_rem(b)?, false),
        "<<" => (a.unbounded_shl(b as u32), a_unsigned),
        ">>" if a_unsigned => (a.unbounded_shr(b as u32), true),
        ">>" => ((a as i64).unbounded_shr(b as u32) as u64, false),
        "&" => (a & b, true),
        "|" => (a | b, true),
        "^" => (a ^ b, true),
        "&&" => ((a != 0 && b != 0).into(), false),
        "||" => ((a != 0 || b != 0).into(), false),
        _ if unsigned => return compare(operator, a, b),
        _ => return compare(operator, a as i64, b as i64),
    };
    Some(Constant::Int { bits, unsigned })
}

fn apply_float(operator: &str, a: f64, b: f64) -> Option<Constant> {
    Some(Constant::F64(match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        _ => return compare(operator, a, b),
    }))
}

fn compare<T: PartialOrd>(operator: &str, a: T, b: T) -> Option<Constant> {
    let holds = match operator {
        "==" => a == b,
        "!=" => a != b,
        "<" => a < b,
        "<=" => a <= b,
        ">" => a > b,
        ">=" => a >= b,
        _ => return None,
    };
    Some(Constant::signed(holds.into()))
}
