//! What `check` finds on the host's side of a program: the modes of `tests/programs/host/calls.cu`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use libtest_mimic::{Failed, Trial};
use softwarp_toolchain::find_program;

use crate::case::{Case, needing, repository, stdout_of};
use crate::findings::{findings, marks};
use crate::gpu;

const FOLDER: &str = "tests/programs/host";

pub fn trials() -> Vec<Trial> {
    let case = Case { path: repository().join(FOLDER).join("calls.cu") };
    let source = fs::read_to_string(&case.path).unwrap();
    let mut trials = Vec::new();
    for mode in source.split("\nMODE(").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
        // Whether a result is used, and which pointers are left, both depend on the host's machine code.
        for (way, level) in [("interp", "-O0"), ("interp", "-O2"), (gpu::INTERPOSER, "-O0"), (gpu::CARD, "-O0")] {
            if way != "interp" && mode.starts_with("cpu_") {
                continue;
            }
            let mode = mode.to_owned();
            let trial = case.trial(&format!("{mode}::{way}{level}"), move |case| {
                has_its_marks(case, &mode, &mut case.command_with_flags("check", way, level))
            });
            trials.push(needing("a GPU", way != gpu::CARD || gpu::has_card(), trial));
        }
    }
    for (verb, way) in [("run", "interp"), ("profile", "interp"), ("profile", gpu::INTERPOSER)] {
        trials.push(case.trial(&format!("refusal::{verb}::{way}"), move |case| mentions_a_refusal(case, verb, way)));
    }
    trials.push(case.trial("as_a_child", finds_the_same_in_a_child));
    let python = Trial::test("host::pool", || {
        let printed = stdout_of(softwarp("check").args(["python3", "pool.py"]), 0)?;
        if printed == "ok\n" { Ok(()) } else { Err(printed.into()) }
    });
    trials.push(needing("python3", find_program("python3").is_some(), python));
    trials
}

fn softwarp(verb: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_softwarp"));
    command.arg(verb).env("SOFTWARP_DEVICE", "cpu").current_dir(repository().join(FOLDER));
    command
}

fn has_its_marks(case: &Case, mode: &str, command: &mut Command) -> Result<(), Failed> {
    let wanted = BTreeSet::from_iter(marks(case, &format!("BUG({mode}): ")));
    let (status, found) = findings(command, &[mode])?;
    let found = BTreeSet::from_iter(found);
    if found == wanted && status == Some((!wanted.is_empty()).into()) {
        return Ok(());
    }
    Err(format!("wanted {wanted:?}; found {found:?}, and exited with {status:?}").into())
}

fn mentions_a_refusal(case: &Case, verb: &str, way: &str) -> Result<(), Failed> {
    let output = case.command_with_flags(verb, way, "-O0").args(["--", "refused_often"]).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = said.lines().filter(|line| line.contains("a launch was refused")).collect();
    match lines[..] {
        [line] if line.contains("`number`") && line.contains("2048") => Ok(()),
        _ => Err(said.into()),
    }
}

/// The first kernel of the race is launched before its process has a stream.
fn finds_the_same_in_a_child(case: &Case) -> Result<(), Failed> {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("host-calls");
    stdout_of(softwarp("nvcc").args(["calls.cu", "-lcuda", "-lcublas", "-lcurand", "-o"]).arg(&program), 0)?;
    let output = softwarp("check").args(["sh", "-c", r#""$0" late_stream; true"#]).arg(&program).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    let (_, line) = marks(case, "BUG(late_stream): ")[0];
    let is_found = said.contains("error[stream-race]") && said.contains(&format!("calls.cu:{line}"));
    if is_found && output.status.code() == Some(1) { Ok(()) } else { Err(said.into()) }
}
