//! Programs that are judged by what they print, on each engine.

use std::fs;
use std::process::Command;

use libtest_mimic::{Failed, Trial};

use crate::case::{Case, ENGINES, entries, needing, stdout_of};
use crate::edges;

/// Every `NAME.cu` that has a `NAME.out` beside it must print exactly that.
pub fn recorded() -> Vec<Trial> {
    let folders = entries("tests/cases").into_iter().filter(|path| path.is_dir() && !path.ends_with(edges::FOLDER));
    let cases = folders.flat_map(Case::all_in);
    let cases = cases.filter(|case| case.path.with_extension("out").exists()).collect();
    on_each_engine(cases, |case, engine| prints_its_recording(case, case.command("run", engine)))
}

/// clang's PTX differs from nvcc's in style. What it cannot build is refused by name.
pub fn through_clang() -> Vec<Trial> {
    const REFUSED: [(&str, &str); 5] = [
        ("coop_libcudacxx", "__shared__"),
        ("core_atomics", "atomicExch"),
        ("core_memory_spaces", "__stcg"),
        ("hopper_clusters", "clang ignores `__cluster_dims__`"),
        ("hopper_tma_modes", "clang ignores `__cluster_dims__`"),
    ];
    let test = |case: &Case| {
        let mut command = case.command("run", "interp");
        command.args(["--compiler", "clang"]);
        let Some((_, cause)) = REFUSED.iter().find(|(name, _)| case.path.file_stem().unwrap() == *name) else {
            return prints_its_recording(case, command);
        };
        let output = command.output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        if output.status.code() == Some(125) && complaint.contains(cause) { Ok(()) } else { Err(complaint.into()) }
    };
    let installed = softwarp_toolchain::find_clang().is_ok();
    Case::all_in("tests/cases/isa").iter().map(|case| needing("clang", installed, case.trial("clang", test))).collect()
}

/// Every example checks its own result, and ends its output with `ok`.
pub fn examples() -> Vec<Trial> {
    let mut trials = on_each_engine(Case::all_in("examples"), |case, engine| prints_ok(case.command("run", engine)));
    trials.extend(Case::all_in("examples").iter().map(|case| {
        let trial = case.trial("clang", |case| {
            let mut command = case.command("run", "auto");
            command.args(["--compiler", "clang"]);
            prints_ok(command)
        });
        needing("clang", softwarp_toolchain::find_clang().is_ok(), trial)
    }));
    trials
}

/// One engine after the other, so that two threads do not wait for the same build.
fn on_each_engine(cases: Vec<Case>, test: fn(&Case, &str) -> Result<(), Failed>) -> Vec<Trial> {
    let trials = |engine| cases.iter().map(move |case| case.trial(engine, move |case| test(case, engine)));
    ENGINES.into_iter().flat_map(trials).collect()
}

pub fn prints_its_recording(case: &Case, mut command: Command) -> Result<(), Failed> {
    let printed = stdout_of(&mut command, 0)?;
    let recorded = String::from_utf8_lossy(&fs::read(case.path.with_extension("out"))?).into_owned();
    let lines = |text: &str| Vec::from_iter(text.split_inclusive('\n').chain(["(the end)"]).map(str::to_owned));
    match lines(&printed).iter().zip(&lines(&recorded)).find(|(printed, recorded)| printed != recorded) {
        Some((printed, recorded)) => Err(format!(" printed {printed:?}\nrecorded {recorded:?}").into()),
        None => Ok(()),
    }
}

fn prints_ok(mut command: Command) -> Result<(), Failed> {
    // An example takes its size and the file that it writes, if any, as arguments.
    let scratch = tempfile::tempdir()?;
    let printed = stdout_of(command.arg("100").arg(scratch.path().join("output")), 0)?;
    if printed.ends_with("ok\n") { Ok(()) } else { Err(printed.into()) }
}
