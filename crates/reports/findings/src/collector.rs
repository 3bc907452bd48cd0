//! Gathers the findings of one process, and keeps them in a file that outlives a crash.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use parking_lot::Mutex;

use crate::finding::Identity;
use crate::report::EXTENSION;
use crate::{Coverage, Finding, Kind, Kinds, Report};

/// The most distinct findings that one process records.
const MAX_FINDINGS: usize = 1000;

/// A launch updates the file, which is all that a killed process leaves, unless one has done so this recently.
const MAX_LAG: Duration = Duration::from_millis(100);

pub struct Collector {
    kinds: Kinds,
    file: Option<PathBuf>,
    /// A child that was forked holds a copy of the findings, which it must leave alone.
    process: u32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    report: Report,
    positions: HashMap<Identity, usize>,
    /// When a launch was last written to the file.
    launch_saved: Option<Instant>,
}

impl Collector {
    /// Collects findings of these kinds, in a new file in `folder` if there is one.
    pub fn new(kinds: Kinds, folder: Option<&Path>) -> Self {
        let process = std::process::id();
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let file = folder.map(|folder| folder.join(format!("{started:020}-{process}.{EXTENSION}")));
        let collector = Self { kinds, file, process, state: Mutex::default() };
        collector.cover(|coverage| coverage.processes = 1);
        collector.save();
        collector
    }

    pub fn kinds(&self) -> Kinds {
        self.kinds
    }

    pub fn wants(&self, kind: Kind) -> bool {
        self.kinds.contains(kind)
    }

    /// Records a finding, or adds its count to an earlier one of the same kind at the same places. Returns
    /// whether it is new.
    pub fn add(&self, finding: Finding) -> bool {
        if !self.wants(finding.kind) {
            return false;
        }
        let State { report, positions, .. } = &mut *self.state.lock();
        match positions.entry(finding.identity()) {
            Entry::Occupied(known) => report.findings[*known.get()].count += finding.count,
            Entry::Vacant(_) if report.findings.len() >= MAX_FINDINGS => {
                report.coverage.gaps.insert(format!("findings after the first {MAX_FINDINGS} of a process"));
            }
            Entry::Vacant(new) => {
                new.insert(report.findings.len());
                report.findings.push(finding);
                self.write(report);
                return true;
            }
        }
        false
    }

    /// Describes a recorded finding by a better example. Its count stays.
    pub fn reword(&self, finding: &Finding) {
        let State { report, positions, .. } = &mut *self.state.lock();
        if let Some(&position) = positions.get(&finding.identity()) {
            report.findings[position] = finding.clone().times(report.findings[position].count);
        }
    }

    /// Updates the account of what was checked. It reaches the file with the next finding or [`save`](Self::save).
    pub fn cover(&self, update: impl FnOnce(&mut Coverage)) {
        update(&mut self.state.lock().report.coverage);
    }

    /// Counts a checked launch.
    pub fn launched(&self, kernel: &str) {
        let State { report, launch_saved, .. } = &mut *self.state.lock();
        report.coverage.launches += 1;
        let is_new = !report.coverage.kernels.contains(kernel) && report.coverage.kernels.insert(kernel.to_owned());
        if is_new || launch_saved.is_none_or(|saved| saved.elapsed() > MAX_LAG) {
            self.write(report);
            *launch_saved = Some(Instant::now());
        }
    }

    /// Notes something that could not be checked, in words that follow "not checked:".
    pub fn gap(&self, what: impl Into<String>) {
        let report = &mut self.state.lock().report;
        if report.coverage.gaps.insert(what.into()) {
            self.write(report);
        }
    }

    /// Brings the counts in the file up to date.
    pub fn save(&self) {
        self.write(&self.state.lock().report);
    }

    pub fn report(&self) -> Report {
        self.state.lock().report.clone()
    }

    fn write(&self, report: &Report) {
        let Some(file) = self.file.as_ref().filter(|_| self.process == std::process::id()) else { return };
        // A process that outlives the command line has nobody left to report to.
        if let Err(error) = replace(file, report)
            && error.kind() != io::ErrorKind::NotFound
        {
            eprintln!("softwarp: cannot record findings in {}: {error}", file.display());
        }
    }
}

fn replace(file: &Path, report: &Report) -> io::Result<()> {
    let draft = file.with_extension("draft");
    fs::write(&draft, serde_json::to_vec(report)?)?;
    fs::rename(draft, file)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Frame, Role, Trace};

    #[test]
    fn a_process_that_is_killed_has_left_its_count_of_launches() {
        let folder = tempfile::tempdir().unwrap();
        let collector = Collector::new(Kinds::all_but(&[]), Some(folder.path()));
        collector.launched("step");
        std::thread::sleep(2 * MAX_LAG);
        collector.launched("step");
        assert_eq!(Report::gather(folder.path()).unwrap().coverage.launches, 2);
    }

    #[test]
    fn findings_past_the_limit_are_left_out_and_that_is_said() {
        let collector = Collector::new(Kinds::all_but(&[]), None);
        for line in 0..=MAX_FINDINGS as u32 {
            collector.add(Finding::new(Kind::Leak, "").label(
                Role::Fault,
                Trace::Source(vec![Frame::new("a.cu", line + 1)]),
                "",
            ));
        }
        let report = collector.report();
        assert_eq!(report.findings.len(), MAX_FINDINGS);
        assert!(report.coverage.gaps.contains("findings after the first 1000 of a process"));
    }
}
