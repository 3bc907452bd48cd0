//! What changed between two profiles, and whether it got worse.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::render::printable;
use crate::report::VERSION;
use crate::units::{bytes, count, plural, time};
use crate::{Counter, Counters};

/// The counters that cost time, so that more of them is a regression. Others, such as flops, describe the problem.
const COSTS: [Counter; 10] = [
    Counter::GlobalLoadSectors,
    Counter::GlobalStoreSectors,
    Counter::GlobalAtomicSectors,
    Counter::GlobalAtomicCollisions,
    Counter::SharedLoadConflicts,
    Counter::SharedStoreConflicts,
    Counter::SharedAtomicCollisions,
    Counter::LocalLoadBytes,
    Counter::LocalStoreBytes,
    Counter::Fp64Flops,
];

/// Shown, but judged only through the estimated time: a faster kernel often spends more of these.
const TRADED: [Counter; 6] = [
    Counter::SharedLoadWavefronts,
    Counter::SharedStoreWavefronts,
    Counter::WarpInstructions,
    Counter::DivergentBranches,
    Counter::Fp32Flops,
    Counter::TensorFlops,
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {path}: {reason}")]
    Unreadable { path: PathBuf, reason: std::io::Error },
    #[error("{path} is not a report from `softwarp profile --json`: {reason}")]
    Malformed { path: PathBuf, reason: serde_json::Error },
    #[error("{path} is a report of version {found}, and this softwarp reads version {VERSION}. Profile it again")]
    Version { path: PathBuf, found: u32 },
}

/// The parts of a report that are compared. Measured times are noisy, so they are not among them.
#[derive(Debug, Deserialize)]
pub struct Profile {
    version: u32,
    launches: Vec<Total>,
    #[serde(default)]
    kernels: Vec<Total>,
    /// `None` in a report that predates their totals.
    libraries: Option<Vec<Routine>>,
    #[serde(default)]
    copies: Vec<Copies>,
    #[serde(default)]
    incomplete_launches: u64,
    abnormal_end: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Total {
    kernel: String,
    launches: Option<u64>,
    estimated_ms: f64,
    counters: Counters,
}

#[derive(Debug, Deserialize)]
struct Routine {
    routine: String,
    calls: u64,
    estimated_ms: f64,
}

#[derive(Debug, Deserialize)]
struct Copies {
    bytes: u64,
}

impl Profile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let file = std::fs::File::open(path).map_err(|reason| Error::Unreadable { path: path.into(), reason })?;
        let mut reader = BufReader::new(file);
        skip_byte_order_mark(&mut reader).map_err(|reason| Error::Unreadable { path: path.into(), reason })?;
        let profile: Self =
            serde_json::from_reader(reader).map_err(|reason| Error::Malformed { path: path.into(), reason })?;
        if profile.version != VERSION {
            return Err(Error::Version { path: path.into(), found: profile.version });
        }
        Ok(profile)
    }

    /// A library's routine counts as a kernel without counters.
    fn by_kernel(&self, with_libraries: bool) -> BTreeMap<&str, Total> {
        let mut totals = BTreeMap::<&str, Total>::new();
        for part in if self.kernels.is_empty() { &self.launches } else { &self.kernels } {
            let total = totals.entry(&part.kernel).or_default();
            total.launches = Some(total.launches.unwrap_or(0).saturating_add(part.launches.unwrap_or(1)));
            total.estimated_ms += part.estimated_ms;
            total.counters += &part.counters;
        }
        for part in self.libraries.iter().flatten().filter(|_| with_libraries) {
            let total = totals.entry(&part.routine).or_default();
            total.launches = Some(total.launches.unwrap_or(0).saturating_add(part.calls));
            total.estimated_ms += part.estimated_ms;
        }
        totals
    }

    fn is_cut_short(&self) -> bool {
        self.incomplete_launches > 0 || self.abnormal_end.is_some()
    }
}

fn skip_byte_order_mark(reader: &mut impl std::io::BufRead) -> std::io::Result<()> {
    let mark = "\u{feff}".as_bytes();
    if reader.fill_buf()?.starts_with(mark) {
        reader.consume(mark.len());
    }
    Ok(())
}

/// Prints as a table of everything that changed.
pub struct Comparison {
    sections: Vec<(String, Vec<Change>)>,
    /// The growth that is tolerated, as a fraction.
    threshold: f64,
    /// Whether the new profile is of a run that went wrong, whose small counts prove nothing.
    cut_short: bool,
}

struct Change {
    name: &'static str,
    old: f64,
    new: f64,
    format: fn(f64) -> String,
    judged: bool,
}

impl Change {
    fn exceeds(&self, threshold: f64) -> bool {
        self.judged && self.new > self.old * (1.0 + threshold)
    }
}

