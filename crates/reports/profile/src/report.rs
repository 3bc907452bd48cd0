//! A finished profile, in the shape of its JSON.
//!
//! On a card without measured rates no time is estimated. Such a time is [`UNKNOWN`](crate::model::UNKNOWN).

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use softwarp_card::occupancy::Occupancy;
use softwarp_protocol::events::Arithmetic;

use crate::advice::Advice;
use crate::model::{Bound, Demand, Estimate, Model};
use crate::record::Direction;
use crate::timeline::Timeline;
use crate::units::is_unknown;
use crate::work::{Line, Place, Resources, Shape};
use crate::{Counters, Work};

pub const VERSION: u32 = 1;

/// The launches that a report lists one by one. [`Report::kernels`] sums all of them.
pub const MAX_LISTED_LAUNCHES: usize = 100_000;

/// The launches that are listed with their counts for each line.
pub const MAX_DETAILED_LAUNCHES: usize = 1000;

/// The autotuning candidates that a report lists.
pub const MAX_CANDIDATES: usize = 1000;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub version: u32,
    /// The [revision](crate::model::REVISION) of the model that made the estimates.
    pub time_model: u32,
    /// What the user ran, for titles.
    pub program: String,
    #[serde(rename = "card", serialize_with = "describe_card")]
    pub model: Arc<Model>,
    pub timing: Timing,
    /// Why the program did not end normally, in words that follow "The program".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abnormal_end: Option<String>,
    /// What a GPU ran without counting or timing it, a sentence each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// In the order of their API calls.
    pub launches: Vec<Launch>,
    /// The launches past [`MAX_LISTED_LAUNCHES`].
    pub unlisted_launches: u64,
    /// The launches outside the window, which nothing here includes.
    pub skipped_launches: u64,
    /// The launches that faulted or had not ended when the program did. Their counts are partial or absent.
    pub incomplete_launches: u64,
    /// The launches of which only some blocks ran.
    pub sampled_launches: u64,
    /// What starting the launches and the library calls adds to their estimates.
    #[serde(skip)]
    pub starting_ms: f64,
    /// The launches that an autotuner tried, in its order. Nothing else here includes them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Candidate>,
    /// Longest first.
    pub kernels: Vec<KernelTotal>,
    /// Calls to cuBLAS and its like, longest first.
    pub libraries: Vec<LibraryTotal>,
    pub copies: Vec<CopyTotal>,
    /// Largest stake first.
    pub advice: Vec<Advice>,
    pub timeline: Timeline,
}

/// Where the times called `ms` come from.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "source", rename_all = "snake_case")]
pub enum Timing {
    Estimate {
        device: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        median_error: Option<f64>,
    },
    /// The card's rates are not known, so the report has no times.
    Unknown { device: String },
    /// `method` says how, in words that follow "measured".
    Measured { device: String, method: String },
}

#[derive(Clone, Debug, Serialize)]
pub struct Launch {
    #[serde(flatten)]
    pub summary: Arc<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines: Option<Arc<[Line]>>,
}

/// A launch that an autotuner tried.
#[derive(Clone, Debug, Serialize)]
pub struct Candidate {
    #[serde(flatten)]
    pub summary: Summary,
    /// The values of the tuned parameters, if the autotuner told them.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub configuration: String,
    pub chosen: bool,
    /// Of the kernel's code.
    #[serde(skip)]
    pub digest: u64,
}

/// One launch as a whole.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub kernel: String,
    #[serde(flatten)]
    pub shape: Shape,
    #[serde(serialize_with = "Counters::serialize_totals")]
    pub counters: Counters,
    #[serde(flatten)]
    pub resources: Option<Resources>,
    pub occupancy: Occupancy,
    /// How many times the device could be filled with the blocks.
    pub waves: f64,
    /// An estimate of the bytes of global memory that it reads and writes, each counted once.
    pub distinct_bytes: u64,
    #[serde(skip_serializing_if = "is_unknown")]
    pub estimated_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound: Option<Bound>,
    /// The estimated time that each resource would need alone, largest first.
    pub bounds: Vec<BoundTime>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
    /// How many blocks ran, if the counts are extrapolated from them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampled_blocks: Option<u64>,
    /// Whether its blocks wait for asynchronous copies.
    #[serde(skip)]
    pub is_pipelined: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct BoundTime {
    pub bound: Bound,
    pub estimated_ms: f64,
}

