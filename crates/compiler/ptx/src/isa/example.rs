//! Instructions written from the rows, with which tests hold the table against ptxas and lowering against the table.

use std::sync::Arc;

use super::decode::{Decoded, candidates};
use super::dialect::Dialect;
use super::form::Form;
use super::modifiers::{Space, Type, TypeClass};
use super::operand::{AddressForm, Effect, Literals, OperandForm, OperandKind, Second, ValueForm};

/// A legal instruction, given the right target and version.
#[derive(Clone, Debug)]
pub struct Example {
    pub decoded: Arc<Decoded>,
    /// Those after the name.
    pub modifiers: Vec<&'static str>,
    pub operands: Vec<String>,
}

impl std::fmt::Display for Example {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let modifiers: String = self.modifiers.iter().map(|modifier| format!(".{modifier}")).collect();
        write!(f, "{}{modifiers} {};", self.decoded.form.name, self.operands.join(", "))
    }
}

/// The line of a [`module`] on which its body starts.
pub const FIRST_LINE: u32 = 2;

/// A module whose kernel `k` declares all that the examples name. A register is named by its type, like `%u32`.
pub fn module(dialect: Dialect, body: &str) -> String {
    let (major, minor) = dialect.version;
    let has_b128 = dialect.version >= (8, 3) && dialect.target.capability >= 70;
    let types = "pred b8 b16 b32 b64 u16 u32 u64 s32 f32 f64 b128".split(' ').filter(|&ty| ty != "b128" || has_b128);
    let registers: String = types.map(|ty| format!(".reg .{ty} %{ty}; ")).collect();
    format!(
        ".version {major}.{minor} .target sm_{} .address_size 64 \
         .global .align 16 .b8 in_global[64]; .shared .align 16 .b8 in_shared[64]; \
         .func (.reg .b32 y) with_result(.reg .b32 x) {{ mov.b32 y, x; ret; }} .func plain() {{ ret; }} \
         .entry k(.param .align 16 .b8 in_param[64]) {{ {registers}.param .align 16 .b8 argument[64]; \
         .reg .v4 .b32 %vector; there:\n{body}\n}}\n",
        dialect.target
    )
}

/// Examples of a row, among which each of its modifiers and each list of operands occurs. Up to `mixtures` more
/// combine the modifiers in other ways.
pub fn examples(form: &'static Form, mixtures: usize) -> Vec<Example> {
    let options: Vec<Vec<Option<&str>>> = form
        .slots
        .iter()
        .map(|slot| {
            let choices = slot.choices.iter().map(|choice| Some(choice.modifier));
            slot.is_optional.then_some(None).into_iter().chain(choices).collect()
        })
        .collect();
    let mut picks = vec![vec![0; options.len()]];
    for (slot, choices) in options.iter().enumerate() {
        for choice in 1..choices.len() {
            let mut pick = picks[0].clone();
            pick[slot] = choice;
            picks.push(pick);
        }
    }
    // A prime stride visits every combination, and spreads the first few over all slots.
    const STRIDE: usize = 1_000_003;
    let combinations: usize = options.iter().map(Vec::len).product();
    for step in 1..combinations.min(mixtures) {
        let mut number = step * STRIDE % combinations;
        let digit = |choices: &Vec<_>| {
            let digit = number % choices.len();
            number /= choices.len();
            digit
        };
        picks.push(options.iter().map(digit).collect());
    }
    picks.sort();
    picks.dedup();
    let modifiers =
        |pick: &Vec<usize>| options.iter().zip(pick).filter_map(|(choices, &index)| choices[index]).collect();
    picks.iter().map(modifiers).flat_map(|modifiers| with_modifiers(form, modifiers)).collect()
}

fn with_modifiers(form: &'static Form, modifiers: Vec<&'static str>) -> Vec<Example> {
    let words: Vec<&str> = form.name.split('.').chain(modifiers.iter().copied()).collect();
    let candidates = candidates(words[0], &words[1..]);
    let own = candidates.iter().filter(|decoded| std::ptr::eq(decoded.form, form) && decoded.mismatch.is_none());
    let example = |decoded: &Arc<Decoded>| {
        let operands = decoded.operands.iter().map(|one| operand(decoded, one)).collect();
        Example { decoded: decoded.clone(), modifiers: modifiers.clone(), operands }
    };
    // What an indirect branch or a call takes depends on declarations.
    let needs_declarations = |decoded: &Decoded| {
        let has_targets = decoded.operands.iter().any(|operand| matches!(operand.kind, OperandKind::Targets));
        has_targets || (form.name == "call" && decoded.operands.len() == 2)
    };
    own.filter(|decoded| !needs_declarations(decoded)).map(example).collect()
}

fn operand(decoded: &Decoded, form: &OperandForm) -> String {
    let first = match &form.kind {
        OperandKind::Value(value) => register(value.ty),
        OperandKind::Vector(count, element) => vector(*count, element),
        OperandKind::Literal(Literals(ranges)) => ranges.first().map_or(0, |range| range.0).to_string(),
        OperandKind::Address(form) => address(form),
        OperandKind::Sink => "_".to_owned(),
        OperandKind::Label | OperandKind::Targets => "there".to_owned(),
        OperandKind::Callee => (if decoded.result_count() > 0 { "with_result" } else { "plain" }).to_owned(),
        OperandKind::List => "(%b32)".to_owned(),
        OperandKind::Pointer | OperandKind::Descriptor => "%b64".to_owned(),
        OperandKind::Part => "%b32".to_owned(),
    };
    if form.second == Second::Required { first + "|%pred" } else { first }
}

fn register(ty: Type) -> String {
    match (ty.class, ty.name) {
        (TypeClass::Predicate, _) | (_, "f32" | "f64") => format!("%{}", ty.name),
        _ => format!("%b{}", ty.bits),
    }
}

fn vector(count: usize, element: &ValueForm) -> String {
    format!("{{{}}}", vec![register(element.ty); count].join(", "))
}

fn address(form: &AddressForm) -> String {
    match (&form.coordinates, form.space, form.effect) {
        (Some((count, element)), ..) => format!("[%b64, {}]", vector(*count, element)),
        (_, Space::Param, Effect::Write) => "[argument]".to_owned(),
        (_, Space::Param, Effect::Read) => "[in_param]".to_owned(),
        (_, Space::Shared | Space::Cluster, _) | (.., Effect::TensorMemory) => "[%b32]".to_owned(),
        _ => "[%b64]".to_owned(),
    }
}
