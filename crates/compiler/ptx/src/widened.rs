//! Loads that the compiler has widened over bytes that the program never reads.
//!
//! Given `a[0]`, `a[1]` and `a[2]` at an address that it knows to be aligned, nvcc loads four elements. The fourth may
//! lie past the array's end, or belong to another thread. A `used_bytes_mask` pragma names the bytes that matter, except
//! before a load of read-only memory, where the only sign is a register that nothing reads. The pragma also leaves out a
//! struct's padding, which a copy of the struct does read, so bytes that are stored again count as used.

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Range;

use crate::ast::{Instruction, Operand, Statement, names};
use crate::error::Result;
use crate::isa::{self, Access, Effect, Extent, Proxy, Space, Type};
use crate::{ItemKind, Module};

const PRAGMA: &str = "\"used_bytes_mask ";

impl Module {
    /// The module as a checker should see it: a load that the compiler has widened reads only what the program asked for.
    pub fn without_widened_loads(self) -> Result<Self> {
        match narrow(&self) {
            Some(narrowed) => self.rewritten(narrowed),
            None => Ok(self),
        }
    }
}

/// The module's text with each such load replaced by loads of what is used, or `None` if it has none. Everything stays
/// on its line.
fn narrow(module: &Module) -> Option<String> {
    let text = module.text();
    let suspects = module.items().iter().filter(|item| {
        let source = module.slice(item.span);
        matches!(item.kind, ItemKind::Function { .. }) && (source.contains(PRAGMA) || source.contains(".nc."))
    });
    // A function that cannot be parsed is refused when it is launched.
    let bodies = suspects.filter_map(|item| module.function(item).ok()?.body);
    let mut narrowed = String::new();
    let mut copied = 0;
    for (range, replacement) in bodies.flat_map(|body| edits(text, &body)) {
        narrowed.extend([&text[copied..range.start], &replacement]);
        copied = range.end;
        narrowed.extend(text[range].matches('\n'));
    }
    (copied > 0).then(|| narrowed + &text[copied..])
}

/// The parts of `text` to replace in one function, in order.
fn edits(text: &str, body: &[Statement<'_>]) -> Vec<(Range<usize>, String)> {
    let uses = Uses::new(body);
    let mut edits = Vec::new();
    let mut pragma = None;
    for statement in body {
        match statement {
            Statement::Annotation(annotation) => pragma = used_bytes(annotation).map(|mask| (*annotation, mask)),
            Statement::Instruction(instruction) => {
                let pragma = pragma.take();
                let Some(load) = Load::new(instruction) else { continue };
                let mask = pragma.map(|(_, mask)| mask | load.bytes_stored(&uses)).or_else(|| load.bytes_read(&uses));
                let Some(replacement) = mask.and_then(|mask| load.narrowed(mask)) else { continue };
                if let Some((pragma, _)) = pragma {
                    edits.push((crate::text::span_of(text, pragma).range(), String::new()));
                }
                edits.push((instruction.span.start as usize..instruction.span.end as usize, replacement));
            }
            _ => {}
        }
    }
    edits
}

fn used_bytes(pragma: &str) -> Option<u64> {
    let digits = pragma.split_once(PRAGMA)?.1.split_once('"')?.0.trim();
    digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
}

/// The access and the type of a load or a store of a thread's own elements.
fn plain_access(instruction: &Instruction, effect: Effect) -> Option<(Access, Type)> {
    let candidates = isa::candidates(instruction.opcode, &instruction.modifiers);
    let decoded = candidates.first().filter(|decoded| decoded.mismatch.is_none())?;
    let access = decoded.accesses().next()?;
    let is_plain = access.effect == effect && matches!(access.extent, Extent::Elements { .. });
    is_plain.then_some((access, decoded.element_type()?))
}

/// What a function does with its registers.
#[derive(Default)]
struct Uses<'a> {
    mentions: HashMap<&'a str, usize>,
    /// The most bytes of each that one store writes.
    stored: HashMap<&'a str, usize>,
}

