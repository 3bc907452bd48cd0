//! `softwarp check`: the program with every check on, and then the findings of all its processes.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser};
use softwarp_findings::{Colour, Kind, Kinds, LEAKS_AFTER_FAILURE, Report, Suppressions, render, to_json, to_sarif};
use softwarp_protocol::settings::Verb;

use crate::exit::Exit;
use crate::host_lines::HostLines;
use crate::options::RunOptions;
use crate::output::Output;
use crate::session::Session;

pub const EXAMPLES: &str = "\
Examples:
  softwarp check scan.cu
  softwarp check --ignore leak --kernel 'attention*' ./app
  softwarp check --sarif findings.sarif --suppressions third_party.txt ctest";

/// The exit status when there is a finding.
const FOUND: Exit = Exit::Code(1);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    run: RunOptions,
    /// Kinds of finding to leave out; their checks then cost no time
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', value_parser = kinds(), help_heading = "Checking")]
    ignore: Vec<String>,
    /// Check only the kernels whose names match; `*` stands for anything. May be repeated
    #[arg(long, value_name = "PATTERN", help_heading = "Checking")]
    kernel: Vec<String>,
    /// Leave out the findings that a file lists, as `KIND kernel:PATTERN` or `KIND file:PATTERN[:LINE]`
    #[arg(long, value_name = "PATH", help_heading = "Checking")]
    suppressions: Option<PathBuf>,
    /// Write the findings as JSON too
    #[arg(long, value_name = "PATH", help_heading = "Checking")]
    json: Option<PathBuf>,
    /// Write the findings as SARIF too
    #[arg(long, value_name = "PATH", help_heading = "Checking")]
    sarif: Option<PathBuf>,
}

fn kinds() -> PossibleValuesParser {
    PossibleValuesParser::new(Kind::ALL.iter().map(|kind| PossibleValue::new(kind.name()).help(kind.definition())))
}

pub fn run(options: &Options) -> Result<Exit> {
    let suppressions = options.suppressions.as_deref().map(read_suppressions).transpose()?.unwrap_or_default();
    let mut session = Session::prepare(&options.run, Verb::Check)?;
    let json = Output::create(options.json.as_deref())?;
    let sarif = Output::create(options.sarif.as_deref())?;
    session.environment.settings.ignore.clone_from(&options.ignore);
    session.environment.settings.kernels.clone_from(&options.kernel);
    let outcome = session.run()?;

    let mut report = Report::gather(outcome.results.path()).context("cannot read the findings")?;
    let checked = Kinds::all_but(&options.ignore);
    // A program that gives up leaves its memory behind, which is not the bug.
    if outcome.exit() != Exit::SUCCESS && checked.contains(Kind::Leak) && report.coverage.processes == 1 {
        report.findings.retain(|finding| finding.kind != Kind::Leak);
        report.coverage.gaps.insert(LEAKS_AFTER_FAILURE.to_owned());
    }
    if outcome.has_stragglers() {
        report.coverage.gaps.insert("processes that were still running when the program ended".to_owned());
    }
    if !options.kernel.is_empty() && report.coverage.launches == 0 {
        report.coverage.gaps.insert("any kernel: no launch matches `--kernel`".to_owned());
    }
    let lines = HostLines::for_report(&report);
    report.resolve(|addresses| lines.frames(addresses));
    report.suppress(&suppressions);

    let root = std::env::current_dir().unwrap_or_default();
    json.map(|file| file.fill(|out| writeln!(out, "{:#}", to_json(&report, checked)))).transpose()?;
    sarif.map(|file| file.fill(|out| writeln!(out, "{:#}", to_sarif(&report, &root)))).transpose()?;
    io::stderr().write_all(render(&report, checked, &root, colour()).as_bytes())?;
    Ok(if report.findings.is_empty() || outcome.failed() { outcome.exit() } else { FOUND })
}

fn read_suppressions(path: &Path) -> Result<Suppressions> {
    let bytes = fs::read(path).with_context(|| format!("cannot read the suppressions in {}", path.display()))?;
    String::from_utf8_lossy(&bytes).parse().with_context(|| path.display().to_string())
}

fn colour() -> Colour {
    let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || std::env::var_os("TERM").is_some_and(|terminal| terminal == "dumb");
    if io::stderr().is_terminal() && !is_refused { Colour::On } else { Colour::Off }
}
