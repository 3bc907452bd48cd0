//! The findings of a whole run, from all of its processes.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::library::Libraries;
use crate::{CodeAddress, Finding, Frame, Kind, Role, Suppressions, Trace};

/// How the name of a process's file of findings ends.
pub(crate) const EXTENSION: &str = "findings";

/// The gap of a process that ended with an error status.
pub const LEAKS_AFTER_FAILURE: &str = "leaks, because the program failed";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub coverage: Coverage,
    /// How many findings a suppression file took out.
    pub suppressed: usize,
    /// The rules of that file that took out nothing.
    pub unused_suppressions: Vec<String>,
}

/// What was checked, and what could not be.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub processes: u64,
    pub launches: u64,
    pub kernels: BTreeSet<String>,
    pub copies: u64,
    pub allocations: u64,
    /// Each in words that follow "not checked:".
    pub gaps: BTreeSet<String>,
}

impl Report {
    /// Reads what the [`Collector`](crate::Collector)s of a run left in `folder`, oldest process first.
    pub fn gather(folder: &Path) -> io::Result<Self> {
        let mut files: Vec<PathBuf> =
            fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == EXTENSION));
        files.sort();
        let mut whole = Self::default();
        for file in files {
            let part: Self = serde_json::from_slice(&fs::read(file)?)?;
            whole.findings.extend(part.findings);
            whole.coverage.add(part.coverage);
        }
        Ok(whole)
    }

    /// Turns host addresses into source lines with `look_up`, tells the user's files from the libraries', and merges
    /// the findings that turn out to be at the same lines.
    pub fn resolve(&mut self, mut look_up: impl FnMut(&[CodeAddress]) -> Vec<Frame>) {
        let mut libraries = Libraries::default();
        for label in self.findings.iter_mut().flat_map(|finding| &mut finding.labels) {
            let mut frames = match &mut label.trace {
                Trace::Source(frames) => std::mem::take(frames),
                Trace::Host(addresses) => look_up(addresses),
            };
            frames.dedup();
            for frame in &mut frames {
                frame.library = libraries.own(Path::new(&frame.file));
            }
            label.trace = Trace::Source(frames);
        }
        self.merge();
        self.drop_consequences();
    }

    pub fn suppress(&mut self, suppressions: &Suppressions) {
        self.unused_suppressions = suppressions.unused(&self.findings);
        let before = self.findings.len();
        self.findings.retain(|finding| !suppressions.cover(finding));
        self.suppressed += before - self.findings.len();
    }

    /// A read that races may come before the write on one run and after it on the next. That it found no value is
    /// then no finding of its own.
    fn drop_consequences(&mut self) {
        let places = |finding: &Finding| -> Vec<Frame> {
            let faults = finding.labels.iter().filter(|label| label.role == Role::Fault);
            faults.filter_map(|label| label.trace.place().cloned()).collect()
        };
        let is_race =
            |finding: &&Finding| matches!(finding.kind, Kind::SharedRace | Kind::GlobalRace | Kind::StreamRace);
        let racing: BTreeSet<Frame> = self.findings.iter().filter(is_race).flat_map(places).collect();
        self.findings.retain(|finding| {
            finding.kind != Kind::UninitializedRead || !places(finding).iter().any(|place| racing.contains(place))
        });
    }

    fn merge(&mut self) {
        let mut positions: HashMap<_, usize> = HashMap::new();
        for finding in std::mem::take(&mut self.findings) {
            match positions.entry(finding.identity()) {
                Entry::Occupied(known) => self.findings[*known.get()].count += finding.count,
                Entry::Vacant(new) => {
                    new.insert(self.findings.len());
                    self.findings.push(finding);
                }
            }
        }
    }
}

impl Coverage {
    fn add(&mut self, other: Self) {
        self.processes += other.processes;
        self.launches += other.launches;
        self.kernels.extend(other.kernels);
        self.copies += other.copies;
        self.allocations += other.allocations;
        self.gaps.extend(other.gaps);
    }
}
