//! Uses of values that came from unwritten memory, or from a lane outside a shuffle.

use softwarp_findings::{Finding, Kind, Role, Trace};

use super::Memory;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Usage {
    Branch,
    Address,
    Atomic,
    Store,
    Print,
    Product,
}

pub enum Origin {
    Shuffle,
    /// `place` is the memory and the address, if they are known.
    Load {
        in_shared: bool,
        place: Option<(Memory, u64)>,
        element: u64,
    },
}

/// `traces` are where the value came from, and where it is used.
pub fn undefined(origin: Origin, [source, site]: [Trace; 2], thread: &str, usage: Usage) -> Finding {
    let deed = match usage {
        Usage::Branch => "branches on it",
        Usage::Address => "makes an address of it",
        Usage::Atomic => "uses it in an atomic operation",
        Usage::Store => "stores a result that depends on it",
        Usage::Print => "prints it",
        Usage::Product => "loads it for a matrix product",
    };
    let places = |finding: Finding, text: &str| {
        finding.label(Role::Fault, source, text).label(Role::Context, site, format!("{thread} {deed}"))
    };
    let Origin::Load { in_shared, place, element } = origin else {
        let finding = Finding::new(Kind::WarpMask, "use of a value that was shuffled from a lane outside the mask")
            .help("keep every lane of the warp alive with a neutral value, or ignore what absent lanes give");
        return places(finding, "the source lane takes no part in this shuffle, so the value is undefined");
    };
    let position = place.as_ref().map(|(memory, address)| format!(": {}", memory.position(*address, element)));
    let help = if in_shared {
        "shared memory starts undefined: write every element that is read, spare ones too"
    } else {
        "new device memory is not cleared: fill it first, with `cudaMemset` or a copy"
    };
    let message = format!("use of memory that was never written{}", position.unwrap_or_default());
    let finding = places(Finding::new(Kind::UninitializedRead, message).help(help), "the value is read here");
    match place {
        Some((memory, _)) => memory.explain(finding),
        None => finding,
    }
}
