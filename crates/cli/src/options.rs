//! The options that several verbs share.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Context;
use clap::{Args, ValueEnum, ValueHint, value_parser};
use softwarp_card::{Card, UnknownCard};
use softwarp_protocol::settings::MAX_DEVICES;

use crate::size;

/// The hidden option by which [`words`](crate::words) marks a word as the compiler's.
pub const COMPILER_WORD: &str = "compiler-word";

/// What the program runs on.
#[derive(Args, Clone, Debug, Default)]
pub struct MachineOptions {
    /// Where kernels run; auto takes the GPU when there is one
    #[arg(long, value_enum, default_value_t, env = "SOFTWARP_DEVICE")]
    pub device: DeviceChoice,
    /// CPU device: the card to imitate, as in t4 or rtx4090; `softwarp devices` lists them
    #[arg(long, value_name = "NAME", value_parser = CardChoice::parse, env = softwarp_card::VARIABLE)]
    card: Option<CardChoice>,
    /// CPU device: jit compiles every kernel, however small; auto interprets small launches
    #[arg(long, value_enum)]
    pub engine: Option<Engine>,
    /// CPU device: randomise the schedule of warps and blocks; the same seed repeats it
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// CPU device: imitate a card with this much memory, as in 8G
    #[arg(long, value_name = "SIZE", value_parser = size::parse)]
    pub memory: Option<u64>,
    /// CPU device: present this many devices
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_DEVICES)))]
    pub devices: Option<u32>,
}

/// An empty name, as a variable may have, chooses no card.
#[derive(Clone, Copy, Debug)]
struct CardChoice(Option<&'static Card>);

impl CardChoice {
    fn parse(name: &str) -> Result<Self, UnknownCard> {
        (!name.is_empty()).then(|| Card::named(name)).transpose().map(Self)
    }
}

impl MachineOptions {
    /// The card that the user named.
    pub fn card(&self) -> Option<&'static Card> {
        self.card?.0
    }

    /// The name of an option that was given and that only the CPU device has.
    pub fn cpu_only(&self) -> Option<&'static str> {
        let given = [
            ("--card (or SOFTWARP_CARD)", self.card().is_some()),
            ("--engine", self.engine.is_some()),
            ("--seed", self.seed.is_some()),
            ("--memory", self.memory.is_some()),
            ("--devices", self.devices.is_some()),
        ];
        given.into_iter().find_map(|(name, given)| given.then_some(name))
    }
}

/// A program, and how to build and run it.
#[derive(Args, Clone, Debug)]
pub struct RunOptions {
    #[command(flatten)]
    pub machine: MachineOptions,
    /// For FILE.cu: more flags for the compiler, quoted as in a shell
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    pub nvcc_flags: Vec<String>,
    #[arg(long = COMPILER_WORD, hide = true)]
    pub compiler_words: Vec<OsString>,
    /// For FILE.cu: the compiler; with clang none of NVIDIA's programs runs
    #[arg(long, value_enum, default_value_t)]
    pub compiler: Compiler,
    /// Stop the program and its descendants after this long, and exit with status 124
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<Duration>,
    /// FILE.cu (compiled and cached), FILE.py, an executable, or a command on PATH
    #[arg(value_hint = ValueHint::FilePath)]
    pub program: OsString,
    /// The program's arguments. After FILE.cu, flags, sources and objects up to a -- are the compiler's
    #[arg(value_name = "ARGS")]
    pub arguments: Vec<OsString>,
}

impl RunOptions {
    /// All that goes to the compiler besides the source file.
    pub fn flags(&self) -> anyhow::Result<Vec<OsString>> {
        let quoted =
            shlex::split(&self.nvcc_flags.join(" ")).context("--nvcc-flags has a quote that is never closed")?;
        Ok(self.compiler_words.iter().cloned().chain(quoted.into_iter().map(OsString::from)).collect())
    }

    /// The words that may name a file which the run reads.
    pub fn inputs(&self) -> Vec<OsString> {
        [vec![self.program.clone()], self.arguments.clone(), self.flags().unwrap_or_default()].concat()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum DeviceChoice {
    #[default]
    Auto,
    Cpu,
    Gpu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Engine {
    Auto,
    Jit,
    Interp,
}

impl From<Engine> for softwarp_protocol::settings::Engine {
    fn from(engine: Engine) -> Self {
        match engine {
            Engine::Auto => Self::Auto,
            Engine::Jit => Self::Jit,
            Engine::Interp => Self::Interp,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Compiler {
    #[default]
    Nvcc,
    Clang,
}

impl From<Compiler> for softwarp_toolchain::Compiler {
    fn from(compiler: Compiler) -> Self {
        match compiler {
            Compiler::Nvcc => Self::Nvcc,
            Compiler::Clang => Self::Clang,
        }
    }
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse::<f64>().ok();
    let sensible = seconds.filter(|&seconds| seconds > 0.0 && seconds < f64::from(u32::MAX));
    sensible.map(Duration::from_secs_f64).ok_or("expected a positive number of seconds")
}
