//! Instructions that only steer the caches, of which there are none here. They never fault.

use softwarp_ir::Type;
use softwarp_ptx::Scalar;

use super::CACHE_HINTS;
use crate::{Context, Instruction, Result};

pub(super) fn prefetch(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ignore(CACHE_HINTS);
    inst.ignore(&["L1", "L2", "tensormap"]);
    let [a] = inst.operands()?;
    cx.address(a, inst.space()).map(drop)
}

/// `applypriority`, and `discard`, after which the lines may hold anything, their old contents included.
pub(super) fn cache_lines(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ignore(&["L2", "L2::evict_normal"]);
    let [a, _size] = inst.operands()?;
    cx.address(a, inst.space()).map(drop)
}

/// A policy is opaque, and no instruction looks at it.
pub(super) fn createpolicy(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ignore(CACHE_HINTS);
    inst.ignore(&["range", "fractional", "cvt", "global", "L2", "b64"]);
    let ([d], _) = inst.leading_operands()?;
    cx.write(d, Scalar::B64, cx.constant(Type::B64, 0))
}
