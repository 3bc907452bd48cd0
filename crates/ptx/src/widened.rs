//! Loads that the compiler has widened over bytes that the program never reads.
//!
//! Given `a[0]`, `a[1]` and `a[2]` at an address that it knows to be aligned, nvcc loads four elements, and names the
//! bytes that matter in a `used_bytes_mask` pragma. The others may lie past the array's end, or belong to another thread.

use std::fmt::Write;

use crate::Scalar;
use crate::ast::{Instruction, Operand, Statement};
use crate::parse::Parser;

const PRAGMA: &str = "\"used_bytes_mask ";

/// The text with each such load replaced by loads of the elements that are used, or `None` if it has none.
/// Everything stays on its line.
pub(crate) fn narrow(text: &str) -> Option<String> {
    let (mut narrowed, mut copied) = (String::new(), 0);
    for (quote, _) in text.match_indices(PRAGMA) {
        let Some((start, mask, load)) = widened_load(text, quote).filter(|&(start, ..)| start >= copied) else {
            continue;
        };
        let Some(replacement) = replacement(&load, mask) else { continue };
        let replaced = &text[start..load.span.end as usize];
        narrowed.extend([&text[copied..start], &replacement]);
        narrowed.extend(replaced.matches('\n'));
        copied = load.span.end as usize;
    }
    (copied > 0).then(|| narrowed + &text[copied..])
}

/// The start of the pragma whose string is at `quote`, its mask, and the instruction that follows it.
fn widened_load(text: &str, quote: usize) -> Option<(usize, u64, Instruction<'_>)> {
    let start = text[..quote].trim_end().strip_suffix(".pragma")?.len();
    let mut parser = Parser::new(text, quote);
    let digits = parser.advance().text.strip_prefix(PRAGMA)?.strip_suffix('"')?.trim();
    let mask = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16)).ok()?;
    parser.expect(b';').ok()?;
    match parser.instruction_or_label().ok()? {
        Statement::Instruction(load) if load.opcode == "ld" && load.guard.is_none() => Some((start, mask, load)),
        _ => None,
    }
}

fn replacement(load: &Instruction<'_>, mask: u64) -> Option<String> {
    let [Operand::Vector(targets), Operand::Address(address), hints @ ..] = &load.operands[..] else { return None };
    let (base, offset) = match address[..] {
        [Operand::Name(base)] => (base, 0),
        [Operand::Offset(base, offset)] => (base, offset),
        _ => return None,
    };
    let element = load.modifiers.iter().find_map(|&name| Scalar::from_name(name))?.bytes() as usize;
    let size = element * targets.len();
    let is_parameter = load.modifiers.iter().any(|name| name.starts_with("param"));
    if is_parameter || !(2..=32).contains(&size) || targets.contains(&Operand::Name(base)) {
        return None;
    }

    let mut text = String::new();
    // The hardware wants the whole vector aligned, so where it is not, the load is still made and found at fault.
    // The compiler has seen to that for a variable.
    if base.starts_with('%') {
        let (low, misaligned, last) = ("%softwarp_low", "%softwarp_misaligned", size - 1);
        text = format!(
            "{{ .reg .b32 {low}; .reg .pred {misaligned}; cvt.u32.u32 {low}, {base}; add.u32 {low}, {low}, {}; \
             and.b32 {low}, {low}, {last}; setp.ne.u32 {misaligned}, {low}, 0; @{misaligned} {load} }}",
            offset as usize & last
        );
    }
    let mut modifiers = load.modifiers.clone();
    modifiers.retain(|name| !matches!(*name, "v2" | "v4" | "v8"));
    for (target, place) in targets.iter().zip((0..size).step_by(element)) {
        if mask >> place & ((1 << element) - 1) != 0 && *target != Operand::Sink {
            let address = Operand::Address(vec![Operand::Offset(base, offset.checked_add(place as i64)?)]);
            let operands = [target.clone(), address].into_iter().chain(hints.iter().cloned()).collect();
            write!(text, " {}", Instruction { modifiers: modifiers.clone(), operands, ..load.clone() }).ok()?;
        }
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::narrow;

    #[test]
    fn only_the_used_elements_are_loaded() {
        let text = "a\n.pragma \"used_bytes_mask 0xf0f\";\n ld.shared.v4.u32 {%r1, %r2, %r3, %r4}, [tile+16];\nb";
        assert_eq!(narrow(text).unwrap(), "a\n ld.shared.u32 %r1, [tile+16]; ld.shared.u32 %r3, [tile+24];\n\nb");
    }

    #[test]
    fn an_address_in_a_register_must_still_be_aligned() {
        let narrowed = narrow(".pragma \"used_bytes_mask 7\"; ld.global.nc.v4.u8 {%a, %b, %c, %d}, [%p];").unwrap();
        assert!(narrowed.contains("@%softwarp_misaligned ld.global.nc.v4.u8 {%a, %b, %c, %d}, [%p];"), "{narrowed}");
        assert!(narrowed.ends_with("ld.global.nc.u8 %c, [%p+2];"), "{narrowed}");
    }

    #[test]
    fn what_is_not_understood_stays() {
        for text in [
            "// \"used_bytes_mask 7\"\nld.global.v4.u8 {%a, %b, %c, %d}, [%p];",
            ".pragma \"used_bytes_mask 7\"; ld.global.u32 %a, [%p];",
            ".pragma \"used_bytes_mask 15\"; ld.shared.v2.u32 {%p, %b}, [%p];",
            ".pragma \"used_bytes_mask ",
        ] {
            assert_eq!(narrow(text), None, "{text}");
        }
    }
}
