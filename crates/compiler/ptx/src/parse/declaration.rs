//! Declarations of variables and functions.

use super::Parser;
use super::expression::WARP_SIZE;
use crate::Scalar;
use crate::ast::{Directive, Function, Initializer, Linkage, Number, Span, StateSpace, Variable, VariableType};
use crate::error::Result;
use crate::lexer::Kind;

impl<'a> Parser<'a> {
    pub fn linkage(&mut self) -> Linkage {
        let linkage = match self.dotted() {
            Some("visible") => Linkage::Visible,
            Some("weak") => Linkage::Weak,
            Some("common") => Linkage::Common,
            Some("extern") => Linkage::Extern,
            _ => return Linkage::Internal,
        };
        self.advance();
        linkage
    }

    /// The state space that the next token names.
    pub fn state_space(&self) -> Option<StateSpace> {
        Some(match self.dotted()? {
            "reg" => StateSpace::Reg,
            "param" => StateSpace::Param,
            "local" => StateSpace::Local,
            "shared" => StateSpace::Shared,
            "const" => StateSpace::Const,
            "global" => StateSpace::Global,
            "tex" => StateSpace::Tex,
            _ => return None,
        })
    }

    pub fn function(&mut self) -> Result<Function<'a>> {
        let linkage = self.linkage();
        let mut function = self.function_header(linkage)?;
        if self.eat(b'{') {
            function.body = Some(self.body()?);
        }
        Ok(function)
    }

    /// From `.entry` or `.func` up to the body.
    pub fn function_header(&mut self, linkage: Linkage) -> Result<Function<'a>> {
        let is_kernel = self.advance().text == "entry";
        if self.eat_dotted("attribute") {
            self.attributes()?;
        }
        let results = self.parameters()?;
        let name = self.name()?;
        let params = self.parameters()?;
        let directives = self.directives()?;
        Ok(Function { linkage, is_kernel, name, results, params, directives, body: None })
    }

    /// One declaration, which may name several variables.
    pub fn variables(&mut self) -> Result<Vec<Variable<'a>>> {
        let start = self.token.start;
        let linkage = self.linkage();
        let shape = Variable { linkage, ..self.variable_type()? };
        let variables = self.list(b';', |parser| parser.declarator(shape.clone(), start))?;
        if variables.is_empty() { Err(self.error("a declaration has no name")) } else { Ok(variables) }
    }

    fn parameters(&mut self) -> Result<Vec<Variable<'a>>> {
        if !self.eat(b'(') {
            return Ok(Vec::new());
        }
        self.list(b')', |parser| {
            let start = parser.token.start;
            let shape = parser.variable_type()?;
            parser.declarator(shape, start)
        })
    }

    fn directives(&mut self) -> Result<Vec<Directive<'a>>> {
        let mut directives = Vec::new();
        loop {
            match self.dotted() {
                Some("pragma") => self.skip_statement()?,
                Some(
                    name @ ("maxntid"
                    | "reqntid"
                    | "minnctapersm"
                    | "maxnctapersm"
                    | "maxnreg"
                    | "noreturn"
                    | "reqnctapercluster"
                    | "explicitcluster"
                    | "maxclusterrank"
                    | "blocksareclusters"
                    | "abi_preserve"
                    | "abi_preserve_control"),
                ) => {
                    self.advance();
                    let mut values = Vec::new();
                    while if values.is_empty() { self.token.kind == Kind::Number } else { self.eat(b',') } {
                        values.push(self.integer()?);
                    }
                    directives.push(Directive { name, values });
                }
                _ => return Ok(directives),
            }
        }
    }

    /// Everything before a variable's name.
    fn variable_type(&mut self) -> Result<Variable<'a>> {
        let space = self.state_space().ok_or_else(|| self.expected("a state space such as `.param`"))?;
        self.advance();
        let mut align = None;
        let mut managed = false;
        let mut lanes = 1;
        let mut ty = None;
        let mut pointer = None;
        while let Some(name) = self.dotted() {
            let start = self.advance().start;
            match name {
                "align" => align = Some(self.alignment()?),
                "attribute" => managed |= self.attributes()?,
                "v2" => lanes = 2,
                "v4" => lanes = 4,
                "v8" => lanes = 8,
                "texref" | "samplerref" | "surfref" => ty = Some(VariableType::Opaque(name)),
                "ptr" => pointer = Some(self.pointer_attributes(start)?),
                _ => {
                    let scalar = Scalar::from_name(name).filter(|_| ty.is_none());
                    ty = Some(VariableType::Scalar(scalar.ok_or_else(|| self.error(format!("`.{name}` is no type")))?));
                }
            }
        }
        Ok(Variable {
            linkage: Linkage::Internal,
            space,
            align,
            managed,
            lanes,
            ty: ty.ok_or_else(|| self.expected("a type"))?,
            pointer,
            name: "",
            count: None,
            dimensions: Vec::new(),
            initializer: None,
            span: Span::default(),
        })
    }

    fn alignment(&mut self) -> Result<u32> {
        let align = self.small_literal()?;
        if align.is_power_of_two() { Ok(align) } else { Err(self.error("an alignment must be a power of two")) }
    }

    fn pointer_attributes(&mut self, start: usize) -> Result<&'a str> {
        if self.state_space().is_some() {
            self.advance();
        }
        if self.eat_dotted("align") {
            self.alignment()?;
        }
        Ok(self.text_from(start))
    }

    /// The list after `.attribute`. Says whether it has `.managed`.
    fn attributes(&mut self) -> Result<bool> {
        self.expect(b'(')?;
        let names = self.list(b')', |parser| {
            let name = parser.expect_kind(Kind::Dotted, "an attribute")?;
            if parser.eat(b'(') {
                parser.list(b')', Self::integer)?;
            }
            Ok(name)
        })?;
        Ok(names.contains(&"managed"))
    }

    fn declarator(&mut self, mut variable: Variable<'a>, start: usize) -> Result<Variable<'a>> {
        variable.name = self.name()?;
        if self.eat(b'<') {
            variable.count = Some(self.small_literal()?);
            self.expect(b'>')?;
        }
        while self.eat(b'[') {
            variable.dimensions.push(if self.at(b']') { None } else { Some(self.integer()?) });
            self.expect(b']')?;
        }
        if self.eat(b'=') {
            match variable.ty {
                VariableType::Scalar(_) => variable.initializer = Some(self.initializer()?),
                VariableType::Opaque(_) => self.skip_block()?,
            }
        }
        variable.span = self.span_from(start);
        Ok(variable)
    }

    fn initializer(&mut self) -> Result<Initializer<'a>> {
        if self.eat(b'{') {
            return Ok(Initializer::List(self.list(b'}', Self::initializer)?));
        }
        match self.token.kind {
            Kind::Word if self.token.text != WARP_SIZE => self.address_initializer(),
            Kind::Number if self.text[self.token.end..].trim_start().starts_with('(') => self.masked_initializer(),
            _ => Ok(Initializer::Number(self.number()?)),
        }
    }

    fn address_initializer(&mut self) -> Result<Initializer<'a>> {
        let mut name = self.name()?;
        let generic = name == "generic" && self.eat(b'(');
        if generic {
            name = self.name()?;
            self.expect(b')')?;
        }
        Ok(Initializer::Address { name, offset: self.offset()?.unwrap_or(0), generic, byte: None })
    }

    /// `0xff00(value)`, which selects one byte.
    fn masked_initializer(&mut self) -> Result<Initializer<'a>> {
        let mask = self.integer()?;
        let index = (0..8).find(|index| mask == 0xff << (8 * index));
        let index: u8 = index.ok_or_else(|| self.error("a mask must select one byte"))?;
        self.expect(b'(')?;
        let masked = match self.nested(Self::initializer)? {
            Initializer::Address { name, offset, generic, byte: None } => {
                Initializer::Address { name, offset, generic, byte: Some(index) }
            }
            Initializer::Number(Number::Int(value)) => Initializer::Number(Number::Int((value & mask) >> (8 * index))),
            _ => return Err(self.error("a mask applies to an integer or an address")),
        };
        self.expect(b')')?;
        Ok(masked)
    }
}
