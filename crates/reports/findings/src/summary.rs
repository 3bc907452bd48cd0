//! The lines that end the report for people: the verdict, and what it does not cover.

use crate::words::{counted, printable};
use crate::{Ending, Kinds, Report};

/// Unused suppressions that are listed.
const MAX_UNUSED: usize = 10;

pub(crate) fn summary(report: &Report, checked: Kinds) -> String {
    let coverage = &report.coverage;
    let mut lines = vec![format!("softwarp check: {}", headline(report))];
    match report.ending {
        Ending::Status(0) => {}
        Ending::Status(status) => lines.push(format!("the program exited with status {status}")),
        Ending::Signal(signal) => lines.push(format!("the program was ended by signal {signal}")),
        Ending::TimedOut => lines.push("the program ran out of time".to_owned()),
    }
    if checked != Kinds::ALL {
        lines.push(format!("ignored: {}", checked.complement()));
    }
    for what in coverage.failures.iter().chain(&coverage.gaps) {
        lines.push(format!("not checked: {}", printable(what)));
    }
    for rule in report.unused_suppressions.iter().take(MAX_UNUSED) {
        lines.push(format!("unused suppression, {}", printable(rule)));
    }
    if let more @ 1.. = report.unused_suppressions.len().saturating_sub(MAX_UNUSED) {
        lines.push(format!("and {}", counted(more as u64, "more unused suppression")));
    }
    lines.join("\n  ") + "\n"
}

fn headline(report: &Report) -> String {
    let coverage = &report.coverage;
    let (mut text, link) = match report.findings.len() {
        0 if report.is_conclusive() => ("no findings".to_owned(), " in"),
        0 => ("inconclusive".to_owned(), ", after"),
        count => (counted(count as u64, "finding"), " in"),
    };
    if report.suppressed > 0 {
        text += &format!(" ({} suppressed)", report.suppressed);
    }
    if coverage.processes > 0 {
        text += &format!(
            "{link} {} of {}, {} and {}",
            counted(coverage.launches, "launch"),
            counted(coverage.kernels.len() as u64, "kernel"),
            counted(coverage.copies, "copy"),
            counted(coverage.allocations, "allocation"),
        );
    }
    if coverage.processes > 1 {
        text += &format!(", in {} processes", coverage.processes);
    }
    text
}