impl<'a> Uses<'a> {
    fn new(body: &[Statement<'a>]) -> Self {
        let mut uses = Self::default();
        for statement in body {
            let Statement::Instruction(instruction) = statement else { continue };
            for name in instruction.operands.iter().flat_map(names) {
                *uses.mentions.entry(name).or_default() += 1;
            }
            if let [Operand::Address(_), values, ..] = &instruction.operands[..]
                && let Some((_, ty)) = plain_access(instruction, Effect::Write)
            {
                let bytes = ty.bytes() as usize;
                for name in values.elements().iter().filter_map(Operand::as_name) {
                    let most = uses.stored.entry(name).or_default();
                    *most = bytes.max(*most);
                }
            }
        }
        uses
    }
}

/// A load in the form that compilers write.
struct Load<'i, 'a> {
    instruction: &'i Instruction<'a>,
    targets: &'i [Operand<'a>],
    base: &'a str,
    offset: i64,
    ty: &'a str,
    element: usize,
    is_read_only: bool,
}

impl<'i, 'a> Load<'i, 'a> {
    fn new(instruction: &'i Instruction<'a>) -> Option<Self> {
        let [targets, Operand::Address(address), ..] = &instruction.operands[..] else { return None };
        let (base, offset) = match address[..] {
            [Operand::Name(base)] => (base, 0),
            [Operand::Offset(base, offset)] => (base, offset),
            _ => return None,
        };
        let (access, ty) = plain_access(instruction, Effect::Read)?;
        let element = ty.bytes() as usize;
        let is_read_only = access.proxy == Proxy::Texture;
        let load = Self { instruction, targets: targets.elements(), base, offset, ty: ty.name, element, is_read_only };
        let is_plain =
            instruction.guard.is_none() && access.space != Space::Param && !load.targets.contains(&Operand::Name(base));
        (is_plain && (2..=32).contains(&load.size()) && offset.checked_add(32).is_some()).then_some(load)
    }

    fn size(&self) -> usize {
        self.element * self.targets.len()
    }

    /// The mask of the first `bytes(register)` bytes of each element.
    fn mask(&self, bytes: impl Fn(&str) -> usize) -> u64 {
        let counts = self.targets.iter().map(|target| target.as_name().map_or(0, &bytes).min(self.element));
        counts.enumerate().fold(0, |mask, (index, count)| mask | ones(count) << (index * self.element))
    }

    fn bytes_stored(&self, uses: &Uses<'_>) -> u64 {
        self.mask(|name| uses.stored.get(name).copied().unwrap_or(0))
    }

    /// For a load of read-only memory, the mask of the elements whose registers are read.
    fn bytes_read(&self, uses: &Uses<'_>) -> Option<u64> {
        let mask = self.mask(|name| if uses.mentions[name] > 1 { self.element } else { 0 });
        (self.is_read_only && mask != 0).then_some(mask)
    }

    /// `None` if all its bytes are used.
    fn narrowed(&self, mask: u64) -> Option<String> {
        if mask & ones(self.size()) == ones(self.size()) {
            return None;
        }
        let mut text =
            "{ .reg .b64 %softwarp_byte, %softwarp_sum; .reg .b32 %softwarp_low; .reg .pred %softwarp_p;".to_owned();
        // The hardware wants the whole load aligned, so where it is not, it is still made and found at fault. The
        // compiler has seen to that for a variable.
        if self.base.starts_with('%') {
            let low = "%softwarp_low";
            let last = self.size() - 1;
            write!(
                text,
                " cvt.u32.u32 {low}, {}; add.u32 {low}, {low}, {}; and.b32 {low}, {low}, {last}; \
                 setp.ne.u32 %softwarp_p, {low}, 0; @%softwarp_p {}",
                self.base,
                self.offset as usize & last,
                self.instruction
            )
            .ok()?;
        }
        for (target, place) in self.targets.iter().zip((0..).step_by(self.element)) {
            let used = mask >> place & ones(self.element);
            if used == 0 || *target == Operand::Sink {
                continue;
            }
            if used == ones(self.element) || self.element > 8 || !self.ty.starts_with(['u', 'b']) {
                write!(text, " {}", self.part(self.ty, target.clone(), place)).ok()?;
                continue;
            }
            text += " mov.b64 %softwarp_sum, 0;";
            for byte in (0..self.element).filter(|byte| used >> byte & 1 != 0) {
                write!(
                    text,
                    " {} shl.b64 %softwarp_byte, %softwarp_byte, {}; or.b64 %softwarp_sum, %softwarp_sum, %softwarp_byte;",
                    self.part("u8", Operand::Name("%softwarp_byte"), place + byte),
                    8 * byte
                )
                .ok()?;
            }
            write!(text, " cvt.u{}.u64 {target}, %softwarp_sum;", 8 * self.element).ok()?;
        }
        Some(text + " }")
    }

