//! What copies and fills do to the record of written bytes, and the calls that overrun or outlive a buffer.

use softwarp_findings::words::counted;
use softwarp_findings::{Finding, Kind, Role};
use softwarp_protocol::events::{CopyInfo, MemoryKind, Region};

use crate::footprint::runs;
use crate::{Buffer, Buffers, CallSite};

/// A shorter run of unwritten bytes in a copy to the host is taken for a struct's padding.
const SMALLEST_GAP: u64 = 16;

pub(crate) fn mark_written(buffers: &Buffers, region: &Region) {
    let Some(buffer) = buffers.holding(region.address) else { return };
    let Some(written) = &buffer.written else { return };
    for run in runs(region) {
        written.set(buffer.offsets(run));
    }
}

/// Moves the state of each byte along with it, and objects if bytes without a value reach the host.
pub(crate) fn copy(buffers: &Buffers, copy: &CopyInfo, site: &CallSite) -> Option<Finding> {
    let source = buffers.holding(copy.source.address).filter(|source| !source.is_initialised());
    let Some((source, written)) = source.as_ref().and_then(|source| Some((source, source.written.as_ref()?))) else {
        mark_written(buffers, &copy.target);
        return None;
    };
    let row = |start: u64| source.offsets(start..start + copy.source.width);
    if matches!(copy.target_kind, None | Some(MemoryKind::Pinned | MemoryKind::Registered)) {
        let mut gaps = copy.source.rows().flat_map(|start| written.gaps(row(start)));
        let gap = gaps.find(|gap| source.is_tensor() || gap.end - gap.start >= SMALLEST_GAP)?;
        let message = format!("a copy to the host reads bytes that were never written, in {}", source.describe(1));
        let finding = Finding::new(Kind::UninitializedRead, message)
            .label(Role::Fault, site.trace(), format!("bytes {} to {} have no value", gap.start, gap.end - 1))
            .help(unless_tensor(
                source,
                "check that the grid covers every element, or clear the buffer with `cudaMemset`",
            ));
        let finding = source.spoiled_by.get().into_iter().fold(finding, |finding, load| {
            finding.label(Role::Fault, load.clone(), "a kernel moved bytes that were never written from here into it")
        });
        return Some(source.explain(finding));
    }
    let target = buffers.holding(copy.target.address)?;
    let target_written = target.written.as_ref()?;
    for (from, to) in copy.source.rows().zip(copy.target.rows()) {
        let gaps: Vec<_> = written.gaps(row(from)).collect();
        let moved = |offset: u64| to + (source.start() + offset - from);
        target_written.set(target.offsets(to..to + copy.target.width));
        for gap in gaps {
            target_written.clear(target.offsets(moved(gap.start)..moved(gap.end)));
        }
    }
    None
}

/// A library computes with every byte of its operands.
pub(crate) fn operand(buffers: &Buffers, call: &str, region: &Region, site: &CallSite) -> Option<Finding> {
    let buffer = buffers.holding(region.address)?;
    let written = buffer.written.as_ref()?;
    let gap = runs(region).find_map(|run| written.gaps(buffer.offsets(run)).next())?;
    let message = format!("`{call}` reads bytes that were never written, in {}", buffer.describe(1));
    let finding = Finding::new(Kind::UninitializedRead, message)
        .label(Role::Fault, site.trace(), format!("bytes {} to {} have no value", gap.start, gap.end - 1))
        .help(unless_tensor(
            &buffer,
            "fill every operand first; a result that is scaled by a nonzero `beta` is an operand too",
        ));
    Some(buffer.explain(finding))
}

/// The advice on bytes that were never written.
fn unless_tensor(buffer: &Buffer, help: &'static str) -> &'static str {
    if buffer.is_tensor() { "check that the grid covers every element, or start from `torch.zeros`" } else { help }
}

/// What is wrong with a copy, fill or library call that does not lie within the live buffer in which it starts.
pub(crate) fn misuse(buffer: &Buffer, region: &Region, write: bool, site: &CallSite) -> Option<Finding> {
    let verb = if write { "writes" } else { "reads" };
    let offset = region.address - buffer.start();
    let span = region.span();
    let deed = format!("{verb} {}, from byte {offset} on", counted(span, "byte"));
    let excess = offset.saturating_add(span).saturating_sub(buffer.size());
    if buffer.is_freed() || (excess == 0 && buffer.freed_at().is_some()) {
        let finding = Finding::new(Kind::UseAfterFree, format!("a call {verb} freed memory: {}", buffer.describe(1)))
            .label(Role::Fault, site.trace(), deed)
            .help("free the buffer after its last use, and update every copy of the pointer");
        return Some(buffer.explain_freed(finding));
    }
    let message = format!("a call {verb} {} past the end of {}", counted(excess, "byte"), buffer.describe(1));
    let finding = Finding::new(Kind::OutOfBounds, message)
        .label(Role::Fault, site.trace(), deed)
        .help("give the call and the allocation the same size, both in bytes");
    (excess > 0).then(|| buffer.explain(finding))
}

pub fn freed_twice(buffer: &Buffer, site: &CallSite) -> Finding {
    let finding = Finding::new(Kind::UseAfterFree, format!("second free of {}", buffer.describe(1)))
        .label(Role::Fault, site.trace(), "freed again here")
        .help("give the buffer one owner: an object that frees it must not be copied");
    buffer.explain_freed(finding)
}

pub(crate) fn leak(buffer: &Buffer) -> Finding {
    let free = match buffer.allocation.kind {
        MemoryKind::Pinned => "cudaFreeHost",
        MemoryKind::StreamOrdered => "cudaFreeAsync",
        _ if buffer.on_heap => "free",
        _ => "cudaFree",
    };
    Finding::new(Kind::Leak, format!("{} is never freed", buffer.describe(1)))
        .label(Role::Fault, buffer.origin.trace(), "allocated here")
        .help(format!("call `{free}` after its last use"))
}
