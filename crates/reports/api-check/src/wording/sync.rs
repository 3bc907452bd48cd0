//! Barriers and masks that go wrong.

use softwarp_findings::{Finding, Kind, Role, Trace};

pub fn missing_lane(trace: Trace, thread: &str, lane: u32, mask: u32) -> Finding {
    Finding::new(Kind::WarpMask, format!("lane {lane} passes the mask {mask:#010x}, which leaves it out"))
        .label(Role::Fault, trace, format!("{thread} is lane {lane}"))
        .help("every lane that calls a `_sync` function must have its own bit set in the mask")
}

/// Each barrier comes with who waits there.
pub fn divergence(block: &str, barriers: impl IntoIterator<Item = (Trace, String)>) -> Finding {
    let finding = Finding::new(Kind::BarrierDivergence, format!("the threads of {block} wait at different barriers"))
        .help("move the barrier out of the branch or loop, so that every thread reaches the same one");
    barriers.into_iter().fold(finding, |finding, (trace, threads)| finding.label(Role::Fault, trace, threads))
}
