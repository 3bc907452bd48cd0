//! Turns the logs of a run into a [`Report`], in memory that does not grow with what each launch counted.
//!
//! A log is read twice. A launch's counts arrive after its call, so the first pass gathers them, and the second
//! replays the calls with every duration known.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use softwarp_findings::{CodeAddress, Frame, Libraries, Trace};
use softwarp_protocol::events::Arithmetic;

use crate::Work;
use crate::advice::{self, Advice, AdviceTotals, Schedule};
use crate::model::{Bound, Demand, Model, REVISION, Start, UNKNOWN};
use crate::queue::Queues;
use crate::record::{self, Direction, Record, Submission, Task, TaskId};
use crate::report::{
    Candidate, CopyTotal, KernelTotal, Launch, LibraryTotal, MAX_CANDIDATES, MAX_DETAILED_LAUNCHES,
    MAX_LISTED_LAUNCHES, Report, Summary, Timing, VERSION,
};
use crate::timeline::{Load, Replay, Timeline};
use crate::work::{Kernel, Line, Place, Shape};

impl Report {
    /// Reads the logs in a folder of results, oldest process first. `look_up` gives the source of a host stack.
    ///
    /// `measured` says how the device measured its times, if it did, in words that follow "measured".
    pub fn read(
        folder: &Path,
        program: &str,
        measured: Option<&str>,
        mut look_up: impl FnMut(&[CodeAddress]) -> Vec<Frame>,
    ) -> io::Result<Self> {
        let mut run = RunTotals::default();
        let mut libraries = Libraries::default();
        for log in &record::logs_in(folder)? {
            let mut process = ProcessLog::default();
            record::read(log, |record| run.gather(&mut process, record))?;
            run.list_unfinished(&mut process);
            record::read(log, |record| run.replay(&mut process, record))?;
            run.replay.end_process();
            for advice in std::mem::take(&mut process.schedule).into_advice(run.replay.end_ms(), &process.model) {
                let place = advice.site.and_then(|site| match process.sites.get(site)? {
                    Trace::Source(frames) => Place::among(frames, &mut libraries),
                    Trace::Host(stack) => Place::among(&look_up(stack), &mut libraries),
                });
                run.advice.add(&Advice { place, ..advice.advice }, 1.0);
            }
        }
        Ok(run.into_report(program, measured))
    }
}

#[derive(Default)]
struct RunTotals {
    /// Of the first process that used a device.
    model: Option<Arc<Model>>,
    /// `None` until the launch has been counted.
    launches: Vec<Option<Launch>>,
    launch_count: usize,
    skipped: u64,
    incomplete: u64,
    sampled: u64,
    /// What starting the launches and the library calls adds to their estimates.
    starting_ms: f64,
    /// The digests of the kernels of each name, in the order in which they appear.
    variants: FxHashMap<String, Vec<u64>>,
    candidates: Vec<Candidate>,
    /// How many of them belong to a search that has ended.
    decided_candidates: usize,
    kernels: BTreeMap<String, Ranked<KernelTotal>>,
    /// The time of each kernel's longest launch.
    longest_ms: FxHashMap<String, f64>,
    libraries: BTreeMap<(String, Arithmetic, Option<Bound>), Ranked<LibraryTotal>>,
    copies: BTreeMap<(Direction, bool), CopyTotal>,
    advice: AdviceTotals,
    replay: Replay,
}

/// A total, with the time that orders it. That is the model's where the total itself shows none.
struct Ranked<T> {
    total: T,
    ms: f64,
}

fn longest_first<T>(totals: impl Iterator<Item = Ranked<T>>) -> Vec<T> {
    let mut totals: Vec<_> = totals.collect();
    totals.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    totals.into_iter().map(|ranked| ranked.total).collect()
}

