//! Turns the logs of a run into a [`Report`], in memory that does not grow with what each launch counted.
//!
//! A log is read twice. A launch's counts arrive after its call, so the first pass gathers them, and the second
//! replays the calls with every duration known.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use rustc_hash::FxHashMap;
use softwarp_findings::{CodeAddress, Frame, Libraries, Trace};

use crate::Work;
use crate::advice::{self, Advice, Ledger, Schedule};
use crate::model::{Bound, Demand, H100, MEDIAN_ERROR};
use crate::record::{self, Direction, EXTENSION, Record, Submission, Task, TaskId};
use crate::report::{
    CopyTotal, KernelTotal, Launch, LibraryTotal, MAX_DETAILED_LAUNCHES, MAX_LISTED_LAUNCHES, Report, Summary, Timing,
    VERSION,
};
use crate::timeline::{Load, Replay};
use crate::work::{Kernel, Line, Place, Shape};

impl Report {
    /// Reads the logs in a folder of results, oldest process first. `look_up` gives the source of a host stack.
    ///
    /// The report says that its times are estimates. A caller whose device measured them sets [`Report::timing`].
    pub fn read(
        folder: &Path,
        program: &str,
        mut look_up: impl FnMut(&[CodeAddress]) -> Vec<Frame>,
    ) -> io::Result<Self> {
        let mut logs = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        logs.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        logs.sort();
        let mut run = Run::default();
        let mut libraries = Libraries::default();
        for log in &logs {
            let mut process = Process::default();
            record::read(log, |record| run.gather(&mut process, record))?;
            run.list_unfinished(&mut process);
            record::read(log, |record| run.replay(&mut process, record))?;
            run.replay.end_process();
            for advice in std::mem::take(&mut process.schedule).into_advice(run.replay.end_ms()) {
                let place = advice.site.and_then(|site| match process.sites.get(site)? {
                    Trace::Source(frames) => Place::among(frames, &mut libraries),
                    Trace::Host(stack) => Place::among(&look_up(stack), &mut libraries),
                });
                run.ledger.add(&Advice { place, ..advice.advice }, 1.0);
            }
        }
        Ok(run.into_report(program))
    }
}

#[derive(Default)]
struct Run {
    /// `None` until the launch has been counted.
    launches: Vec<Option<Launch>>,
    launch_count: usize,
    skipped: u64,
    incomplete: u64,
    kernels: BTreeMap<String, KernelTotal>,
    libraries: BTreeMap<(String, Bound), LibraryTotal>,
    copies: BTreeMap<(Direction, bool), CopyTotal>,
    ledger: Ledger,
    replay: Replay,
}

#[derive(Default)]
struct Process {
    /// The launches that were submitted and not yet counted.
    unfinished: FxHashMap<TaskId, (usize, String, Shape)>,
    slots: FxHashMap<usize, Analysis>,
    loads: FxHashMap<TaskId, Load>,
    sites: Vec<Trace>,
    schedule: Schedule,
}

/// What follows from a [`Work`], for every launch that repeats it.
struct Analysis {
    work: Work,
    summary: Arc<Summary>,
    /// Without the worst requests, which only a kernel's total keeps.
    lines: Arc<[Line]>,
    advice: Vec<Advice>,
}

impl Analysis {
    fn new(work: Work) -> Self {
        let demand = Demand::of(&work);
        let estimate = demand.estimate();
        Self {
            summary: Arc::new(Summary::new(&work.kernel.name, &demand, &estimate, work.incomplete)),
            lines: work.lines.iter().map(|line| Line { worst: Vec::new(), ..line.clone() }).collect(),
            advice: advice::on_launch(&work, &demand, &estimate),
            work,
        }
    }
}

impl Run {
    fn gather(&mut self, process: &mut Process, record: Record) {
        match record {
            Record::Submit(Submission { id, task: Task::Launch { kernel, shape }, .. }) => {
                process.unfinished.insert(id, (self.launch_count, kernel, shape));
                self.launch_count += 1;
                self.launches.resize(self.launch_count.min(MAX_LISTED_LAUNCHES), None);
            }
            Record::Counted { id, slot, work, measured_ms } => {
                if let Some(work) = work {
                    process.slots.insert(slot, Analysis::new(*work));
                }
                if let Some(analysis) = process.slots.get(&slot)
                    && let Some((position, ..)) = process.unfinished.remove(&id)
                {
                    process.loads.insert(id, self.add_launch(position, analysis, measured_ms));
                }
            }
            Record::Measured { id, ms } => drop(process.loads.insert(id, Load::whole(ms))),
            Record::Site(trace) => process.sites.push(trace),
            Record::Skipped => self.skipped += 1,
            _ => {}
        }
    }