/// All the launches of one kernel.
#[derive(Clone, Debug, Serialize)]
pub struct KernelTotal {
    pub kernel: String,
    pub place: Option<Place>,
    pub launches: u64,
    #[serde(skip_serializing_if = "is_unknown")]
    pub ms: f64,
    #[serde(skip_serializing_if = "is_unknown")]
    pub estimated_ms: f64,
    #[serde(serialize_with = "Counters::serialize_totals")]
    pub counters: Counters,
    pub lines: Vec<Line>,
    pub longest: Launch,
}

/// The calls of one routine that have the same type and bound.
#[derive(Clone, Debug, Serialize)]
pub struct LibraryTotal {
    pub routine: String,
    pub arithmetic: Arithmetic,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound: Option<Bound>,
    pub calls: u64,
    #[serde(skip_serializing_if = "is_unknown")]
    pub ms: f64,
    #[serde(skip_serializing_if = "is_unknown")]
    pub estimated_ms: f64,
    pub operations: u64,
    /// The sizes of the operands that they read and write, once for each pass of a transform.
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct CopyTotal {
    pub direction: Direction,
    pub pageable: bool,
    pub copies: u64,
    pub bytes: u64,
    #[serde(skip_serializing_if = "is_unknown")]
    pub ms: f64,
}

fn describe_card<S: Serializer>(model: &Model, serializer: S) -> Result<S::Ok, S::Error> {
    let card = &model.card;
    let description = serde_json::json!({
        "name": card.name,
        "model": card.model,
        "capability": card.capability(),
        "multiprocessors": card.multiprocessors(),
    });
    description.serialize(serializer)
}

impl Report {
    /// Each stands once, however many processes met it.
    pub fn set_gaps<'a>(&mut self, gaps: impl Iterator<Item = &'a str>) {
        let mut seen = BTreeSet::new();
        self.gaps = gaps.filter(|gap| seen.insert(*gap)).map(str::to_owned).collect();
    }

    pub fn has_times(&self) -> bool {
        !matches!(self.timing, Timing::Unknown { .. })
    }

    pub fn launch_count(&self) -> u64 {
        self.launches.len() as u64 + self.unlisted_launches
    }

    pub fn kernel_ms(&self) -> f64 {
        self.kernels.iter().fold(0.0, |sum, kernel| sum + kernel.ms)
    }

    pub fn library_calls(&self) -> u64 {
        self.libraries.iter().map(|total| total.calls).sum()
    }

    pub fn library_ms(&self) -> f64 {
        self.libraries.iter().fold(0.0, |sum, total| sum + total.ms)
    }

    pub fn copy_ms(&self) -> f64 {
        self.copies.iter().fold(0.0, |sum, copies| sum + copies.ms)
    }
}

impl LibraryTotal {
    /// Operations for each byte, if the routine says how many it does.
    pub fn intensity(&self) -> Option<f64> {
        (self.operations > 0).then(|| self.operations as f64 / self.bytes.max(1) as f64)
    }
}

impl Launch {
    pub fn ms(&self) -> f64 {
        self.measured_ms.unwrap_or(self.summary.estimated_ms)
    }
}

impl Summary {
    pub(crate) fn new(work: &Work, demand: &Demand<'_>, estimate: &Estimate) -> Self {
        let model = demand.model;
        let bounds = if model.estimates_time() { estimate.bounds.as_slice() } else { &[] };
        Self {
            kernel: work.kernel.name.clone(),
            shape: demand.shape,
            counters: demand.counters.clone(),
            resources: demand.resources,
            occupancy: demand.occupancy(),
            waves: demand.waves(),
            distinct_bytes: demand.distinct_bytes() as u64,
            estimated_ms: model.shown(estimate.us / 1000.0),
            bound: bounds.first().map(|&(bound, _)| bound),
            bounds: bounds.iter().map(|&(bound, us)| BoundTime { bound, estimated_ms: us / 1000.0 }).collect(),
            incomplete: work.incomplete,
            sampled_blocks: work.sampled_blocks,
            is_pipelined: work.pipeline.waits > 0,
        }
    }
}
