//! One CUDA program on disk, and the command that runs it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use libtest_mimic::{Failed, Trial};

use crate::gpu;

pub const ENGINES: [&str; 2] = ["jit", "interp"];
/// In seconds. It only keeps a hang from stopping the whole suite.
const TIME_LIMIT: &str = "600";

#[derive(Clone)]
pub struct Case {
    pub path: PathBuf,
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// The entries of a folder of the repository, in order.
pub fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

impl Case {
    /// The programs in a folder of the repository.
    pub fn all_in(folder: impl AsRef<Path>) -> Vec<Self> {
        let sources =
            entries(folder).into_iter().filter(|path| path.extension().is_some_and(|extension| extension == "cu"));
        sources.map(|path| Self { path }).collect()
    }

    /// A test named after the folder, the program and `variant`.
    pub fn trial(&self, variant: &str, test: impl FnOnce(&Self) -> Result<(), Failed> + Send + 'static) -> Trial {
        let folder = self.folder().file_name().unwrap();
        let name = self.path.file_stem().unwrap();
        let case = self.clone();
        Trial::test(format!("{}::{}::{variant}", folder.display(), name.display()), move || test(&case))
    }

    /// `softwarp VERB` on an engine of the CPU device or in a way of [`gpu`], with the flags on the program's first
    /// line. More options may follow.
    pub fn command(&self, verb: &str, engine: &str) -> Command {
        self.command_with_flags(verb, engine, "")
    }

    pub fn command_with_flags(&self, verb: &str, engine: &str, more_flags: &str) -> Command {
        self.full_command(verb, engine, TIME_LIMIT, more_flags)
    }

    pub fn command_within(&self, verb: &str, engine: &str, seconds: &str) -> Command {
        self.full_command(verb, engine, seconds, "")
    }

    fn full_command(&self, verb: &str, engine: &str, seconds: &str, more_flags: &str) -> Command {
        let source = fs::read_to_string(&self.path).unwrap();
        let flags = source.lines().next().and_then(|line| line.strip_prefix("// flags:")).unwrap_or_default();
        let mut command = Command::new(env!("CARGO_BIN_EXE_softwarp"));
        command.args([verb, "--timeout", seconds]).env("SOFTWARP_VERIFY_IR", "1");
        match engine {
            gpu::CARD => command.args(["--device", "gpu"]),
            gpu::INTERPOSER => command.args(["--device", "gpu", "--engine", "interp"]).envs(gpu::without_card()),
            _ => command.args(["--device", "cpu", "--engine", engine]),
        };
        let options = source.lines().next().and_then(|line| line.strip_prefix("// options:")).unwrap_or_default();
        command.args(options.split_whitespace());
        // As when the recordings were made, `__FILE__` is the bare name.
        command.current_dir(self.folder()).arg(self.path.file_name().unwrap()).stdin(Stdio::null());
        command.args(["--nvcc-flags", &format!("-std=c++17 {flags} {more_flags}")]);
        command
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap()
    }
}

/// The standard output of a command that must end with `status`.
pub fn stdout_of(command: &mut Command, status: i32) -> Result<String, Failed> {
    let Output { status: actual, stdout, stderr } = command.output()?;
    let stdout = String::from_utf8_lossy(&stdout).into_owned();
    if actual.code() != Some(status) {
        let last = stdout.lines().last().unwrap_or_default();
        return Err(
            format!("{actual}, not {status}, after printing {last:?}\n{}", String::from_utf8_lossy(&stderr)).into()
        );
    }
    Ok(stdout)
}

/// A test that is listed as ignored, with the name of the tool, on a machine that lacks it.
pub fn needing(tool: &str, installed: bool, trial: Trial) -> Trial {
    if installed { trial } else { trial.with_kind(format!("needs {tool}")).with_ignored_flag(true) }
}
