//! One run of the user's program, under any verb and on either device.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result};
use softwarp_cache::Cache;
use softwarp_protocol::settings::{FAILED_FILE, Verb};
use tempfile::TempDir;

use crate::device::Device;
use crate::environment::Environment;
use crate::exit::Exit;
use crate::options::{Compiler, RunOptions};
use crate::program::Program;
use crate::{processes, storage, supervise};

/// A program that is built and ready to start. A verb may still change its environment and settings.
pub struct Session<'a> {
    pub environment: Environment,
    pub device: Device,
    options: &'a RunOptions,
    cache: Cache,
    program: Program,
}

pub struct Outcome {
    /// How the program ended.
    pub program: Exit,
    /// What the libraries in its processes left behind.
    pub results: TempDir,
}

impl<'a> Session<'a> {
    pub fn prepare(options: &'a RunOptions, verb: Verb) -> Result<Self> {
        let device = Device::choose(&options.machine)?;
        let cache = storage::open()?;
        let program = Program::resolve(&cache, options, device)?;
        let mut environment = Environment::new(&cache, &options.machine, device, verb, &program.linkage)?;
        environment.settings.makes_streams = program.linkage.makes_streams;
        if options.compiler == Compiler::Clang {
            environment.settings.ptxas = None;
        }
        Ok(Self { environment, device, options, cache, program })
    }

    /// Runs the program to its end. This process outlives Ctrl-C and `--timeout`, so that a report can be written.
    pub fn run(mut self) -> Result<Outcome> {
        let cache_limit = storage::limit()?;
        let results =
            tempfile::Builder::new().prefix("softwarp-").permissions(PermissionsExt::from_mode(0o700)).tempdir();
        let results = results.context("cannot make a temporary folder. Set TMPDIR to a writable one")?;
        let settings = &mut self.environment.settings;
        settings.results = Some(results.path().to_owned());
        settings.deadline = self.options.timeout.map(|timeout| SystemTime::now() + timeout);

        let mut command = Command::new(&self.program.path);
        command.args(&self.options.arguments).envs(self.environment.variables()?);
        let program = supervise::run(command, self.options.timeout)
            .with_context(|| format!("cannot start {}", self.options.program.display()))?;
        self.cache.trim(cache_limit);
        Ok(Outcome { program, results })
    }
}

impl Outcome {
    /// Whether a library met something unsupported, or failed itself. It has said so on standard error.
    pub fn failed(&self) -> bool {
        self.results.path().join(FAILED_FILE).exists()
    }

    /// Whether the program left processes running, whose results come too late.
    pub fn has_stragglers(&self) -> bool {
        // The folder's name is random, and every process of the run has it in its settings.
        self.results.path().file_name().is_some_and(|name| processes::is_in_any_environment(name.as_encoded_bytes()))
    }

    /// How softwarp ends, unless the verb has a verdict of its own.
    pub fn exit(&self) -> Exit {
        if self.failed() { Exit::FAILURE } else { self.program }
    }
}
