//! When each call, copy and kernel would run, given how long each takes and what it must wait for.
//!
//! The host has one clock, which only API calls advance: the program's own computing takes no time. A task starts
//! when it has been submitted, what it follows has ended, and its engine has room.

mod engine;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use softwarp_card::Rates;

use self::engine::Engine;
use crate::model::{Model, Start};
use crate::record::{Direction, Range, Submission, Task, TaskId};

/// The spans that a timeline keeps. Later ones count towards its length only.
pub const MAX_SPANS: usize = 100_000;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Timeline {
    #[serde(skip_serializing_if = "crate::units::is_unknown")]
    pub ms: f64,
    pub tracks: Vec<String>,
    pub spans: Vec<Span>,
    pub omitted_spans: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Span {
    pub name: Arc<str>,
    pub kind: SpanKind,
    /// An index into [`Timeline::tracks`].
    pub track: usize,
    pub start_ms: f64,
    pub ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SpanKind {
    Range,
    Call,
    /// A call in which the host waits for the device.
    Wait,
    Kernel,
    Upload,
    Download,
    /// A fill, or a copy that does not cross the bus.
    Memory,
}

/// What a task asks of its engine.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    pub ms: f64,
    /// The part of the engine that it occupies.
    pub share: f64,
}

impl Load {
    pub fn whole(ms: f64) -> Self {
        Self { ms, share: 1.0 }
    }

    pub fn modelled(task: &Task, start: Start, model: &Model) -> Self {
        let us = match task {
            Task::Copy(transfer) => model.transfer_us(transfer),
            Task::Fill { bytes } => model.fill_us(*bytes),
            Task::Library { flops, bytes, arithmetic, .. } => {
                model.library_call(*flops, *bytes, *arithmetic).launched_us(start, model)
            }
            Task::Launch { .. } => model.rates.launch_us,
            Task::Marker => 0.0,
        };
        Self::whole(us / 1000.0)
    }
}

/// What held a task back.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    /// How much earlier it could have started, but for other streams.
    pub delay_ms: f64,
    /// The stream that it waited for last, if any.
    pub behind: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Track {
    Ranges { depth: usize },
    Host,
    Stream { device: u32, number: usize },
}

#[derive(Default)]
struct Stream {
    /// 0 for the default stream.
    number: usize,
    /// The sequence number and the end of each task, in order.
    ends: Vec<(u64, f64)>,
}

#[derive(Default)]
pub(crate) struct Replay {
    timeline: Timeline,
    tracks: BTreeMap<Track, usize>,
    names: FxHashSet<Arc<str>>,
    host_ms: f64,
    /// The span of the call that the host is in.
    call: Option<usize>,
    streams: FxHashMap<u64, Stream>,
    numbered_streams: usize,
    engines: BTreeMap<(u32, SpanKind), Engine>,
    /// The name, start and depth of each open range, oldest first.
    ranges: Vec<(Range, String, f64, usize)>,
}

impl Replay {
    pub fn end_ms(&self) -> f64 {
        self.timeline.ms
    }

    pub fn call(&mut self, name: &str, rates: &Rates) {
        // nvcc turns `<<<...>>>` into a call of `__cudaLaunchKernel`.
        let name = name.trim_start_matches('_');
        let says = |words: &[&str]| words.iter().any(|word| name.contains(word));
        // The first row that matches decides.
        let costs: [(&[&str], f64); 4] = [
            (&["Async"], rates.enqueue_call_us),
            (&["Malloc", "Alloc"], rates.allocate_call_us),
            (&["Free"], rates.free_call_us),
            (&["Synchronize", "Query", "Event"], rates.synchronize_call_us),
        ];
        let us = costs.into_iter().find(|(words, _)| says(words)).map_or(rates.enqueue_call_us, |(_, us)| us);
        self.call = self.add(Track::Host, name, SpanKind::Call, self.host_ms, us / 1000.0, None);
        self.host_ms += us / 1000.0;
    }

    pub fn submit(&mut self, submission: &Submission, load: Load) -> Placement {
        let TaskId(stream, sequence) = submission.id;
        let own_turn = self.host_ms.max(self.end_of(submission.id));
        let last = submission.after.iter().map(|&id| (self.end_of(id), id.0)).max_by(|a, b| a.0.total_cmp(&b.0));
        let (ready, behind) =
            last.filter(|last| last.0 > own_turn).map_or((own_turn, None), |last| (last.0, Some(last.1)));

        let numbered = &mut self.numbered_streams;
        let number = self.streams.entry(stream).or_insert_with(|| {
            *numbered += usize::from(!submission.default_stream);
            Stream { number: if submission.default_stream { 0 } else { *numbered }, ends: Vec::new() }
        });
        let track = Track::Stream { device: submission.device, number: number.number };

        let mut end = ready;
        if let Some((name, kind, bytes)) = describe(&submission.task) {
            let engine = if kind == SpanKind::Memory { SpanKind::Kernel } else { kind };
            let start = self.engines.entry((submission.device, engine)).or_default().reserve(ready, load);
            self.add(track, name, kind, start, load.ms, bytes);
            end = start + load.ms;
        }
        self.streams.entry(stream).or_default().ends.push((sequence, end));
        // The driver moves pageable memory through a buffer of its own, on the calling thread.
        if matches!(submission.task, Task::Copy(transfer) if transfer.pageable) {
            self.wait(&[submission.id]);
        }
        Placement { delay_ms: ready - own_turn, behind }
    }

    pub fn wait(&mut self, tasks: &[TaskId]) {
        let end = tasks.iter().map(|&id| self.end_of(id)).fold(0.0, f64::max);
        if end > self.host_ms {
            self.host_ms = end;
            if let Some(call) = self.call {
                let span = &mut self.timeline.spans[call];
                span.kind = SpanKind::Wait;
                span.ms = end - span.start_ms;
            }
        }
    }

    pub fn open(&mut self, range: Range, name: String) {
        let depth = self.ranges.last().map_or(0, |(.., depth)| depth + 1);
        self.ranges.push((range, name, self.host_ms, depth));
    }

    pub fn close(&mut self, range: Range) {
        if let Some(position) = self.ranges.iter().rposition(|open| open.0 == range) {
            let (_, name, start, depth) = self.ranges.remove(position);
            self.add(Track::Ranges { depth }, &name, SpanKind::Range, start, self.host_ms - start, None);
        }
    }

    pub fn mark(&mut self, name: &str) {
        let depth = self.ranges.last().map_or(0, |(.., depth)| depth + 1);
        self.add(Track::Ranges { depth }, name, SpanKind::Range, self.host_ms, 0.0, None);
    }

    /// The next process starts when everything of this one has ended.
    pub fn end_process(&mut self) {
        self.host_ms = self.timeline.ms;
        while let Some(&(range, ..)) = self.ranges.last() {
            self.close(range);
        }
        self.streams.clear();
        self.numbered_streams = 0;
        self.call = None;
    }

    /// Names the tracks, and puts them in order.
    pub fn finish(mut self) -> Timeline {
        let several_devices = self.tracks.keys().any(|track| matches!(track, Track::Stream { device: 1.., .. }));
        let mut positions = vec![0; self.tracks.len()];
        for (position, (track, &index)) in self.tracks.iter().enumerate() {
            positions[index] = position;
            self.timeline.tracks.push(match *track {
                Track::Ranges { depth: 0 } => "NVTX".to_owned(),
                Track::Ranges { depth } => format!("NVTX level {}", depth + 1),
                Track::Host => "host calls".to_owned(),
                Track::Stream { device, number } => {
                    let stream = if number == 0 { "default stream".to_owned() } else { format!("stream {number}") };
                    if several_devices { format!("GPU {device} {stream}") } else { stream }
                }
            });
        }
        for span in self.timeline.spans.iter_mut() {
            span.track = positions[span.track];
        }
        self.timeline
    }

    /// When the last task that was recorded up to `id` in its stream ends.
    fn end_of(&self, TaskId(stream, sequence): TaskId) -> f64 {
        let ends = self.streams.get(&stream).map_or(&[][..], |stream| &stream.ends);
        ends[..ends.partition_point(|end| end.0 <= sequence)].last().map_or(0.0, |end| end.1)
    }

    fn add(
        &mut self,
        track: Track,
        name: &str,
        kind: SpanKind,
        start_ms: f64,
        ms: f64,
        bytes: Option<u64>,
    ) -> Option<usize> {
        self.timeline.ms = self.timeline.ms.max(start_ms + ms);
        if self.timeline.spans.len() == MAX_SPANS {
            self.timeline.omitted_spans += 1;
            return None;
        }
        let next_track = self.tracks.len();
        let track = *self.tracks.entry(track).or_insert(next_track);
        let name = self.names.get(name).cloned().unwrap_or_else(|| name.into());
        self.names.insert(name.clone());
        self.timeline.spans.push(Span { name, kind, track, start_ms, ms, bytes });
        Some(self.timeline.spans.len() - 1)
    }
}

fn describe(task: &Task) -> Option<(&str, SpanKind, Option<u64>)> {
    match task {
        Task::Launch { kernel: name, .. } | Task::Library { name, .. } => Some((name, SpanKind::Kernel, None)),
        Task::Copy(transfer) => {
            let kind = match transfer.direction {
                Direction::HostToDevice => SpanKind::Upload,
                Direction::DeviceToHost => SpanKind::Download,
                Direction::DeviceToDevice | Direction::HostToHost => SpanKind::Memory,
            };
            Some((transfer.direction.label(), kind, Some(transfer.bytes)))
        }
        Task::Fill { bytes } => Some(("fill", SpanKind::Memory, Some(*bytes))),
        Task::Marker => None,
    }
}