#[derive(Default)]
struct ProcessLog {
    model: Arc<Model>,
    /// The launches that were submitted and not yet counted.
    unfinished: FxHashMap<TaskId, (usize, String, Shape)>,
    queues: Queues,
    slots: FxHashMap<usize, LaunchAnalysis>,
    /// Of launches.
    loads: FxHashMap<TaskId, Load>,
    /// The times of other tasks, where the device measured them.
    measured: FxHashMap<TaskId, f64>,
    sites: Vec<Trace>,
    schedule: Schedule,
}

/// What follows from a [`Work`], for every launch that repeats it.
struct LaunchAnalysis {
    work: Work,
    /// For each way to start it: the summary, and the modelled time.
    started: [(Arc<Summary>, f64); Start::ALL.len()],
    running_ms: f64,
    /// Without the worst requests, which only a kernel's total keeps.
    lines: Arc<[Line]>,
    advice: Vec<Advice>,
}

impl LaunchAnalysis {
    fn new(work: Work, model: &Model) -> Self {
        let demand = Demand::of(&work, model);
        let estimate = demand.estimate();
        let started = Start::ALL.map(|start| {
            let estimate = estimate.started(start, model);
            (Arc::new(Summary::new(&work, &demand, &estimate)), estimate.us / 1000.0)
        });
        Self {
            started,
            running_ms: estimate.running_us / 1000.0,
            lines: work.lines.iter().map(|line| Line { worst: Vec::new(), ..line.clone() }).collect(),
            advice: advice::on_launch(&work, &demand, &estimate),
            work,
        }
    }
}

impl RunTotals {
    fn gather(&mut self, process: &mut ProcessLog, record: Record) {
        process.queues.note(&record);
        match record {
            Record::Card(card) => {
                process.model = Arc::new(Model::new(*card));
                self.model.get_or_insert_with(|| process.model.clone());
            }
            Record::Submit(Submission { id, task: Task::Launch { kernel, shape }, .. }) => {
                process.unfinished.insert(id, (self.launch_count, kernel, shape));
                self.launch_count += 1;
                self.launches.resize(self.launch_count.min(MAX_LISTED_LAUNCHES), None);
            }
            Record::Counted { id, slot, work, measured_ms } => {
                if let Some(mut work) = work {
                    self.name_variant(&mut work.kernel);
                    process.slots.insert(slot, LaunchAnalysis::new(*work, &process.model));
                }
                if let Some(analysis) = process.slots.get(&slot)
                    && let Some((position, ..)) = process.unfinished.remove(&id)
                {
                    self.note_choice(&analysis.work);
                    let start = process.queues.take(id);
                    process.loads.insert(id, self.add_launch(position, analysis, start, measured_ms, &process.model));
                }
            }
            Record::Tried { work, configuration } if self.candidates.len() < MAX_CANDIDATES => {
                let demand = Demand::of(&work, &process.model);
                let summary = Summary::new(&work, &demand, &demand.estimate());
                self.candidates.push(Candidate { summary, configuration, chosen: false, digest: work.kernel.digest });
            }
            Record::Measured { id, ms } => drop(process.measured.insert(id, ms)),
            Record::Site(trace) => process.sites.push(trace),
            Record::Skipped => self.skipped += 1,
            _ => {}
        }
    }

    /// Kernels of one name and different code, such as an autotuner's, are numbered from the second on.
    fn name_variant(&mut self, kernel: &mut Kernel) {
        let digests = self.variants.entry(kernel.name.clone()).or_default();
        let position = digests.iter().position(|&known| known == kernel.digest).unwrap_or_else(|| {
            digests.push(kernel.digest);
            digests.len() - 1
        });
        if position > 0 {
            kernel.name = format!("{} #{}", kernel.name, position + 1);
        }
    }

