//! `fence` and `membar`.

use softwarp_ir::{Op, Ordering, Scope};

use crate::{Context, Error, Instruction, Result};

/// Modifiers that narrow a fence to some kinds of access. Ordering every kind is as good.
const RESTRICTIONS: &[&str] = &["mbarrier_init", "sync_restrict::shared::cta", "sync_restrict::shared::cluster"];

pub(super) fn fence(cx: &Context, inst: &mut Instruction) -> Result<()> {
    inst.ignore(RESTRICTIONS);
    let ordering = inst.ordering().unwrap_or(Ordering::AcquireRelease);
    let scope = inst.scope().ok_or_else(|| Error::malformed("a scope is missing"))?;
    cx.emit(Op::Fence(ordering, scope), &[], &[]);
    Ok(())
}

pub(super) fn membar(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let scope = inst.require(&[("cta", Scope::Block), ("gl", Scope::Device), ("sys", Scope::System)])?;
    cx.emit(Op::Fence(Ordering::SequentiallyConsistent, scope), &[], &[]);
    Ok(())
}

/// Every proxy sees the same memory here, so only a fence that also orders threads has anything to do.
pub(super) fn proxy(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let kinds = [("alias", false), ("async", false), ("async::generic", true), ("tensormap::generic", true)];
    let orders_threads = inst.require(&kinds)?;
    inst.space();
    if orders_threads { fence(cx, inst) } else { Ok(()) }
}
