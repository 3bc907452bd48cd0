//! The rules for variables and for the headers of functions, and the limits on their sizes.

use rustc_hash::FxHashSet;

use super::scope::{Globals, Mistake, Symbol};
use crate::ast::{Function, Initializer, Linkage, Number, StateSpace, Variable, VariableType};
use crate::isa::{Dialect, Requirement, Type, TypeClass};
use crate::limits::{MAX_CONSTANT_BYTES, MAX_OLD_PARAMETER_BYTES, MAX_PARAMETER_BYTES};
use crate::{Error, ItemKind, Module, Scalar};

/// The directives of a function that not every dialect has, with their requirements.
const DIRECTIVES: [(&str, &str); 7] = [
    ("noreturn", "30/6.4"),
    ("reqnctapercluster", "90/7.8"),
    ("explicitcluster", "90/7.8"),
    ("maxclusterrank", "90/7.8"),
    ("blocksareclusters", "90/9.0"),
    ("abi_preserve", "80/9.0"),
    ("abi_preserve_control", "80/9.0"),
];

/// The directives that one function cannot have both of.
const CONFLICTS: [[&str; 2]; 2] = [["maxntid", "reqntid"], ["reqnctapercluster", "maxclusterrank"]];

/// The directives whose values must be positive.
const POSITIVE: [&str; 4] = ["maxntid", "reqntid", "maxnreg", "minnctapersm"];

/// Checks all but the bodies of functions, and returns the names that those can use.
pub(super) fn top_level<'a>(module: &'a Module, mistakes: &mut Vec<Mistake>) -> Result<Globals<'a>, Error> {
    let mut globals = Globals::default();
    let mut defined = FxHashSet::default();
    let mut constant_bytes = 0;
    for item in module.items() {
        let mut complain = |message| mistakes.push(Mistake::new(item.span, message));
        let mut declared = Vec::new();
        match item.kind {
            ItemKind::Function { has_body, .. } => {
                let header = module.function_header(item)?;
                check_header(&header, module.dialect()).unwrap_or_else(&mut complain);
                let Function { is_kernel, name, params, results, .. } = header;
                let is_variadic = params.last().is_some_and(|last| last.size().is_none());
                let symbol = Symbol::Function { is_kernel, params: params.len(), results: results.len(), is_variadic };
                declared.push((name, symbol, has_body));
            }
            ItemKind::Variables => {
                for variable in module.variables(item)? {
                    check_variable(&variable, module.dialect()).unwrap_or_else(&mut complain);
                    let is_definition = variable.linkage != Linkage::Extern;
                    if variable.space == StateSpace::Const && is_definition && constant_bytes <= MAX_CONSTANT_BYTES {
                        constant_bytes = place(constant_bytes, &variable);
                        if constant_bytes > MAX_CONSTANT_BYTES {
                            complain(format!(
                                "constant variables take more than the limit of {MAX_CONSTANT_BYTES} bytes"
                            ));
                        }
                    }
                    declared.push((variable.name, Symbol::of(&variable, false), is_definition));
                }
            }
            ItemKind::Alias { .. } => {}
        }
        for (name, symbol, is_definition) in declared {
            if is_definition && !defined.insert(name) {
                complain(format!("`{name}` is defined twice"));
            }
            globals.entry(name).or_insert((symbol, item.span.start));
        }
    }
    Ok(globals)
}

pub(super) fn check_variable(variable: &Variable, dialect: Dialect) -> Result<(), String> {
    let Variable { name, space, .. } = *variable;
    if variable.initializer.is_some() && !matches!(space, StateSpace::Global | StateSpace::Const) {
        return Err(format!("the {space} variable `{name}` cannot be initialized"));
    }
    if variable.initializer.is_some() && variable.linkage == Linkage::Extern {
        return Err(format!("the .extern variable `{name}` cannot be initialized"));
    }
    let VariableType::Scalar(scalar) = variable.ty else { return Ok(()) };
    let ty = Type::from(scalar);
    if ty.class == TypeClass::Packed {
        return Err(format!("`{name}` cannot have the type {ty}; declare it as .b{}", ty.bits));
    }
    if let Some(initializer) = &variable.initializer
        && !suits(initializer, ty)
    {
        return Err(format!("the {ty} variable `{name}` is initialized with a literal of another kind"));
    }
    if scalar == Scalar::Pred && space != StateSpace::Reg {
        return Err(format!("the predicate `{name}` must be a register"));
    }
    if space == StateSpace::Reg && !variable.dimensions.is_empty() {
        return Err(format!("the register `{name}` cannot be an array"));
    }
    match (scalar == Scalar::B128).then(|| Requirement::parse("70/8.3").complaint(dialect)) {
        Some(Some(complaint)) => Err(format!("the type .b128 {complaint}")),
        _ => Ok(()),
    }
}

/// Integers and floating-point numbers are not converted to each other. Untyped bits take both.
fn suits(initializer: &Initializer, ty: Type) -> bool {
    match initializer {
        Initializer::Number(Number::Int(_)) => ty.class != TypeClass::Float,
        Initializer::Number(_) => ty.class != TypeClass::Integer,
        Initializer::Address { .. } => true,
        Initializer::List(elements) => elements.iter().all(|element| suits(element, ty)),
    }
}

fn check_header(function: &Function, dialect: Dialect) -> Result<(), String> {
    let name = function.name;
    let has = |wanted: &str| function.directives.iter().any(|directive| directive.name == wanted);
    for (directive, requirement) in DIRECTIVES.into_iter().filter(|(directive, _)| has(directive)) {
        if let Some(complaint) = Requirement::parse(requirement).complaint(dialect) {
            return Err(format!(".{directive} {complaint}"));
        }
    }
    if let Some([first, second]) = CONFLICTS.into_iter().find(|pair| pair.iter().all(|directive| has(directive))) {
        return Err(format!("`{name}` cannot have both .{first} and .{second}"));
    }
    for directive in function.directives.iter().filter(|directive| POSITIVE.contains(&directive.name)) {
        if directive.values.contains(&0) {
            return Err(format!(".{} of `{name}` cannot be 0", directive.name));
        }
    }
    let bytes = function.params.iter().fold(0, place);
    if function.is_kernel && bytes > MAX_PARAMETER_BYTES {
        return Err(format!("the parameters of `{name}` take {bytes} bytes, and the limit is {MAX_PARAMETER_BYTES}"));
    }
    if function.is_kernel
        && bytes > MAX_OLD_PARAMETER_BYTES
        && let Some(complaint) = Requirement::parse("70/8.1").complaint(dialect)
    {
        return Err(format!("`{name}` has more than {MAX_OLD_PARAMETER_BYTES} bytes of parameters, which {complaint}"));
    }
    Ok(())
}

/// Where a variable ends that is placed after `end` bytes.
fn place(end: u64, variable: &Variable) -> u64 {
    let start = end.checked_next_multiple_of(variable.alignment().into()).unwrap_or(u64::MAX);
    start.saturating_add(variable.size().unwrap_or(0))
}