    /// An autotuner ends its search by launching what it chose. That candidate takes the name of the kernel's row.
    fn note_choice(&mut self, work: &Work) {
        let is_same = |tried: &&mut Candidate| tried.digest == work.kernel.digest && tried.summary.shape == work.shape;
        if let Some(candidate) = self.candidates[self.decided_candidates..].iter_mut().find(is_same) {
            candidate.chosen = true;
            candidate.summary.kernel.clone_from(&work.kernel.name);
            self.decided_candidates = self.candidates.len();
        }
    }

    fn list_unfinished(&mut self, process: &mut ProcessLog) {
        let mut unfinished: Vec<_> = process.unfinished.drain().collect();
        unfinished.sort_by_key(|(_, (position, ..))| *position);
        for (id, (position, name, shape)) in unfinished {
            let work =
                Work { kernel: Kernel { name, ..Kernel::default() }, shape, incomplete: true, ..Work::default() };
            process.loads.insert(
                id,
                self.add_launch(
                    position,
                    &LaunchAnalysis::new(work, &process.model),
                    Start::Alone,
                    None,
                    &process.model,
                ),
            );
        }
    }

    fn add_launch(
        &mut self,
        position: usize,
        analysis: &LaunchAnalysis,
        start: Start,
        measured_ms: Option<f64>,
        model: &Model,
    ) -> Load {
        let work = &analysis.work;
        // A device that measures runs one kernel at a time.
        let start = if measured_ms.is_some() { Start::Alone } else { start };
        let (summary, modelled_ms) = &analysis.started[start as usize];
        self.starting_ms += modelled_ms - analysis.running_ms;
        self.sampled += u64::from(work.sampled_blocks.is_some());
        let launch = Launch { summary: summary.clone(), measured_ms, lines: None };
        let ms = measured_ms.unwrap_or(*modelled_ms);
        self.incomplete += u64::from(work.incomplete);
        for advice in analysis.advice.iter() {
            self.advice.add(advice, ms / modelled_ms);
        }

        let empty = || KernelTotal {
            kernel: summary.kernel.clone(),
            place: work.kernel.place.clone(),
            launches: 0,
            ms: 0.0,
            estimated_ms: 0.0,
            counters: Default::default(),
            lines: Vec::new(),
            longest: launch.clone(),
        };
        let ranked = self.kernels.entry(summary.kernel.clone()).or_insert_with(|| Ranked { total: empty(), ms: 0.0 });
        ranked.ms += ms;
        let total = &mut ranked.total;
        total.launches += 1;
        total.ms += launch.ms();
        total.estimated_ms += summary.estimated_ms;
        total.counters += &summary.counters;
        for line in &work.lines {
            match total.lines.binary_search_by(|known| known.place.cmp(&line.place)) {
                Ok(index) => total.lines[index].merge(line),
                Err(index) => total.lines.insert(index, line.clone()),
            }
        }
        let longest_ms = self.longest_ms.entry(summary.kernel.clone()).or_insert(ms);
        if ms > *longest_ms {
            *longest_ms = ms;
            total.longest = launch.clone();
        }

        if let Some(listed) = self.launches.get_mut(position) {
            *listed =
                Some(Launch { lines: (position < MAX_DETAILED_LAUNCHES).then(|| analysis.lines.clone()), ..launch });
        }
        Load { ms, share: (summary.shape.blocks() as f64 / model.rates.multiprocessors).min(1.0) }
    }

    fn add_library_call(&mut self, task: &Task, start: Start, measured_ms: Option<f64>, model: &Model) {
        let &Task::Library { name: ref routine, flops: operations, bytes, arithmetic } = task else { return };
        let estimate = model.library_call(operations, bytes, arithmetic);
        let modelled_ms = estimate.launched_us(start, model) / 1000.0;
        self.starting_ms += modelled_ms - estimate.running_us / 1000.0;
        let bound = model.estimates_time().then_some(estimate.bound);
        let empty = || LibraryTotal {
            routine: routine.to_owned(),
            arithmetic,
            bound,
            calls: 0,
            ms: 0.0,
            estimated_ms: 0.0,
            operations: 0,
            bytes: 0,
        };
        let key = (routine.to_owned(), arithmetic, bound);
        let ranked = self.libraries.entry(key).or_insert_with(|| Ranked { total: empty(), ms: 0.0 });
        ranked.ms += measured_ms.unwrap_or(modelled_ms);
        let total = &mut ranked.total;
        total.calls += 1;
        total.ms += measured_ms.unwrap_or(model.shown(modelled_ms));
        total.estimated_ms += model.shown(modelled_ms);
        total.operations = total.operations.saturating_add(operations);
        total.bytes = total.bytes.saturating_add(bytes);
    }

