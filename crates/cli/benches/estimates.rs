//! Holds the profiler's estimates against times that were recorded on an H100.
//!
//! `cargo bench -p softwarp --bench estimates`

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

fn main() -> Result<()> {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let calibration = repository.join("crates/reports/profile/calibration");
    let benches = repository.join("benches");

    println!("Kernels that mix the calibrated costs");
    let mut errors = Vec::new();
    let estimated = estimates(&calibration.join("mixes.cu"), &["once"])?;
    for ((name, us), ms) in recording(&calibration.join("h100_mixes.tsv"))?.into_iter().zip(estimated) {
        errors.push(error(&name, ms, us / 1000.0));
    }
    summarise(errors);

    println!("The benchmarks, and their scales");
    let mut errors = Vec::new();
    for (label, ms) in recording(&benches.join("h100_times.tsv"))? {
        let (name, scale) = label.split_once(' ').context("a benchmark has no scale")?;
        // A benchmark does its work once to warm up, and once for each repeat.
        let both: f64 = estimates(&benches.join(format!("{name}.cu")), &[scale, "1"])?.iter().sum();
        errors.push(error(&label, both / 2.0, ms));
    }
    summarise(errors);
    Ok(())
}

/// The rows of a table under its header: the last column, and the others as its label.
fn recording(path: &Path) -> Result<Vec<(String, f64)>> {
    let row = |line: &str| {
        let (label, time) = line.rsplit_once('\t').context("a row has no time")?;
        Ok((label.replace('\t', " "), time.parse()?))
    };
    fs::read_to_string(path)?.lines().skip(1).map(row).collect()
}

/// Milliseconds for each launch.
fn estimates(program: &Path, arguments: &[&str]) -> Result<Vec<f64>> {
    let json = tempfile::NamedTempFile::new()?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_softwarp"));
    command.args(["profile", "--device", "cpu", "--nvcc-flags", "-O2", "--json"]).args([json.path(), program]);
    let output = command.arg("--").args(arguments).output()?;
    ensure!(output.status.success(), "{} failed: {}", program.display(), String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&fs::read(json.path())?)?;
    let launches = report["launches"].as_array().context("the report has no launches")?;
    Ok(launches.iter().filter_map(|launch| launch["estimated_ms"].as_f64()).collect())
}

fn error(label: &str, estimated: f64, measured: f64) -> f64 {
    let error = estimated / measured - 1.0;
    println!("{label:20} estimated {estimated:6.3} ms, measured {measured:6.3} ms {:+5.0}%", 100.0 * error);
    error.abs()
}

fn summarise(mut errors: Vec<f64>) {
    errors.sort_by(f64::total_cmp);
    let median = errors[(errors.len() - 1) / 2].midpoint(errors[errors.len() / 2]);
    println!("median error {:.0}%, worst {:.0}%\n", 100.0 * median, 100.0 * errors[errors.len() - 1]);
}
