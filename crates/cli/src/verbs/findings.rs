//! `softwarp findings PID`, for the pytest plugin: what one process of the enclosing check has found so far.

use std::env;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use softwarp_findings::{Colour, Kinds, Report, render};

use super::check::{SUPPRESSIONS_VARIABLE, read_suppressions};
use crate::exit::Exit;
use crate::host_lines::HostLines;
use crate::{dialect, enclosing};

/// Prints three fields for each finding, each ended by a zero byte: a key that stays the same, its count and its text.
pub fn run(process: u32) -> Result<Exit> {
    let results = enclosing::tool().and_then(|tool| tool.results).context("this is not part of a `softwarp check`")?;
    let mut report = Report::gather(&results).context("cannot read the findings")?;
    report.findings.retain(|finding| finding.processes.iter().any(|maker| maker.pid == process));
    let lines = HostLines::for_report(&report);
    report.resolve(|addresses| lines.frames(addresses));
    dialect::reword_findings(&mut report);
    if let Some(path) = env::var_os(SUPPRESSIONS_VARIABLE) {
        report.select(&read_suppressions(Path::new(&path))?);
    }
    for finding in report.findings {
        let traces = Vec::from_iter(finding.labels.iter().map(|label| &label.trace));
        let key = format!("{:?}", (finding.kind, &finding.kernel, traces));
        let count = finding.count;
        let alone = Report { findings: vec![finding], ..Report::default() };
        let text = render(&alone, Kinds::all_but(&[]), &env::current_dir()?, Colour::Off);
        let without_summary = text.rsplit_once("\n\n").map_or(&*text, |(finding, _)| finding);
        write!(io::stdout(), "{key}\0{count}\0{without_summary}\0")?;
    }
    Ok(Exit::SUCCESS)
}
