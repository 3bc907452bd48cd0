//! The end of a copy that lies in the program's own memory.

use softwarp_findings::words::{counted, sized};
use softwarp_findings::{CallSite, Finding, Kind, Role};
use softwarp_inspect::heap::Misuse;
use softwarp_protocol::events::Region;

/// `in_graph` says that the copy is a node of a graph that is being launched.
pub(crate) fn describe(misuse: &Misuse, region: &Region, write: bool, in_graph: bool) -> Finding {
    let verb = if write { "writes" } else { "reads" };
    let bytes = counted(region.span(), "byte");
    let site = CallSite::here().trace();
    match misuse {
        Misuse::Overrun(block) => {
            let size = sized(block.end - block.start, "byte");
            let action = format!("{verb} {bytes} on the host, from byte {} on", region.address - block.start);
            Finding::new(Kind::OutOfBounds, format!("a copy {verb} past the end of {size} block of host memory"))
                .label(Role::Fault, site, action)
                .note("`malloc` and `new` round sizes up, so the program may have asked for a little less")
                .help("give the copy and the host's allocation the same size, both in bytes")
        }
        Misuse::LeavesMapping => {
            Finding::new(Kind::OutOfBounds, format!("a copy {verb} past the end of the host's memory"))
                .label(Role::Fault, site, format!("{verb} {bytes} on the host, not all of which are mapped"))
                .help("give the copy and the host's array the same size, both in bytes")
        }
        Misuse::Freed if in_graph => {
            Finding::new(Kind::UseAfterFree, format!("a copy in a graph {verb} host memory that has been freed"))
                .label(Role::Fault, site, format!("this launch {verb} {bytes} there"))
                .help("a graph keeps the address and not the bytes: keep the memory for as long as it is launched")
        }
        Misuse::Freed => Finding::new(Kind::UseAfterFree, format!("a copy {verb} host memory that has been freed"))
            .label(Role::Fault, site, format!("{verb} {bytes} there"))
            .help("take the pointer again after a container has grown, and free the memory after its last use"),
    }
}
