//! Holds the profiler's estimates against the times of the corpus, which were recorded on an H100.
//!
//! `cargo bench -p softwarp --bench estimates [-- WORD...]`, where a word is `tuning`, `held-out` or the name of a part.
//! The corpus's README says which packages the parts need.
//!
//! Only the cases of the tuning set are listed one by one, so that nobody tunes on the others by accident.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const SETS: [&str; 2] = ["tuning", "held-out"];
/// Each is a folder of CUDA C++ or a script.
const PARTS: [&str; 7] = ["own", "host", "cub", "cutlass", "libraries", "triton_kernels", "liger"];
/// The options for each kind of program. Where few blocks run, compiling them would take longer than they do.
const KINDS: [(&str, &[&str]); 3] = [
    ("even", &["--engine", "interp", "--sample", "5"]),
    ("uneven", &["--engine", "interp", "--sample", "128"]),
    ("whole", &[]),
];
/// Two versions are ranked if one takes this many times as long as the other.
const DISTINCT: f64 = 1.2;
const TOLERATED: f64 = 0.4;

/// The program, the version and the size of a case.
type Label = [String; 3];

struct Timed {
    label: Label,
    estimated_us: f64,
    measured_us: f64,
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut by_set: BTreeMap<&str, Vec<Timed>> = BTreeMap::new();
    for part in chosen(&PARTS) {
        let command = prepare(part, folder.path()).with_context(|| format!("cannot build the part `{part}`"))?;
        let recording = fs::read_to_string(calibration().join(format!("h100/{part}_times.tsv")))?;
        let measured = BTreeMap::from_iter(rows(&recording)?);
        for set in chosen(&SETS) {
            let mut cases = Vec::new();
            for (kind, options) in KINDS {
                for (label, estimated_us) in estimate(&command, options, [set, kind], folder.path())? {
                    let measured_us = *measured.get(&label).with_context(|| format!("{label:?} is not recorded"))?;
                    cases.push(Timed { label, estimated_us, measured_us });
                }
            }
            for case in cases.iter().filter(|_| set == "tuning") {
                let Timed { label: [program, version, size], estimated_us, measured_us } = case;
                let error = 100.0 * case.error();
                println!(
                    "{program:17} {version:17} {size:>9} {estimated_us:8.1} µs, measured {measured_us:8.1} {error:+5.0}%"
                );
            }
            summarise(&format!("{part}, {set}"), &cases);
            by_set.entry(set).or_default().extend(cases);
        }
    }
    for (set, cases) in by_set {
        summarise(set, &cases);
    }
    Ok(())
}

/// Those that the command line names, or else all.
fn chosen(all: &[&'static str]) -> Vec<&'static str> {
    let named: Vec<_> = all.iter().copied().filter(|word| env::args().any(|argument| argument == *word)).collect();
    if named.is_empty() { all.to_vec() } else { named }
}

fn calibration() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../reports/profile/calibration")
}

fn softwarp() -> Command {
    Command::new(env!("CARGO_BIN_EXE_softwarp"))
}

fn stdout_of(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Returns the command that runs a part.
fn prepare(part: &str, folder: &Path) -> Result<Vec<OsString>> {
    let corpus = calibration().join("corpus");
    let script = corpus.join(part).with_extension("py");
    if script.exists() {
        return Ok(vec!["python3".into(), script.into()]);
    }
    let mut nvcc = softwarp();
    nvcc.args(["nvcc", "-O2", "-std=c++17", "-lineinfo", "--expt-relaxed-constexpr", "-DNDEBUG"]);
    nvcc.args(["-gencode", "arch=compute_90a,code=compute_90a", "-lcublas", "-lcufft", "-lcurand"]);
    for entry in fs::read_dir(corpus.join(part))? {
        nvcc.args(Some(entry?.path()).filter(|path| path.extension() == Some(OsStr::new("cu"))));
    }
    stdout_of(nvcc.arg(corpus.join("main.cu")).arg("-o").arg(folder.join(part)))?;
    Ok(vec![folder.join(part).into()])
}

/// The label and the time of each case in a table that the corpus has printed.
fn rows(table: &str) -> Result<Vec<(Label, f64)>> {
    let parse = |row: &str| match row.split('\t').collect::<Vec<_>>()[..] {
        [_, program, version, size, us] => Ok(([program, version, size].map(str::to_owned), us.parse()?)),
        _ => anyhow::bail!("a row has the wrong number of columns: {row}"),
    };
    table.lines().skip(1).map(parse).collect()
}

/// The cases of the programs that fit `words`, each with the time of all that the device does between its borders.
fn estimate(command: &[OsString], options: &[&str], words: [&str; 2], folder: &Path) -> Result<Vec<(Label, f64)>> {
    let json = folder.join("profile.json");
    let mut profile = softwarp();
    profile.args(["profile", "--card", "h100"]).args(options).arg("--json").arg(&json);
    let cases = rows(&stdout_of(profile.args(command).arg("once").args(words))?)?;
    let report: Value = serde_json::from_slice(&fs::read(json)?)?;
    let spans = report["timeline"]["spans"].as_array().context("the report has no timeline")?;
    let stretches = spans.split(|span| span["name"] == "case_border").skip(1).step_by(2);
    let on_device = |span: &&Value| span["kind"] == "kernel" || span["kind"] == "memory";
    let times = stretches.map(|spans| spans.iter().filter(on_device).filter_map(|span| span["ms"].as_f64()).sum());
    let times: Vec<f64> = times.collect();
    ensure!(times.len() == cases.len(), "{} cases ran, and the timeline has {}", cases.len(), times.len());
    Ok(cases.into_iter().zip(times).map(|((label, _), ms)| (label, 1000.0 * ms)).collect())
}

impl Timed {
    fn error(&self) -> f64 {
        self.estimated_us / self.measured_us - 1.0
    }

    /// Versions of one program at one size do the same job.
    fn job(&self) -> [&str; 2] {
        [&self.label[0], &self.label[2]]
    }
}

fn summarise(name: &str, cases: &[Timed]) {
    let mut errors: Vec<f64> = cases.iter().map(|case| case.error().abs()).collect();
    errors.sort_by(f64::total_cmp);
    let count = errors.len();
    let median = errors[(count - 1) / 2].midpoint(errors[count / 2]);
    let tolerated = errors.partition_point(|&error| error <= TOLERATED);

    let mut pairs = 0;
    let mut right = 0;
    for slow in cases {
        for fast in cases.iter().filter(|fast| fast.job() == slow.job()) {
            if slow.measured_us >= DISTINCT * fast.measured_us {
                pairs += 1;
                right += usize::from(slow.estimated_us > fast.estimated_us);
            }
        }
    }
    println!(
        "{name}: median error {:.1}%, worst {:.0}%; {tolerated} of {count} cases within {:.0}%; \
         {right} of {pairs} pairs ranked rightly",
        100.0 * median,
        100.0 * errors[count - 1],
        100.0 * TOLERATED,
    );
}
