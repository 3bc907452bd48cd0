//! The statements of a function's body.

use super::Parser;
use super::expression::WARP_SIZE;
use crate::ast::{Guard, Instruction, Location, Operand, Position, Statement};
use crate::error::Result;
use crate::lexer::{Kind, Token};

impl<'a> Parser<'a> {
    /// From after the opening brace up to and including the closing one.
    pub(super) fn body(&mut self) -> Result<Vec<Statement<'a>>> {
        let outermost = self.depth;
        let mut body = Vec::new();
        loop {
            match self.token.kind {
                Kind::Punctuation(b'{') => {
                    self.enter()?;
                    self.advance();
                    body.push(Statement::Open);
                }
                Kind::Punctuation(b'}') => {
                    self.advance();
                    if self.depth == outermost {
                        return Ok(body);
                    }
                    self.depth -= 1;
                    body.push(Statement::Close);
                }
                Kind::Punctuation(b';') => drop(self.advance()),
                Kind::Dotted => self.directive(&mut body)?,
                _ => body.push(self.instruction_or_label()?),
            }
        }
    }

    fn directive(&mut self, body: &mut Vec<Statement<'a>>) -> Result<()> {
        let start = self.token.start;
        if self.eat_dotted("loc") {
            body.push(Statement::Location(self.location()?));
        } else if self.eat_dotted("pragma") {
            self.skip_statement()?;
            body.push(Statement::Annotation(self.text_from(start)));
        } else {
            body.extend(self.variables()?.into_iter().map(|variable| Statement::Variable(Box::new(variable))));
        }
        Ok(())
    }

    fn location(&mut self) -> Result<Location<'a>> {
        let position = self.position()?;
        if !self.eat(b',') {
            return Ok(Location { position, inlined: None });
        }
        self.keyword("function_name")?;
        let start = self.advance().start;
        self.offset()?;
        let function = self.text_from(start);
        self.expect(b',')?;
        self.keyword("inlined_at")?;
        Ok(Location { position, inlined: Some((function, self.position()?)) })
    }

    fn keyword(&mut self, keyword: &str) -> Result<()> {
        if self.token.text != keyword {
            return Err(self.expected(&format!("`{keyword}`")));
        }
        self.advance();
        Ok(())
    }

    fn position(&mut self) -> Result<Position> {
        Ok(Position { file: self.small_literal()?, line: self.small_literal()?, column: self.small_literal()? })
    }

    fn instruction_or_label(&mut self) -> Result<Statement<'a>> {
        let start = self.token.start;
        let mut guard = None;
        if self.eat(b'@') {
            let negated = self.eat(b'!');
            guard = Some(Guard { predicate: self.name()?, negated });
        }
        let opcode = self.expect_kind(Kind::Word, "an instruction")?;
        if guard.is_none() && self.eat(b':') {
            return self.labeled(opcode, start);
        }
        let mut modifiers = Vec::new();
        while self.token.kind == Kind::Dotted {
            modifiers.push(self.token.text);
            self.jump(self.token.end);
        }
        let operands = self.operands(opcode == "call")?;
        Ok(Statement::Instruction(Instruction { guard, opcode, modifiers, operands, span: self.span_from(start) }))
    }

    /// Up to and including the semicolon.
    fn operands(&mut self, is_call: bool) -> Result<Vec<Operand<'a>>> {
        let mut operands = Vec::new();
        while !self.eat(b';') {
            if !operands.is_empty() && !self.eat(b',') {
                return Err(self.expected("`,` or `;`"));
            }
            // Most operands are a name alone, and a large module has millions.
            let end = self.token.end;
            if is_name(self.token)
                && self.token.text != "_"
                && matches!(self.text.as_bytes().get(end), Some(b',' | b';'))
            {
                operands.push(Operand::Name(self.token.text));
                self.jump(end);
            } else if is_call && self.eat(b'(') {
                operands.push(Operand::List(self.list(b')', Self::operand)?));
            } else {
                let first = self.nested(Self::operand)?;
                operands.push(if self.eat(b'|') { Operand::Pair(Box::new([first, self.operand()?])) } else { first });
            }
        }
        Ok(operands)
    }

    fn labeled(&mut self, name: &'a str, start: usize) -> Result<Statement<'a>> {
        if self.eat_dotted("branchtargets") {
            let labels = self.list(b';', |parser| {
                let label = parser.name()?;
                if !parser.eat(b'<') {
                    return Ok((label, None));
                }
                let count = parser.small_literal()?;
                parser.expect(b'>').map(|()| (label, Some(count)))
            })?;
            Ok(Statement::BranchTargets { name, labels })
        } else if self.eat_dotted("callprototype") || self.eat_dotted("calltargets") {
            self.skip_statement()?;
            Ok(Statement::Annotation(self.text_from(start)))
        } else {
            Ok(Statement::Label(name))
        }
    }

    fn operand(&mut self) -> Result<Operand<'a>> {
        match self.token.kind {
            _ if is_name(self.token) => self.named_operand(),
            Kind::Punctuation(b'{') => {
                self.advance();
                Ok(Operand::Vector(self.list(b'}', Self::operand)?))
            }
            Kind::Punctuation(b'[') => {
                self.advance();
                let parts = self.list(b']', Self::operand)?;
                self.eat_dotted("unified");
                if parts.is_empty() { Err(self.error("an address is empty")) } else { Ok(Operand::Address(parts)) }
            }
            Kind::Punctuation(sign @ (b'!' | b'-')) if is_name(self.after_next()) => {
                self.advance();
                let inner = Box::new(self.named_operand()?);
                Ok(if sign == b'!' { Operand::Not(inner) } else { Operand::Negate(inner) })
            }
            _ => Ok(Operand::Number(self.number()?)),
        }
    }

    fn named_operand(&mut self) -> Result<Operand<'a>> {
        let name = self.name()?;
        if name == "_" {
            return Ok(Operand::Sink);
        }
        if let Some(component) = self.eat_kind(Kind::Dotted) {
            return Ok(Operand::Component(name, component));
        }
        if self.eat(b'[') {
            let (index, offset) = if is_name(self.token) {
                (Some(self.name()?), self.offset()?.unwrap_or(0))
            } else {
                (None, self.integer()? as i64)
            };
            return self.expect(b']').map(|()| Operand::Element(name, index, offset));
        }
        Ok(self.offset()?.map_or(Operand::Name(name), |offset| Operand::Offset(name, offset)))
    }
}

fn is_name(token: Token) -> bool {
    token.kind == Kind::Word && token.text != WARP_SIZE
}
