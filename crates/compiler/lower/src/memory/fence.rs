//! `fence` and `membar`.

use softwarp_ir::intrinsic::transfer::{AsyncOrder, TransferOp};
use softwarp_ir::{Intrinsic, Op, Ordering, Scope, Space};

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

/// Every proxy sees the same memory here, so only a fence that also orders threads has anything to do. A checker is
/// told of those between the generic and the asynchronous proxy.
pub(super) fn proxy(cx: &Context, inst: &mut Instruction) -> Result<()> {
    let kinds = ["alias", "async", "async::generic", "tensormap::generic"].map(|kind| (kind, kind));
    let kind = inst.require(&kinds)?;
    let space = inst.space();
    if kind.ends_with("::generic") {
        fence(cx, inst)?;
    }
    if kind.starts_with("async") && space != Space::Global {
        cx.intrinsic(Intrinsic::Transfer(TransferOp::Order(AsyncOrder::ProxyFence)), &[], &[]);
    }
    Ok(())
}
