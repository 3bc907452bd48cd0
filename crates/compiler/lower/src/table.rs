//! Which function lowers which opcode.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::{Context, Error, Instruction, Result};

pub(crate) type Lower = fn(&Context, &mut Instruction) -> Result<()>;

/// A family's opcodes. One that goes on with modifiers, like `st.async`, takes the instructions that start with it
/// from any shorter opcode, and its function does not see those modifiers.
pub(crate) type Opcodes = &'static [(&'static str, Lower)];

/// Every family, under the title that the compatibility page gives it.
const FAMILIES: &[(&str, Opcodes)] = &[
    ("Moves", crate::moves::OPCODES),
    ("Memory", crate::memory::OPCODES),
    ("Synchronization", crate::sync::OPCODES),
    ("Arithmetic", crate::arith::integer::OPCODES),
    ("Floating-point functions", crate::arith::float::OPCODES),
    ("Logic and bits", crate::arith::bits::OPCODES),
    ("Comparison and selection", crate::arith::compare::OPCODES),
    ("Conversion", crate::arith::convert::OPCODES),
    ("Video", crate::arith::video::OPCODES),
    ("Tensor cores", crate::matrix::OPCODES),
    ("Asynchronous copies", crate::transfer::OPCODES),
    ("Textures and surfaces", crate::texture::OPCODES),
];

const NEEDS_NEWER_GPU: &str = "this instruction needs a GPU after sm_90; rebuild with `-arch=compute_90`";

/// The instructions of PTX that a kernel is refused for, each with the reason.
pub const REFUSED: &[(&str, &str)] = &[
    ("tcgen05", NEEDS_NEWER_GPU),
    ("clusterlaunchcontrol", NEEDS_NEWER_GPU),
    ("multimem", "multicast memory across GPUs is not supported"),
];

/// The title and the opcodes of each family of supported instructions.
pub fn families() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    let tabled = FAMILIES.iter().map(|(title, opcodes)| (*title, opcodes.iter().map(|(opcode, _)| *opcode).collect()));
    std::iter::once(("Control flow", crate::function::CONTROL_OPCODES.to_vec())).chain(tabled)
}

struct Entry {
    modifiers: Vec<&'static str>,
    lower: Lower,
}

/// For each first word, its entries from the longest to the shortest.
static ENTRIES: LazyLock<FxHashMap<&str, Vec<Entry>>> = LazyLock::new(|| {
    let mut table = FxHashMap::<_, Vec<Entry>>::default();
    for &(opcode, lower) in FAMILIES.iter().flat_map(|(_, opcodes)| *opcodes) {
        let mut words = opcode.split('.');
        let entries = table.entry(words.next().unwrap_or(opcode)).or_default();
        entries.push(Entry { modifiers: words.collect(), lower });
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.modifiers.len()));
    }
    table
});

/// The function for an instruction, and how many of its modifiers belong to the opcode.
pub(crate) fn find(opcode: &str, modifiers: &[&str]) -> Result<(Lower, usize)> {
    let entry = ENTRIES.get(opcode).into_iter().flatten().find(|entry| modifiers.starts_with(&entry.modifiers));
    match (entry, REFUSED.iter().find(|(refused, _)| *refused == opcode)) {
        (Some(entry), _) => Ok((entry.lower, entry.modifiers.len())),
        (None, Some((_, reason))) => Err(Error::unsupported(*reason)),
        (None, None) => Err(Error::malformed("there is no such instruction in PTX for sm_90")),
    }
}
