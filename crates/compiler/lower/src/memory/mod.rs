//! Loads, stores, atomics, fences, and the instructions that work on addresses.

mod access;
mod atomic;
mod fence;
mod hints;
mod pointer;

use softwarp_ptx::ast::Operand;

use crate::{Instruction, Opcodes, Result};

pub(crate) const OPCODES: Opcodes = &[
    ("ld", access::load),
    ("ldu", access::load),
    ("st", access::store),
    ("atom", atomic::atom),
    ("red", atomic::red),
    ("fence", fence::fence),
    ("fence.proxy", fence::proxy),
    ("membar", fence::membar),
    ("membar.proxy", fence::proxy),
    ("cvta", pointer::cvta),
    ("isspacep", pointer::isspacep),
    ("mapa", pointer::mapa),
    ("getctarank", pointer::getctarank),
    ("alloca", pointer::alloca),
    ("stacksave", pointer::stacksave),
    ("stackrestore", pointer::stackrestore),
    ("prefetch", hints::prefetch),
    ("prefetchu", hints::prefetch),
    ("applypriority", hints::cache_lines),
    ("discard", hints::cache_lines),
    ("createpolicy", hints::createpolicy),
];

/// Modifiers that only say how to use the caches.
const CACHE_HINTS: &[&str] = &[
    "ca",
    "cg",
    "cs",
    "lu",
    "nc",
    "wb",
    "wt",
    "L1::evict_normal",
    "L1::evict_unchanged",
    "L1::evict_first",
    "L1::evict_last",
    "L1::no_allocate",
    "L2::evict_normal",
    "L2::evict_unchanged",
    "L2::evict_first",
    "L2::evict_last",
    "L2::64B",
    "L2::128B",
    "L2::256B",
];

/// The `N` operands, without the cache policy that may follow them.
fn operands_before_policy<'a, const N: usize>(inst: &mut Instruction<'a>) -> Result<&'a [Operand<'a>; N]> {
    if inst.flag("L2::cache_hint") && inst.operands.len() == N + 1 {
        inst.operands = &inst.operands[..N];
    }
    inst.operands()
}
