//! What one launch did, by source line.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use softwarp_findings::{Frame, Libraries};
use softwarp_protocol::events::LaunchInfo;

use crate::Counters;
use crate::rules::{Request, WARP_SIZE, Worst};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub kernel: Kernel,
    pub shape: Shape,
    /// One entry for each place, in order.
    pub lines: Vec<Line>,
    pub locality: Locality,
    /// The part of L1 that the kernel prefers as shared memory, in percent.
    pub carveout: Option<u32>,
    /// Whether the launch faulted or was cut short, so that the counts are of a part of it.
    pub incomplete: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kernel {
    /// Demangled, without the parameter list.
    pub name: String,
    /// Where its code starts.
    pub place: Option<Place>,
    /// `None` if ptxas could not be asked.
    pub resources: Option<Resources>,
    /// The named barriers of a block; 0 if that is not known.
    pub barriers: u32,
}

/// What ptxas reports for each thread of a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    pub registers: u32,
    pub spill_store_bytes: u32,
    pub spill_load_bytes: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Static and dynamic, for each block.
    pub shared_bytes: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub file: Arc<str>,
    pub line: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// `None` for code without line information.
    #[serde(flatten)]
    pub place: Option<Place>,
    pub counters: Counters,
    /// The line's costliest request to each memory that it uses, [normalized](Request::normalized).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worst: Vec<Request>,
}

/// How far a launch's addresses spread, which decides what the caches catch. Unlike counters, these are estimates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Locality {
    /// The distinct sectors that each block loads, summed over the blocks.
    pub block_load_sectors: u64,
    /// The distinct bytes that the launch reads, that it writes, and that it touches at all.
    pub read_bytes: u64,
    pub written_bytes: u64,
    pub working_set_bytes: u64,
    /// Global atomic operations that must take turns, since they crowd on a few addresses.
    pub serial_integer_atomics: u64,
    pub serial_float_atomics: u64,
}

impl Work {
    pub fn totals(&self) -> Counters {
        let mut totals = Counters::default();
        for line in self.lines.iter() {
            totals += &line.counters;
        }
        totals
    }
}

impl Line {
    /// Keeps `request` if it is the costliest to its memory so far.
    pub fn keep_if_worst(&mut self, request: &Request) {
        let mut worst = Worst::default();
        for candidate in self.worst.extract_if(.., |known| known.memory == request.memory).chain([request.clone()]) {
            worst.offer(&candidate, candidate.cost());
        }
        self.worst.extend(worst.into_request());
        self.worst.sort();
    }

    pub fn merge(&mut self, other: &Line) {
        self.counters += &other.counters;
        if self.worst != other.worst {
            for request in other.worst.iter() {
                self.keep_if_worst(request);
            }
        }
    }
}

impl Shape {
    pub fn blocks(&self) -> u64 {
        self.grid.iter().map(|&side| u64::from(side)).product()
    }

    pub fn threads_per_block(&self) -> u32 {
        self.block.iter().product()
    }

    pub fn warps_per_block(&self) -> u32 {
        self.threads_per_block().div_ceil(WARP_SIZE as u32)
    }

    pub fn warps(&self) -> u64 {
        self.blocks().saturating_mul(self.warps_per_block().into())
    }

    /// The lanes that hold a thread in the block's average warp.
    pub fn lanes_per_warp(&self) -> f64 {
        f64::from(self.threads_per_block()) / f64::from(self.warps_per_block().max(1))
    }
}

impl From<&LaunchInfo<'_>> for Shape {
    fn from(launch: &LaunchInfo<'_>) -> Self {
        Self { grid: launch.grid, block: launch.block, shared_bytes: launch.static_shared + launch.dynamic_shared }
    }
}

impl Place {
    /// The innermost of `frames` in the user's own files, or else the innermost of all.
    pub fn among(frames: &[Frame], libraries: &mut Libraries) -> Option<Self> {
        let mut placed = frames.iter().filter(|frame| frame.line > 0);
        let frame = placed.clone().find(|frame| !libraries.own(Path::new(&frame.file))).or(placed.next())?;
        Some(Self { file: frame.file.as_str().into(), line: frame.line })
    }
}

/// As in source code: `<<<(8, 8), 256>>>`.
impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sides = |sides: [u32; 3]| match sides {
            [x, 1, 1] => x.to_string(),
            [x, y, 1] => format!("({x}, {y})"),
            [x, y, z] => format!("({x}, {y}, {z})"),
        };
        write!(formatter, "<<<{}, {}>>>", sides(self.grid), sides(self.block))
    }
}

/// The file's name without its folder, and the line.
impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = Path::new(&*self.file);
        write!(formatter, "{}:{}", path.file_name().map_or(path, Path::new).display(), self.line)
    }
}