impl Comparison {
    pub fn new(old: &Profile, new: &Profile, threshold: f64) -> Self {
        let with_libraries = old.libraries.is_some() && new.libraries.is_some();
        let before = old.by_kernel(with_libraries);
        let after = new.by_kernel(with_libraries);
        let mut sections = Vec::new();
        for (&name, total) in &after {
            sections.push(match before.get(name) {
                Some(known) => (printable(name), changes(known, total)),
                None => (format!("{} (new)", printable(name)), vec![estimated(0.0, total.estimated_ms, false)]),
            });
        }
        for (&name, total) in before.iter().filter(|(name, _)| !after.contains_key(*name)) {
            sections.push((format!("{} (gone)", printable(name)), vec![estimated(total.estimated_ms, 0.0, false)]));
        }
        let kernel_ms =
            |totals: &BTreeMap<&str, Total>| totals.values().fold(0.0, |sum, total| sum + total.estimated_ms);
        let copied = |profile: &Profile| profile.copies.iter().fold(0.0, |sum, copies| sum + copies.bytes as f64);
        let copies = Change { name: "bytes copied", old: copied(old), new: copied(new), format: bytes, judged: true };
        sections
            .push(("whole program".to_owned(), vec![estimated(kernel_ms(&before), kernel_ms(&after), true), copies]));

        for (_, changes) in sections.iter_mut() {
            changes.retain(|change| change.old != change.new);
        }
        sections.retain(|(_, changes)| !changes.is_empty());
        Self {
            sections,
            threshold,
            cut_short: (new.is_cut_short() && !old.is_cut_short()) || (after.is_empty() && !before.is_empty()),
        }
    }

    pub fn passes(&self) -> bool {
        self.regressions() == 0 && !self.cut_short
    }

    fn regressions(&self) -> u64 {
        self.sections.iter().flat_map(|(_, changes)| changes).filter(|change| change.exceeds(self.threshold)).count()
            as u64
    }
}

fn estimated(old: f64, new: f64, judged: bool) -> Change {
    Change { name: "estimated H100 time", old, new, format: time, judged }
}

fn changes(old: &Total, new: &Total) -> Vec<Change> {
    let counted = |name, old: u64, new: u64, judged| Change {
        name,
        old: old as f64,
        new: new as f64,
        format: |value| count(value as u64),
        judged,
    };
    let mut changes = vec![
        estimated(old.estimated_ms, new.estimated_ms, true),
        counted("launches", old.launches.unwrap_or(0), new.launches.unwrap_or(0), false),
    ];
    for counter in COSTS.into_iter().chain(TRADED) {
        changes.push(counted(counter.name(), old.counters[counter], new.counters[counter], COSTS.contains(&counter)));
    }
    changes
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (title, changes) in &self.sections {
            writeln!(out, "{title}")?;
            for change @ Change { name, old, new, format, .. } in changes {
                let growth = if *old == 0.0 { "new".to_owned() } else { format!("{:+.1}%", (new / old - 1.0) * 100.0) };
                write!(out, "  {name:28} {:>9} -> {:>9} {growth:>9}", format(*old), format(*new))?;
                out.write_str(if change.exceeds(self.threshold) { "  REGRESSION\n" } else { "\n" })?;
            }
        }
        let threshold = (self.threshold * 1e6).round() / 1e4;
        match self.regressions() {
            _ if self.cut_short => {
                out.write_str("FAILED: the new profile is of a run that did not end normally, or launched nothing")?
            }
            0 if self.sections.is_empty() => out.write_str("ok: nothing changed")?,
            0 => write!(out, "ok: no cost grew by more than {threshold}%")?,
            found => write!(out, "FAILED: {} grew by more than {threshold}%", plural(found, "cost", "costs"))?,
        }
        out.write_char('\n')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(kernel: &str, sectors: u64, ms: f64) -> Profile {
        let launch =
            serde_json::json!({"kernel": kernel, "counters": {"global_load_sectors": sectors}, "estimated_ms": ms});
        serde_json::from_value(serde_json::json!({"version": 1, "launches": [launch]})).unwrap()
    }

    #[test]
    fn only_growth_past_the_threshold_fails() {
        let passes = |new: Profile| Comparison::new(&profile("scan", 100, 1.0), &new, 0.05).passes();
        assert!(passes(profile("scan", 100, 1.0)) && passes(profile("scan", 105, 0.5)));
        assert!(!passes(profile("scan", 106, 1.0)) && !passes(profile("scan", 100, 1.1)));
        assert!(passes(profile("renamed", 100, 1.0)) && !passes(profile("renamed", 100, 2.0)));
        assert!(!passes(Profile { incomplete_launches: 1, ..profile("scan", 1, 0.1) }));
    }

    #[test]
    fn a_kernel_may_give_way_to_a_library_call_that_is_no_slower() {
        let passes = |ms: f64| {
            let call = serde_json::json!({"routine": "cublasSgemm", "calls": 1, "estimated_ms": ms});
            let new = serde_json::from_value(serde_json::json!({"version": 1, "launches": [], "libraries": [call]}));
            let old = Profile { libraries: Some(Vec::new()), ..profile("multiply", 100, 1.0) };
            Comparison::new(&old, &new.unwrap(), 0.05).passes()
        };
        assert!(passes(0.5) && !passes(2.0));
    }

    #[test]
    fn the_table_names_what_changed() {
        let table = Comparison::new(&profile("scan", 100, 1.0), &profile("scan", 800, 1.0), 0.05).to_string();
        let wanted = "scan\n  global_load_sectors                100 ->       800   +700.0%  REGRESSION\n\
                      FAILED: 1 cost grew by more than 5%\n";
        assert_eq!(table, wanted);
    }
}
