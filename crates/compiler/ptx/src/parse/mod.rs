//! A recursive-descent parser, with one token of lookahead.

mod declaration;
mod expression;
mod statement;

use crate::ast::Span;
use crate::error::{Error, Result};
use crate::lexer::{self, Kind, Token};
use crate::limits::MAX_NESTING;

pub(crate) struct Parser<'a> {
    text: &'a str,
    /// The next token, not yet consumed.
    pub token: Token<'a>,
    previous_end: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, position: usize) -> Self {
        Self { text, token: lexer::token_at(text, position), previous_end: position, depth: 0 }
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.token;
        self.jump(token.end);
        token
    }

    pub fn at(&self, punctuation: u8) -> bool {
        self.token.kind == Kind::Punctuation(punctuation)
    }

    pub fn eat(&mut self, punctuation: u8) -> bool {
        let is_there = self.at(punctuation);
        if is_there {
            self.jump(self.token.end);
        }
        is_there
    }

    pub fn eat_kind(&mut self, kind: Kind) -> Option<&'a str> {
        (self.token.kind == kind).then(|| self.advance().text)
    }

    /// Consumes a directive or a modifier of this name.
    pub fn eat_dotted(&mut self, name: &str) -> bool {
        self.token.text == name && self.eat_kind(Kind::Dotted).is_some()
    }

    /// The name of the next token, if that is a directive or a modifier.
    pub fn dotted(&self) -> Option<&'a str> {
        (self.token.kind == Kind::Dotted).then_some(self.token.text)
    }

    pub fn expect(&mut self, punctuation: u8) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected(&format!("`{}`", char::from(punctuation)))) }
    }

    pub fn expect_kind(&mut self, kind: Kind, what: &str) -> Result<&'a str> {
        self.eat_kind(kind).ok_or_else(|| self.expected(what))
    }

    pub fn name(&mut self) -> Result<&'a str> {
        self.expect_kind(Kind::Word, "a name")
    }

    /// Passes over the braces that start at the next token, with all that they hold.
    pub fn skip_block(&mut self) -> Result<()> {
        if !self.at(b'{') {
            return Err(self.expected("`{`"));
        }
        let end =
            lexer::block_end(self.text, self.token.start).ok_or_else(|| self.error("this `{` is never closed"))?;
        self.jump(end);
        Ok(())
    }

    /// Passes over everything up to and including the next semicolon outside braces.
    pub fn skip_statement(&mut self) -> Result<()> {
        while !self.eat(b';') {
            match self.token.kind {
                Kind::Punctuation(b'{') => self.skip_block()?,
                Kind::End | Kind::Invalid | Kind::Punctuation(b'}') => return Err(self.expected("`;`")),
                _ => drop(self.advance()),
            }
        }
        Ok(())
    }

    /// From `start` to the end of the last token consumed.
    pub fn span_from(&self, start: usize) -> Span {
        Span { start: start as u32, end: self.previous_end as u32 }
    }

    /// Where a piece of this parser's text lies in it.
    pub fn span_of(&self, piece: &str) -> Span {
        crate::text::span_of(self.text, piece)
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::at(self.text, self.token.start, message)
    }

    pub fn expected(&self, what: &str) -> Error {
        let found = &self.text[self.token.start..self.token.end];
        self.error(match (self.token.kind, found) {
            (Kind::End, _) => format!("expected {what}, but the text ends"),
            (Kind::Invalid, "\"") => "a string is never closed".to_owned(),
            (Kind::Invalid, "/*") => "a comment is never closed".to_owned(),
            _ => format!("expected {what}, found `{:.60}`", found.escape_debug().to_string()),
        })
    }

    fn jump(&mut self, position: usize) {
        self.previous_end = position;
        self.token = lexer::token_at(self.text, position);
    }

    fn after_next(&self) -> Token<'a> {
        lexer::token_at(self.text, self.token.end)
    }

    fn text_from(&self, start: usize) -> &'a str {
        &self.text[start..self.previous_end]
    }

    /// Parses items with commas between them, up to and including `close`.
    fn list<T>(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(b',') {
                return Err(self.expected(&format!("`,` or `{}`", char::from(close))));
            }
            items.push(self.nested(&mut item)?);
        }
        Ok(items)
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.enter()?;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    fn enter(&mut self) -> Result<()> {
        if self.depth == MAX_NESTING {
            return Err(self.error(format!("nesting is deeper than the limit of {MAX_NESTING} levels")));
        }
        self.depth += 1;
        Ok(())
    }
}