    fn list_unfinished(&mut self, process: &mut Process) {
        let mut unfinished: Vec<_> = process.unfinished.drain().collect();
        unfinished.sort_by_key(|(_, (position, ..))| *position);
        for (id, (position, name, shape)) in unfinished {
            let work =
                Work { kernel: Kernel { name, ..Kernel::default() }, shape, incomplete: true, ..Work::default() };
            process.loads.insert(id, self.add_launch(position, &Analysis::new(work), None));
        }
    }

    fn add_launch(&mut self, position: usize, analysis: &Analysis, measured_ms: Option<f64>) -> Load {
        let Analysis { work, summary, .. } = analysis;
        let launch = Launch { summary: summary.clone(), measured_ms, lines: None };
        let ms = launch.ms();
        self.incomplete += u64::from(work.incomplete);
        for advice in analysis.advice.iter() {
            self.ledger.add(advice, ms / summary.estimated_ms);
        }

        let total = self.kernels.entry(summary.kernel.clone()).or_insert_with(|| KernelTotal {
            kernel: summary.kernel.clone(),
            place: work.kernel.place.clone(),
            launches: 0,
            ms: 0.0,
            estimated_ms: 0.0,
            counters: Default::default(),
            lines: Vec::new(),
            longest: launch.clone(),
        });
        total.launches += 1;
        total.ms += ms;
        total.estimated_ms += summary.estimated_ms;
        total.counters += &summary.counters;
        for line in &work.lines {
            match total.lines.binary_search_by(|known| known.place.cmp(&line.place)) {
                Ok(index) => total.lines[index].merge(line),
                Err(index) => total.lines.insert(index, line.clone()),
            }
        }
        if ms > total.longest.ms() {
            total.longest = launch.clone();
        }

        if let Some(listed) = self.launches.get_mut(position) {
            *listed =
                Some(Launch { lines: (position < MAX_DETAILED_LAUNCHES).then(|| analysis.lines.clone()), ..launch });
        }
        Load { ms, share: (summary.shape.blocks() as f64 / H100.multiprocessors).min(1.0) }
    }

    fn add_library_call(&mut self, routine: &str, operations: u64, bytes: u64, ms: f64) {
        let (estimated_us, bound) = H100.library_call(operations, bytes);
        let total = self.libraries.entry((routine.to_owned(), bound)).or_insert_with(|| LibraryTotal {
            routine: routine.to_owned(),
            bound,
            calls: 0,
            ms: 0.0,
            estimated_ms: 0.0,
            operations: 0,
            bytes: 0,
        });
        total.calls += 1;
        total.ms += ms;
        total.estimated_ms += estimated_us / 1000.0;
        total.operations = total.operations.saturating_add(operations);
        total.bytes = total.bytes.saturating_add(bytes);
    }

    fn replay(&mut self, process: &mut Process, record: Record) {
        match record {
            Record::Call { name, site } => {
                self.replay.call(&name);
                process.schedule.call(&name, site);
            }
            Record::Submit(submission) => {
                let load = process.loads.remove(&submission.id).unwrap_or_else(|| Load::modelled(&submission.task));
                if let Task::Copy(transfer) = submission.task {
                    let direction = transfer.direction;
                    let pageable = transfer.pageable;
                    let empty = CopyTotal { direction, pageable, copies: 0, bytes: 0, ms: 0.0 };
                    let total = self.copies.entry((direction, pageable)).or_insert(empty);
                    total.copies += 1;
                    total.bytes += transfer.bytes;
                    total.ms += load.ms;
                }
                if let Task::Library { name, flops, bytes } = &submission.task {
                    self.add_library_call(name, *flops, *bytes, load.ms);
                }
                let placement = self.replay.submit(&submission, load);
                process.schedule.submit(&submission, load.ms, placement);
            }
            Record::Wait(tasks) => self.replay.wait(&tasks),
            Record::Open { range, name } => self.replay.open(range, name),
            Record::Close(range) => self.replay.close(range),
            Record::Mark(name) => self.replay.mark(&name),
            Record::Skipped => process.schedule.skip_launch(),
            Record::Site(_) | Record::Counted { .. } | Record::Measured { .. } => {}
        }
    }

    fn into_report(self, program: &str) -> Report {
        let mut kernels: Vec<KernelTotal> = self.kernels.into_values().collect();
        kernels.sort_by(|a, b| b.ms.total_cmp(&a.ms));
        let mut libraries: Vec<LibraryTotal> = self.libraries.into_values().collect();
        libraries.sort_by(|a, b| b.ms.total_cmp(&a.ms));
        Report {
            version: VERSION,
            program: program.to_owned(),
            timing: Timing::Estimate { device: "H100", median_error: MEDIAN_ERROR },
            abnormal_end: None,
            unlisted_launches: (self.launch_count - self.launches.len()) as u64,
            launches: self.launches.into_iter().flatten().collect(),
            skipped_launches: self.skipped,
            incomplete_launches: self.incomplete,
            kernels,
            libraries,
            copies: self.copies.into_values().collect(),
            advice: self.ledger.into_ranked(),
            timeline: self.replay.finish(),
        }
    }
}
