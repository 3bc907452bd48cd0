//! The pieces of work that streams run.

use serde::{Deserialize, Serialize};

use super::{Allocation, MemoryKind, Region};

/// Never reused within a process. The branches of a graph run in streams of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub u64);

/// A piece of work, which also stands for all earlier work of its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkId {
    pub stream: StreamId,
    /// Counts from 1 in each stream.
    pub sequence: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct WorkInfo<'a> {
    pub id: WorkId,
    pub device: u32,
    /// Whether it is a node of a graph.
    pub in_graph: bool,
    pub kind: WorkKind<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum WorkKind<'a> {
    Launch(LaunchInfo<'a>),
    Copy(CopyInfo),
    Fill(Region),
    HostFunction,
    Library(LibraryInfo<'a>),
    /// The start of a stream-ordered allocation's life. A graph's allocation lives once for each launch.
    Allocate(&'a Allocation),
    /// The end of it.
    Free(&'a Allocation),
    /// Work that only orders other work: recording an event, waiting for one, an empty node.
    Marker,
}

#[derive(Clone, Copy, Debug)]
pub struct LaunchInfo<'a> {
    /// The name in the PTX, mangled as the compiler left it.
    pub kernel: &'a str,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub cooperative: bool,
    /// Whether the kernel is allowed to start before the kernel in front of it has ended.
    pub early_start: bool,
    pub static_shared: u32,
    pub dynamic_shared: u32,
    /// The arguments, laid out as the kernel's parameters are.
    pub arguments: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub struct CopyInfo {
    pub source: Region,
    /// Has the source's width, height and depth.
    pub target: Region,
    /// `None` for pageable host memory, which the program may reuse as soon as the call returns.
    pub source_kind: Option<MemoryKind>,
    pub target_kind: Option<MemoryKind>,
}

/// A call to a library, such as cuBLAS, that runs in stream order.
#[derive(Clone, Copy, Debug)]
pub struct LibraryInfo<'a> {
    pub name: &'a str,
    /// Floating-point or integer operations.
    pub flops: u64,
    pub arithmetic: Arithmetic,
    /// How many more times than once its data goes through memory.
    pub extra_passes: u32,
    pub reads: &'a [Region],
    pub writes: &'a [Region],
}

/// What a library's call multiplies, which decides how fast a card does it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arithmetic {
    /// On 32 bits or more.
    #[default]
    Full,
    Tf32,
    Bits16,
    Bits8,
}

impl Arithmetic {
    pub fn on_elements(bytes: usize) -> Self {
        match bytes {
            1 => Self::Bits8,
            2 => Self::Bits16,
            _ => Self::Full,
        }
    }
}