    fn replay(&mut self, process: &mut ProcessLog, record: Record) {
        match record {
            Record::Call { name, site } => {
                self.replay.call(&name, &process.model.rates);
                process.schedule.call(&name, site);
            }
            Record::Submit(submission) => {
                let model = &process.model;
                let measured_ms = process.measured.remove(&submission.id);
                let start = process.queues.take(submission.id);
                let load = process.loads.remove(&submission.id).or(measured_ms.map(Load::whole));
                let load = load.unwrap_or_else(|| Load::modelled(&submission.task, start, model));
                if let Task::Copy(transfer) = submission.task {
                    let direction = transfer.direction;
                    let pageable = transfer.pageable;
                    let empty = CopyTotal { direction, pageable, copies: 0, bytes: 0, ms: 0.0 };
                    let total = self.copies.entry((direction, pageable)).or_insert(empty);
                    total.copies += 1;
                    total.bytes += transfer.bytes;
                    total.ms += measured_ms.unwrap_or(model.shown(load.ms));
                }
                self.add_library_call(&submission.task, start, measured_ms, model);
                let placement = self.replay.submit(&submission, load);
                process.schedule.submit(&submission, load.ms, placement, model);
            }
            Record::Wait(tasks) => self.replay.wait(&tasks),
            Record::Open { range, name } => self.replay.open(range, name),
            Record::Close(range) => self.replay.close(range),
            Record::Mark(name) => self.replay.mark(&name),
            Record::Skipped => process.schedule.skip_launch(),
            Record::Card(_)
            | Record::Site(_)
            | Record::Tried { .. }
            | Record::Counted { .. }
            | Record::Measured { .. } => {}
        }
    }

    fn into_report(self, program: &str, measured: Option<&str>) -> Report {
        let product = self.model.as_ref().map_or("GPU", |model| &model.card.product).to_owned();
        let model = self.model.unwrap_or_default();
        let card = &model.card;
        let timing = match measured {
            Some(method) => Timing::Measured { device: product, method: method.to_owned() },
            None if model.estimates_time() => {
                Timing::Estimate { device: card.model.clone(), median_error: model.median_error() }
            }
            None => Timing::Unknown { device: card.model.clone() },
        };
        let timeline = match timing {
            Timing::Unknown { .. } => Timeline { ms: UNKNOWN, ..Timeline::default() },
            _ => self.replay.finish(),
        };
        let mut advice = self.advice.into_ranked();
        for advice in &mut advice {
            advice.stake_ms = model.shown(advice.stake_ms);
        }
        Report {
            version: VERSION,
            time_model: REVISION,
            program: program.to_owned(),
            model,
            timing,
            abnormal_end: None,
            gaps: Vec::new(),
            unlisted_launches: (self.launch_count - self.launches.len()) as u64,
            launches: self.launches.into_iter().flatten().collect(),
            skipped_launches: self.skipped,
            incomplete_launches: self.incomplete,
            sampled_launches: self.sampled,
            starting_ms: self.starting_ms,
            candidates: self.candidates,
            kernels: longest_first(self.kernels.into_values()),
            libraries: longest_first(self.libraries.into_values()),
            copies: self.copies.into_values().collect(),
            advice,
            timeline,
        }
    }
}
