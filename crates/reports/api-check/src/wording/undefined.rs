//! Uses of values that came from unwritten memory, from a lane outside a shuffle, or from a division by zero.

use softwarp_findings::{Finding, Kind, Role, Trace};
use softwarp_protocol::events::MemoryKind as AllocationKind;

use super::memory::{Memory, MemoryKind};
use crate::Buffer;

/// `cudaMallocPitch` pads each row to a multiple of this many bytes.
const PITCH_ALIGNMENT: u64 = 512;

const NEVER_WRITTEN: &str = "use of memory that was never written";
const READ_HERE: &str = "the value is read here";
const INITIALISE: &str = "a local array starts undefined: give it an initialiser, such as `= {}`";
const FILL_FIRST: &str = "new device memory is not cleared: fill it first, with `cudaMemset` or a copy";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Usage {
    Branch,
    Address,
    Atomic,
    Store,
    Print,
}

impl Usage {
    /// What the thread does with the value.
    pub fn deed(self) -> &'static str {
        match self {
            Self::Branch => "branches on it",
            Self::Address => "makes an address of it",
            Self::Atomic => "uses it in an atomic operation",
            Self::Store => "stores a result that depends on it",
            Self::Print => "prints it",
        }
    }
}

pub enum Origin {
    Shuffle,
    Division,
    /// Somewhere in a local array.
    Local,
    /// `place` is the memory and the address, if they are known.
    Load {
        in_shared: bool,
        place: Option<(Memory, u64)>,
        element: u64,
    },
}

/// `traces` are where the value came from, and where it is used.
pub fn undefined(origin: Origin, [source, site]: [Trace; 2], thread: &str, usage: Usage) -> Finding {
    let deed = usage.deed();
    let places = |finding: Finding, text: &str| {
        finding.label(Role::Fault, source, text).label(Role::Context, site, format!("{thread} {deed}"))
    };
    if matches!(origin, Origin::Division) {
        let finding = Finding::new(Kind::DivisionByZero, "use of the result of an integer division by zero")
            .help("test the divisor first: a GPU does not trap, and goes on with a meaningless value");
        return places(finding, "the divisor is 0 here");
    }
    if matches!(origin, Origin::Local) {
        return places(Finding::new(Kind::UninitializedRead, NEVER_WRITTEN).help(INITIALISE), READ_HERE);
    }
    let Origin::Load { in_shared, place, element } = origin else {
        let finding = Finding::new(Kind::WarpMask, "use of a value that was shuffled from a lane outside the mask")
            .help("keep every lane of the warp alive with a neutral value, or ignore what absent lanes give");
        return places(finding, "the source lane takes no part in this shuffle, so the value is undefined");
    };
    let position = place.as_ref().map(|(memory, address)| format!(": {}", memory.position(*address, element)));
    let help = match &place {
        _ if in_shared => "shared memory starts undefined: write every element that is read, spare ones too".to_owned(),
        Some((Memory { kind: MemoryKind::Local, .. }, _)) => INITIALISE.to_owned(),
        Some((Memory { kind: MemoryKind::Buffer(buffer), .. }, address)) => buffer_help(buffer, *address),
        _ => FILL_FIRST.to_owned(),
    };
    let message = format!("{NEVER_WRITTEN}{}", position.unwrap_or_default());
    let finding = places(Finding::new(Kind::UninitializedRead, message).help(help), READ_HERE);
    match place {
        Some((memory, _)) => memory.explain(finding),
        None => finding,
    }
}

fn buffer_help(buffer: &Buffer, address: u64) -> String {
    if matches!(buffer.allocation.kind, AllocationKind::Pinned | AllocationKind::Managed) {
        return "new pinned or managed memory is not cleared, and a cast runs no constructor: write it first"
            .to_owned();
    }
    match padded_rows(buffer) {
        Some((width, pitch)) if (address - buffer.start()) % pitch >= width => format!(
            "this is the padding after a row: each has {width} bytes and starts {pitch} after the last, so skip the rest"
        ),
        _ => FILL_FIRST.to_owned(),
    }
}

/// The width and the pitch of the rows, if what has been written looks like memory from `cudaMallocPitch`.
fn padded_rows(buffer: &Buffer) -> Option<(u64, u64)> {
    let mut gaps = buffer.written.as_ref()?.gaps(0..buffer.size());
    let first = gaps.next()?;
    let pitch = first.end;
    let is_padding = first.start != 0 && first.start.next_multiple_of(PITCH_ALIGNMENT) == pitch;
    let repeats = gaps.next()? == (pitch + first.start..2 * pitch);
    (is_padding && repeats).then_some((first.start, pitch))
}
