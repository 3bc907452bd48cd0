//! One kernel with the functions and variables that it reaches, and the frame of the module that its twin becomes.

use rustc_hash::{FxHashMap, FxHashSet};
use softwarp_api_check::libraries::LibraryCode;
use softwarp_findings::Libraries;
use softwarp_ptx::ast::{Directive, Function, Linkage, Operand, StateSpace, Variable, VariableType, names};
use softwarp_ptx::{Item, ItemKind, Module, Scalar};

use crate::body::{Body, Op};
use crate::text::{Text, emit, prefix};
use crate::{Error, OLDEST_ARCHITECTURE, Result};

/// The functions that the driver supplies.
const SYSTEM_CALLS: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];

/// The first version of PTX with all that twins use.
const OLDEST_VERSION: (u32, u32) = (7, 8);

/// The kernel's added parameter: an array of 64-bit words.
pub const LAUNCH: &str = "softwarp_launch";

/// The first words of that parameter, which every function of a twin has in these registers.
pub const CONTEXT: [&str; 2] = ["%softwarp_first", "%softwarp_second"];

/// A kernel as it is loaded.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub module: &'a Module,
    pub kernel: &'a str,
    /// Where the variables of the original module are, by name. A twin has its own copy of any other, and of constant
    /// memory, which the caller fills.
    pub addresses: &'a [(String, u64)],
}

pub struct Unit<'a> {
    source: Source<'a>,
    /// The kernel comes first.
    pub bodies: Vec<Body<'a>>,
    pub variables: Vec<Variable<'a>>,
    /// The module's global variables that it does not name.
    pub other_globals: Vec<&'a str>,
    pub system_calls: Vec<Function<'a>>,
}

impl<'a> Unit<'a> {
    pub fn gather(source: Source<'a>) -> Result<Self> {
        let module = source.module;
        if module.address_size() != Some(64) {
            return Err(Error::Uses("32-bit addresses"));
        }
        let (functions, mut variables) = declarations(module)?;
        let mut unit = Self {
            source,
            bodies: Vec::new(),
            variables: Vec::new(),
            other_globals: Vec::new(),
            system_calls: Vec::new(),
        };
        let mut wanted = vec![source.kernel];
        let mut seen = FxHashSet::from_iter([source.kernel]);
        while let Some(name) = wanted.pop() {
            let function = module.function(functions.get(name).ok_or(Error::Missing)?)?;
            if function.body.is_none() {
                if !SYSTEM_CALLS.contains(&name) {
                    return Err(Error::Uses("a function of another module"));
                }
                unit.system_calls.push(function);
                continue;
            }
            let body = Body::new(module, function);
            if body.variables.iter().any(|variable| variable.space == StateSpace::Global) {
                return Err(Error::Uses("a global variable that is declared inside a function"));
            }
            for op in body.ops() {
                let callee = op.callee().filter(|callee| functions.contains_key(callee));
                let named: Vec<_> = op.instruction.operands.iter().flat_map(names).collect();
                if op.is("call") != named.iter().any(|name| functions.contains_key(name)) {
                    return Err(Error::Uses("function pointers"));
                }
                wanted.extend(callee.filter(|callee| seen.insert(callee)));
                unit.variables.extend(named.into_iter().filter_map(|name| variables.remove(name)));
            }
            unit.bodies.push(body);
        }
        if unit.variables.iter().any(|variable| matches!(variable.ty, VariableType::Opaque(_))) {
            return Err(Error::Uses("texture references"));
        }
        unit.other_globals =
            variables.into_values().filter(|it| it.space == StateSpace::Global).map(|it| it.name).collect();
        Ok(unit)
    }