    /// The same kind of load, of one `ty` that lies `place` bytes in.
    fn part(&self, ty: &'a str, target: Operand<'a>, place: usize) -> Instruction<'a> {
        let mut part = self.instruction.clone();
        part.modifiers.retain(|&name| name != self.ty && !matches!(name, "v2" | "v4" | "v8"));
        part.modifiers.push(ty);
        part.operands[0] = target;
        part.operands[1] = Operand::Address(vec![Operand::Offset(self.base, self.offset + place as i64)]);
        part
    }
}

fn ones(count: usize) -> u64 {
    (1 << count) - 1
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The loads that take the place of those in `body`.
    fn loads(body: &str) -> Option<Vec<String>> {
        let text = format!(".version 8.3 .target sm_90\n.entry k() {{\n{body}\nret;\n}}");
        let narrowed = narrow(&Module::index(text.as_str()).unwrap())?;
        assert_eq!(narrowed.lines().position(|line| line == "ret;"), text.lines().position(|line| line == "ret;"));
        assert!(!narrowed.contains(PRAGMA));
        Some(narrowed.split(';').map(str::trim).filter(|part| part.contains("ld.")).map(str::to_owned).collect())
    }

    #[test]
    fn only_the_used_elements_are_loaded() {
        let found = loads(".pragma \"used_bytes_mask 0xf0f\";\nld.shared.v4.u32 {%a, %b, %c, %d},\n[tile+16];");
        assert_eq!(found.unwrap(), ["ld.shared.u32 %a, [tile+16]", "ld.shared.u32 %c, [tile+24]"]);
    }

    #[test]
    fn part_of_an_element_is_loaded_by_bytes() {
        let found = loads(".pragma \"used_bytes_mask 6\"; ld.shared.b32 %a, [tile];");
        assert_eq!(found.unwrap(), ["ld.shared.u8 %softwarp_byte, [tile+1]", "ld.shared.u8 %softwarp_byte, [tile+2]"]);
    }

    #[test]
    fn bytes_that_are_stored_again_are_loaded() {
        let load = ".pragma \"used_bytes_mask 0xf1\"; ld.shared.v2.u32 {%a, %b}, [tile];";
        assert_eq!(loads(&format!("{load} st.global.v2.u32 [%p], {{%a, %b}};")), None);
        let found = loads(&format!("{load} st.global.u8 [%p], %a;"));
        assert_eq!(found.unwrap(), ["ld.shared.u8 %softwarp_byte, [tile+0]", "ld.shared.u32 %b, [tile+4]"]);
    }

    #[test]
    fn read_only_loads_lose_the_registers_that_nothing_reads_and_must_still_be_aligned() {
        let found = loads("ld.global.nc.v2.f32 {%a, %b}, [%p+8]; add.f32 %c, %a, %a;");
        let expected = ["@%softwarp_p ld.global.nc.v2.f32 {%a, %b}, [%p+8]", "ld.global.nc.f32 %a, [%p+8]"];
        assert_eq!(found.unwrap(), expected);
    }

    #[test]
    fn other_loads_stay() {
        for body in [
            "// .pragma \"used_bytes_mask 7\";\nld.global.v4.u8 {%a, %b, %c, %d}, [%p]; add.u16 %e, %a, %a;",
            ".pragma \"used_bytes_mask 15\"; ld.shared.v2.u32 {%p, %b}, [%p];",
            "ld.global.nc.v2.f32 {%a, %b}, [%p]; add.f32 %c, %a, %b;",
        ] {
            assert_eq!(loads(body), None, "{body}");
        }
    }
}
