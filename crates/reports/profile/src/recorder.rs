//! Writes the log of one process, from the events of either device.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use softwarp_card::Card;
use softwarp_findings::CallSite;
use softwarp_findings::Trace;
use softwarp_findings::words::demangled;
use softwarp_protocol::events::{Allocation, Listener, Region, StreamId, WorkId, WorkInfo, WorkKind};
use softwarp_protocol::settings::Settings;

use crate::Work;
use crate::record::{EXTENSION, Range, Record, Submission, Task};
use crate::window::Window;
use crate::work::Shape;

/// The calls of a process whose source line is looked for. Walking a stack costs more than a small launch.
const MAX_PLACED_CALLS: u64 = 20_000;

thread_local! {
    /// The API call that this thread is in, until the log has it. Calls that concern no stream are never logged.
    static UNLOGGED_CALL: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// As a [`Listener`] it logs calls, copies and waits. The device adds what each launch did with [`Self::counted`].
pub struct Recorder(Mutex<Log>);

#[derive(Default)]
struct Log {
    /// `None` when there is nobody to report to, or after a failure to write.
    file: Option<File>,
    settings: Settings,
    card: Option<Card>,
    window: Window,
    default_streams: FxHashSet<StreamId>,
    names: FxHashMap<String, String>,
    sites: FxHashMap<Arc<[usize]>, usize>,
    /// The lines of an interpreted program, which are numbered along with `sites`.
    known_sites: FxHashMap<Arc<Trace>, usize>,
    placed_calls: u64,
    /// The launches in the window that have yet to be counted.
    pending: FxHashSet<WorkId>,
    /// For each kernel, its slot and its last work.
    last_work: FxHashMap<String, (usize, Work)>,
}

impl Recorder {
    /// Starts a log in the folder of results that the settings name.
    pub fn new(settings: &Settings) -> Self {
        let mut log = Log { settings: settings.clone(), window: Window::new(settings), ..Log::default() };
        if let Some(folder) = &settings.results {
            let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
            let path = folder.join(format!("{started:020}-{}.{EXTENSION}", std::process::id()));
            match File::options().append(true).create_new(true).open(path) {
                Ok(file) => log.file = Some(file),
                // A process that outlives the command line has nobody left to report to.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => log.fail(&error),
            }
        }
        Self(Mutex::new(log))
    }

    /// Logs the card that the process runs on. Only the first call counts.
    pub fn runs_on(&self, card: impl FnOnce() -> Card) {
        if self.0.lock().card.is_some() {
            return;
        }
        // Asking a driver can lead back here, so the lock is not held.
        let card = card();
        let log = &mut *self.0.lock();
        log.card = Some(card);
        log.log_card();
    }

    /// Whether a launch that has been submitted lies in the window, and so is to be counted.
    pub fn wants(&self, launch: WorkId) -> bool {
        self.0.lock().pending.contains(&launch)
    }

    /// Logs what a launch did, with its time if a real device ran it.
    pub fn counted(&self, launch: WorkId, work: Work, measured_ms: Option<f64>) {
        let log = &mut *self.0.lock();
        if !log.pending.remove(&launch) {
            return;
        }
        let (slot, work) = match log.last_work.get(&work.kernel.name) {
            Some((slot, last)) if *last == work => (*slot, None),
            known => {
                let slot = known.map_or(log.last_work.len(), |known| known.0);
                log.last_work.insert(work.kernel.name.clone(), (slot, work.clone()));
                (slot, Some(Box::new(work)))
            }
        };
        log.write(&Record::Counted { id: launch.into(), slot, work, measured_ms });
    }

    /// Logs a launch that an autotuner tried.
    pub fn tried(&self, work: Work, configuration: String) {
        let log = &mut *self.0.lock();
        if log.window.names(&work.kernel.name) {
            log.write(&Record::Tried { work: Box::new(work), configuration });
        }
    }

    /// Logs the time that a copy, a fill or a library's call took on a real device.
    pub fn measured(&self, task: WorkId, ms: f64) {
        self.0.lock().write(&Record::Measured { id: task.into(), ms });
    }

    pub fn open_range(&self, range: Range, name: String) {
        self.0.lock().write(&Record::Open { range, name });
    }

    pub fn close_range(&self, range: Range) {
        self.0.lock().write(&Record::Close(range));
    }

    pub fn mark(&self, name: String) {
        self.0.lock().write(&Record::Mark(name));
    }
}

impl Listener for Recorder {
    fn call_started(&self, name: &'static str) {
        UNLOGGED_CALL.set(Some(match name {
            // These are how the back end for PyTorch reaches the device.
            "softwarpTensorMemory" => "allocating a tensor",
            "softwarpAwaitTurn" | "softwarpOperatorRan" | "softwarpCaptureOperator" => "an operator",
            _ => name,
        }));
        match name {
            "cudaProfilerStart" | "cuProfilerStart" => self.0.lock().start(),
            "cudaProfilerStop" | "cuProfilerStop" => self.0.lock().window.stop(),
            _ => {}
        }
    }

    fn call_finished(&self, _: &'static str, _: u32) {
        UNLOGGED_CALL.set(None);
    }

    fn allocated(&self, allocation: &Allocation) {
        if allocation.variable.is_none() {
            self.0.lock().log_call(false);
        }
    }

    fn freed(&self, _: &Allocation) {
        self.0.lock().log_call(false);
    }

    fn default_stream_created(&self, stream: StreamId) {
        self.0.lock().default_streams.insert(stream);
    }

    fn submitted(&self, work: &WorkInfo<'_>, after: &[WorkId]) {
        let log = &mut *self.0.lock();
        let task = log.task(work);
        if log.window.is_open() {
            log.log_call(!matches!(task, Task::Marker));
            log.write(&Record::Submit(Submission {
                id: work.id.into(),
                device: work.device,
                default_stream: log.default_streams.contains(&work.id.stream),
                in_graph: work.in_graph,
                after: after.iter().map(|&id| id.into()).collect(),
                task,
            }));
        }
    }

    fn synchronized(&self, work: &[WorkId]) {
        let log = &mut *self.0.lock();
        if log.window.is_open() {
            log.log_call(false);
            log.write(&Record::Wait(work.iter().map(|&id| id.into()).collect()));
        }
    }
}

impl Log {
    /// A launch outside the window becomes a marker, so that the order of what is inside stays known.
    fn task(&mut self, work: &WorkInfo<'_>) -> Task {
        match work.kind {
            WorkKind::Launch(launch) => {
                if !self.names.contains_key(launch.kernel) {
                    self.names.insert(launch.kernel.to_owned(), demangled(launch.kernel));
                }
                let kernel = self.names[launch.kernel].clone();
                if !self.window.admit(&kernel) {
                    self.write(&Record::Skipped);
                    return Task::Marker;
                }
                self.pending.insert(work.id);
                Task::Launch { kernel, shape: Shape::from(&launch) }
            }
            WorkKind::Copy(copy) => Task::Copy((&copy).into()),
            WorkKind::Fill(region) => Task::Fill { bytes: region.bytes() },
            WorkKind::Library(call) => {
                let operands: u64 = call.reads.iter().chain(call.writes).map(Region::bytes).sum();
                let bytes = operands * u64::from(1 + call.extra_passes);
                Task::Library { name: call.name.to_owned(), flops: call.flops, bytes, arithmetic: call.arithmetic }
            }
            WorkKind::HostFunction | WorkKind::Allocate(_) | WorkKind::Free(_) | WorkKind::Marker => Task::Marker,
        }
    }

    fn log_call(&mut self, with_site: bool) {
        if self.window.is_open()
            && let Some(name) = UNLOGGED_CALL.take()
        {
            let site = if with_site { self.site() } else { None };
            self.write(&Record::Call { name: name.into(), site });
        }
    }

    fn site(&mut self) -> Option<usize> {
        self.placed_calls += 1;
        let here = (self.placed_calls <= MAX_PLACED_CALLS).then(CallSite::here)?;
        let next = self.sites.len() + self.known_sites.len();
        let site = match &here {
            CallSite::ReturnAddresses(stack) => *self.sites.entry(stack.clone()).or_insert(next),
            CallSite::Known(trace) => *self.known_sites.entry(trace.clone()).or_insert(next),
            CallSite::InKernel(..) => return None,
        };
        if site == next {
            self.write(&Record::Site(here.trace()));
        }
        Some(site)
    }

    /// A program that starts the profiler itself means to leave out what came before.
    fn start(&mut self) {
        if self.window.start() {
            self.sites.clear();
            self.known_sites.clear();
            self.placed_calls = 0;
            self.pending.clear();
            self.last_work.clear();
            if let Some(Err(error)) = self.file.as_ref().map(|file| file.set_len(0)) {
                self.fail(&error);
            }
            self.log_card();
        }
    }

    fn log_card(&mut self) {
        if let Some(card) = self.card.clone() {
            self.write(&Record::Card(Box::new(card)));
        }
    }

    fn write(&mut self, record: &Record) {
        let Some(file) = &mut self.file else { return };
        let written = serde_json::to_vec(record).map_err(io::Error::from).and_then(|mut line| {
            line.push(b'\n');
            file.write_all(&line)
        });
        if let Err(error) = written {
            self.fail(&error);
        }
    }

    fn fail(&mut self, error: &io::Error) {
        self.file = None;
        // Standard error may be closed, and then the exit status is all that can be said.
        let _ =
            writeln!(io::stderr(), "softwarp: cannot record the profile: {error}. Set TMPDIR to a folder with room");
        self.settings.mark_failed();
    }
}
