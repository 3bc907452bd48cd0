//! `softwarp profile`: the program, with everything counted, and the reports.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use softwarp_profile::report::Timing;
use softwarp_profile::{Report, nvtx, render};
use softwarp_protocol::settings::{GAPS_FILE, Verb};

use crate::device::Device;
use crate::driver::{self, DRIVER};
use crate::exit::Exit;
use crate::host_lines::HostLines;
use crate::options::RunOptions;
use crate::output::Output;
use crate::session::Session;

pub const EXAMPLES: &str = "\
Examples:
  softwarp profile transpose.cu
  softwarp profile --html profile.html --trace timeline.json ./app
  softwarp profile --kernel 'gemm*' --skip 10 --count 1 python -- train.py";

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    run: RunOptions,
    /// Write the whole report as JSON, for scripts and `softwarp compare`
    #[arg(long, value_name = "PATH")]
    json: Option<PathBuf>,
    /// Write one self-contained page: advice, timeline, roofline and annotated source
    #[arg(long, value_name = "PATH")]
    html: Option<PathBuf>,
    /// Write the timeline for Perfetto
    #[arg(long, value_name = "PATH")]
    trace: Option<PathBuf>,
    /// Profile only the kernels with this name, in which * stands for anything; may be repeated
    #[arg(long = "kernel", value_name = "PATTERN")]
    kernels: Vec<String>,
    /// Pass over this many launches first
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
    /// Profile no more than this many launches
    #[arg(long, value_name = "N")]
    count: Option<u64>,
}

pub fn run(options: &Options) -> Result<Exit> {
    let mut session = Session::prepare(&options.run, Verb::Profile)?;
    let settings = &mut session.environment.settings;
    (settings.kernels, settings.skip, settings.count) = (options.kernels.clone(), options.skip, options.count);
    session.environment.set(nvtx::VARIABLE, DRIVER);
    let json = Output::create(options.json.as_deref())?;
    let html = Output::create(options.html.as_deref())?;
    let trace = Output::create(options.trace.as_deref())?;

    let timing = measured_timing(session.device)?;
    let outcome = session.run()?;
    let program = options.run.program.to_string_lossy();
    let mut report =
        Report::read(outcome.results.path(), &program, |stack| HostLines::for_addresses(stack).frames(stack))
            .context("cannot read the profile")?;
    report.timing = timing.unwrap_or(report.timing);
    report.abnormal_end = abnormal_end(outcome.exit());
    json.map(|file| file.fill(|out| render::json(&report, out))).transpose()?;
    html.map(|file| file.fill(|out| write!(out, "{}", render::html(&report)))).transpose()?;
    trace.map(|file| file.fill(|out| render::trace(&report, out))).transpose()?;
    io::stderr().write_all(render::terminal(&report).to_string().as_bytes())?;
    for gap in fs::read_to_string(outcome.results.path().join(GAPS_FILE)).unwrap_or_default().lines() {
        writeln!(io::stderr(), "note: {gap}")?;
    }
    Ok(outcome.exit())
}

/// `None` where times are estimated.
fn measured_timing(device: Device) -> Result<Option<Timing>> {
    let device = match device {
        Device::Cpu => return Ok(None),
        Device::Imitated => "CPU".to_owned(),
        Device::Gpu => driver::describe(DRIVER)?.into_iter().next().map_or("GPU".to_owned(), |card| card.name),
    };
    let method = "between two events around each copy and each uninstrumented kernel, one kernel at a time".to_owned();
    Ok(Some(Timing::Measured { device, method }))
}

fn abnormal_end(exit: Exit) -> Option<String> {
    match exit {
        Exit::SUCCESS => None,
        Exit::TIMED_OUT => Some("ran out of time".to_owned()),
        Exit::Code(status) => Some(format!("exited with status {status}")),
        Exit::Signal(signal) => Some(format!("was ended by signal {signal}, so this is the profile up to then")),
    }
}
