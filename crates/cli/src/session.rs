//! One run of the user's program, under any verb and on either device.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use softwarp_cache::Cache;
use softwarp_findings::Ending;
use softwarp_protocol::settings::{FAILED_FILE, Verb};
use tempfile::TempDir;

use crate::device::Device;
use crate::environment::Environment;
use crate::exit::Exit;
use crate::options::{Compiler, RunOptions};
use crate::program::Program;
use crate::{enclosing, storage, supervise};

/// How long `check` waits for processes that the program leaves running, so that they are checked too.
const CHECK_LINGERS: Duration = Duration::from_secs(5);

/// A program that is built and ready to start. A verb may still change its environment and settings.
pub struct Session<'a> {
    pub environment: Environment,
    pub device: Device,
    pub program: Program,
    options: &'a RunOptions,
    verb: Verb,
    cache: Cache,
}

pub struct Outcome {
    pub ending: Ending,
    /// Whether a library met something unsupported, or failed itself. It has said so on standard error.
    pub failed: bool,
    /// The program's descendants that are still running.
    pub survivors: Vec<u32>,
    /// What the libraries in its processes left behind.
    pub results: PathBuf,
    /// Removes that folder, unless it is an enclosing run's.
    _own_folder: Option<TempDir>,
}

impl<'a> Session<'a> {
    pub fn prepare(options: &'a RunOptions, verb: Verb) -> Result<Self> {
        let device = Device::choose(&options.machine)?;
        let cache = storage::open()?;
        let program = Program::resolve(&cache, options, device)?;
        let tool = enclosing::tool().filter(|_| verb == Verb::Run);
        let job = tool.as_ref().map_or(verb, |tool| tool.verb);
        let mut environment = Environment::new(&cache, &options.machine, device, job, &program.linkage)?;
        if let Some(tool) = tool {
            enclosing::join(tool, &mut environment.settings);
        }
        if options.compiler == Compiler::Clang {
            environment.settings.ptxas = None;
        }
        Ok(Self { environment, device, program, options, verb, cache })
    }

    /// Runs the program to its end. This process outlives Ctrl-C and `--timeout`, so that a report can be written.
    pub fn run(mut self) -> Result<Outcome> {
        let cache_limit = storage::limit()?;
        let settings = &mut self.environment.settings;
        let (results, own_folder) = match &settings.results {
            Some(enclosing) => (enclosing.clone(), None),
            None => private_folder().map(|folder| (folder.path().to_owned(), Some(folder)))?,
        };
        settings.results = Some(results.clone());
        let deadline = self.options.timeout.map(|timeout| SystemTime::now() + timeout);
        settings.deadline = settings.deadline.into_iter().chain(deadline).min();
        // An enclosing run's other programs may have failed before this one starts.
        let had_failed = has_failed(&results);

        let mut command = self.program.command();
        command.args(&self.options.arguments).envs(self.environment.variables()?);
        let linger = if self.verb == Verb::Check { CHECK_LINGERS } else { Duration::ZERO };
        let (ending, survivors) = supervise::run(command, self.options.timeout, linger)
            .with_context(|| format!("cannot start {}", self.options.program.display()))?;
        self.cache.trim(cache_limit);
        let failed = has_failed(&results) && !had_failed;
        Ok(Outcome { ending, failed, survivors, results, _own_folder: own_folder })
    }
}

fn private_folder() -> Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("softwarp-").permissions(fs::Permissions::from_mode(0o700)).tempdir();
    folder.context("cannot make a temporary folder. Set TMPDIR to a writable one")
}

fn has_failed(results: &Path) -> bool {
    results.join(FAILED_FILE).exists()
}

impl Outcome {
    /// How softwarp ends, unless the verb has a verdict of its own.
    pub fn exit(&self) -> Exit {
        if self.failed { Exit::FAILURE } else { self.ending.into() }
    }
}
