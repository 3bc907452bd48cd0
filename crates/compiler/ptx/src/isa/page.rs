//! Writes the manual's page of instructions from the table.

use std::fmt::Write;

use super::dialect::{Dialect, Requirement};
use super::form::{Form, Slot};
use super::table::forms;

const INTRODUCTION: &str = "\
# PTX instructions

Every form of an instruction that softwarp knows, with the least `.target` and `.version` that have it. Nothing is
listed for `sm_50`, PTX 4.0 and earlier. Braces mark a modifier that may be left out, and parentheses a choice.

A kernel with a form that is marked *unsupported* is refused by name on the CPU device, and the run exits with
status 125. So is one with a modifier that needs a target after `sm_90a`. [From PTX to the IR](ptx.md) says what is
checked when a module is loaded.

This page is generated from the table in `crates/compiler/ptx/src/isa/forms`:
`SOFTWARP_BLESS=1 cargo test -p softwarp-ptx --test table` rewrites it.
";

/// A longer choice is cut down to its ends.
const MOST_CHOICES: usize = 15;

/// The text of `docs/reference/instructions.md`.
pub fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for family in forms().chunk_by(|a, b| a.family == b.family) {
        let _ = writeln!(
            page,
            "\n## {}\n\n| Instruction | Modifiers | Needs | Notes |\n| --- | --- | --- | --- |",
            family[0].family
        );
        for alike in family.chunk_by(|a, b| cells(a) == cells(b)) {
            let mut names: Vec<String> = alike.iter().map(|form| format!("`{}`", form.name)).collect();
            names.dedup();
            let _ = writeln!(page, "| {} | {} |", names.join(", "), cells(&alike[0]).join(" | "));
        }
    }
    page
}

fn cells(form: &Form) -> [String; 3] {
    let modifiers: Vec<String> = form.slots.iter().map(slot).collect();
    let modifiers = if modifiers.is_empty() { String::new() } else { format!("`{}`", modifiers.join(" ")) };
    let mut notes = Vec::new();
    if form.is_unsupported || !(form.is_supported_anyway || form.requirement.is_met(Dialect::implemented())) {
        notes.push("*unsupported*".to_owned());
    }
    notes.extend(form.removal.iter().map(|removal| format!("not from {}", words(removal))));
    let choices: Vec<_> = form.slots.iter().flat_map(|slot| &slot.choices).collect();
    for alike in choices.chunk_by(|a, b| a.requirement == b.requirement) {
        if alike[0].requirement != Requirement::default() {
            let names: Vec<String> = alike.iter().map(|choice| format!(".{}", choice.modifier)).collect();
            notes.push(format!("`{}`: {}", names.join(" "), words(&alike[0].requirement)));
        }
    }
    [modifiers, words(&form.requirement), notes.join("; ")]
}

fn slot(slot: &Slot) -> String {
    let mut names: Vec<String> = slot.choices.iter().map(|choice| format!(".{}", choice.modifier)).collect();
    if names.len() > MOST_CHOICES && slot.choices.iter().all(|choice| choice.modifier.starts_with("m64")) {
        names.splice(2..names.len() - 1, ["...".to_owned()]);
    }
    match (slot.is_optional, names.len()) {
        (true, _) => format!("{{{}}}", names.join(",")),
        (false, 1) => names.remove(0),
        (false, _) => format!("({})", names.join(",")),
    }
}

fn words(requirement: &Requirement) -> String {
    let targets: Vec<String> = requirement.targets.iter().map(|target| format!("sm_{target}")).collect();
    let (major, minor) = requirement.version;
    let version = (major > 0).then(|| format!("PTX {major}.{minor}"));
    let parts: Vec<String> = (!targets.is_empty()).then(|| targets.join(" or ")).into_iter().chain(version).collect();
    parts.join(", ")
}