    pub fn kernel(&self) -> &Body<'a> {
        &self.bodies[0]
    }

    pub fn ops(&self) -> impl Iterator<Item = &Op<'a>> + Clone {
        self.bodies.iter().flat_map(Body::ops)
    }

    /// The module's that it names, and those that its functions declare.
    pub fn all_variables(&self) -> impl Iterator<Item = &Variable<'a>> {
        self.variables.iter().chain(self.bodies.iter().flat_map(|body| &body.variables))
    }

    /// The library that an instruction is part of, if that is one with allowances.
    pub fn library_code(&self, op: &Op, installed: &mut Libraries) -> Option<LibraryCode> {
        match op.frames() {
            [] => LibraryCode::without_lines(self.kernel().header.name),
            frames => LibraryCode::of(frames.iter().map(|it| it.file.as_str()), |file| installed.own(file.as_ref())),
        }
    }

    fn address_of(&self, variable: &Variable) -> Option<u64> {
        self.source.addresses.iter().find(|(name, _)| name == variable.name).map(|&(_, address)| address)
    }

    /// The global variables that the twin shares with the original. In each function they are registers.
    fn borrowed(&self) -> impl Iterator<Item = (&'a str, u64)> {
        let globals = self.variables.iter().filter(|variable| variable.space == StateSpace::Global);
        globals.filter_map(|variable| Some((variable.name, self.address_of(variable)?)))
    }

    pub fn emit_directives(&self, text: &mut Text) {
        let module = self.source.module;
        let (major, minor) = module.version().max(OLDEST_VERSION);
        emit!(text, ".version {major}.{minor}");
        if module.architecture() < OLDEST_ARCHITECTURE {
            emit!(text, ".target sm_{OLDEST_ARCHITECTURE}");
        } else {
            emit!(text, ".target {}", module.target());
        }
        emit!(text, ".address_size 64");
    }

    /// The directives, variables and prototypes that the twin's module starts with.
    pub fn emit_preamble(&self, text: &mut Text) {
        self.emit_directives(text);
        for variable in &self.variables {
            match (variable.space, self.address_of(variable)) {
                (StateSpace::Global, Some(_)) => {}
                (_, Some(_)) if !variable.dimensions.contains(&None) => {
                    emit!(text, "{};", Variable { initializer: None, ..variable.clone() });
                }
                _ => emit!(text, "{variable};"),
            }
        }
        for function in self.system_calls.iter() {
            text.line(function);
        }
        for body in self.bodies[1..].iter() {
            text.line(function_header(body));
        }
    }

    /// A function up to the end of its declarations, with [`CONTEXT`] set. The kernel gets `words` more words of
    /// parameters, and few enough registers for a block of `threads`.
    pub fn emit_opening(&self, text: &mut Text, body: &Body, words: usize, threads: u32) {
        let is_kernel = body.header.is_kernel;
        let header = if is_kernel { kernel_header(body, words, threads) } else { function_header(body) };
        emit!(text, "{}\n{{", header.to_string().trim_end_matches(';'));
        for (word, register) in CONTEXT.iter().enumerate().filter(|_| is_kernel) {
            emit!(text, ".reg .b64 {register}; ld.param.u64 {register}, [{LAUNCH}+{}];", 8 * word);
        }
        for (name, address) in self.borrowed() {
            emit!(text, ".reg .b64 {name}; mov.u64 {name}, {address};");
        }
        for step in &body.steps[..body.declarations()] {
            if let crate::body::Step::Other(declaration) = step {
                text.line(declaration);
            }
        }
    }

    /// An instruction of the original, as it reads in the twin.
    pub fn emit_op(&self, text: &mut Text, op: &Op) {
        if op.callee().is_some_and(|callee| !SYSTEM_CALLS.contains(&callee)) {
            let mut call = op.instruction.clone();
            let context = CONTEXT.map(Operand::Name);
            match call.operands.last_mut() {
                Some(Operand::List(arguments)) => arguments.extend(context),
                _ => call.operands.push(Operand::List(context.into())),
            }
            return text.line(call);
        }
        match op.instruction.operands[..] {
            // It divides the original's registers among the warps, and a twin needs more.
            _ if op.is("setmaxnreg") => {}
            [Operand::Name(target), Operand::Offset(name, offset)]
                if self.borrowed().any(|(variable, _)| variable == name) =>
            {
                emit!(text, "{}add.s64 {target}, {name}, {offset};", prefix(op.instruction.guard));
            }
            _ => text.line(&op.instruction),
        }
    }
}

type Declarations<'a> = (FxHashMap<&'a str, &'a Item>, FxHashMap<&'a str, Variable<'a>>);

/// A module's functions and variables by name.
fn declarations(module: &Module) -> Result<Declarations<'_>> {
    let (mut functions, mut variables) = Declarations::default();
    for item in module.items() {
        match item.kind {
            ItemKind::Function { name, has_body: true, .. } => _ = functions.insert(module.slice(name), item),
            ItemKind::Function { name, .. } => _ = functions.entry(module.slice(name)).or_insert(item),
            ItemKind::Variables => variables.extend(module.variables(item)?.into_iter().map(|it| (it.name, it))),
            ItemKind::Alias { .. } => {}
        }
    }
    Ok((functions, variables))
}

fn parameter<'a>(name: &'a str, space: StateSpace, dimensions: Vec<Option<u64>>) -> Variable<'a> {
    Variable {
        linkage: Linkage::Internal,
        space,
        align: None,
        managed: false,
        lanes: 1,
        ty: VariableType::Scalar(Scalar::B64),
        pointer: None,
        name,
        count: None,
        dimensions,
        initializer: None,
        span: Default::default(),
    }
}

fn function_header<'a>(body: &Body<'a>) -> Function<'a> {
    let mut header = Function { linkage: Linkage::Internal, ..body.header.clone() };
    header.params.extend(CONTEXT.map(|name| parameter(name, StateSpace::Reg, Vec::new())));
    header
}

fn kernel_header<'a>(body: &Body<'a>, words: usize, threads: u32) -> Function<'a> {
    let mut header = Function { linkage: Linkage::Visible, ..body.header.clone() };
    header.params.push(parameter(LAUNCH, StateSpace::Param, vec![Some(words as u64)]));
    if !header.directives.iter().any(|directive| ["maxntid", "reqntid", "maxnreg"].contains(&directive.name)) {
        header.directives.push(Directive { name: "maxntid", values: vec![threads.into(), 1, 1] });
    }
    header
}
