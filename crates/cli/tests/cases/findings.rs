//! Programs that are judged by what `softwarp check` finds in them, on each engine.

use std::fs;
use std::path::Path;
use std::process::Command;

use libtest_mimic::{Failed, Trial};
use serde_json::Value;

use crate::case::{Case, ENGINES, stdout_of};

/// A kind of finding and a line.
type Mark = (String, u64);

/// Each program has the bug that its `BUG` comments mark, and none when it is built with `-DFIXED`.
pub fn bugs() -> Vec<Trial> {
    let mut trials = Vec::new();
    for engine in ENGINES {
        for case in
            ["tests/cases/bugs", "tests/cases/bugs/cpu_only", "tests/programs/gpu"].into_iter().flat_map(Case::all_in)
        {
            if !marks(&case, "BUG: ").is_empty() {
                trials.push(case.trial(engine, move |case| explains(case, engine, "BUG: ", &[])));
            }
            let fixed = move |case: &Case| passes(case.command_with_flags("check", engine, "-DFIXED"));
            trials.push(case.trial(&format!("fixed::{engine}"), fixed));
        }
    }
    trials
}

/// The scenarios of a program pass together, and each fails with its mutation; `scenario.h` has the convention.
pub fn mutations() -> Vec<Trial> {
    let mut trials = Vec::new();
    for engine in ENGINES {
        for case in Case::all_in("tests/programs/check") {
            trials.push(case.trial(engine, move |case| passes(case.command("check", engine))));
            let source = fs::read_to_string(&case.path).unwrap();
            for name in source.split("\nSCENARIO(").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0.to_owned()))
            {
                trials.push(case.trial(&format!("{name}::{engine}"), move |case| {
                    explains(case, engine, &format!("BUG({name}): "), &[&name])
                }));
            }
        }
    }
    trials
}

/// CUB, Thrust, libcu++ and cooperative groups raise no alarm.
pub fn libraries() -> Vec<Trial> {
    let is_library = |case: &Case| case.path.file_name().unwrap().to_string_lossy().starts_with("coop_");
    let quiet = |case: &Case| stdout_of(case.command("check", "interp").args(["--ignore", "leak"]), 0).map(drop);
    Case::all_in("tests/cases/isa").into_iter().filter(is_library).map(|case| case.trial("check", quiet)).collect()
}

/// The options that choose findings and carry them to CI.
pub fn options() -> Vec<Trial> {
    let cases = Case::all_in("tests/cases/bugs");
    let case = cases.iter().find(|case| case.path.ends_with("shared_race_missing_barrier.cu")).unwrap();
    let test = |case: &Case| {
        let folder = tempfile::tempdir()?;
        let rules = folder.path().join("rules");
        let sarif = folder.path().join("report.sarif");
        let check = || case.command("check", "interp");
        fs::write(&rules, "* kernel:trans*\n")?;
        let output = check().arg("--suppressions").arg(&rules).output()?;
        assert!(String::from_utf8_lossy(&output.stderr).contains("suppressed)"), "{output:?}");
        assert!(!String::from_utf8_lossy(&output.stderr).contains("error[shared-race]"), "{output:?}");
        for leaving_out in [["--ignore", "shared-race,uninitialized-read"], ["--kernel", "other"]] {
            assert_eq!(findings(check().args(leaving_out), &[])?.1, []);
        }
        stdout_of(check().args(["--kernel", "transpose", "--sarif"]).arg(&sarif), 1)?;
        assert!(fs::read_to_string(&sarif)?.contains(r#"shared_race_missing_barrier.cu""#));

        fs::write(&rules, "race everywhere\n")?;
        stdout_of(check().arg("--suppressions").arg(&rules), 125)?;
        stdout_of(check().args(["--ignore", "race"]), 125)?;
        stdout_of(check().args(["--json", "no/such/folder.json"]), 125).map(drop)
    };
    vec![case.trial("options", test)]
}

pub fn marks(case: &Case, prefix: &str) -> Vec<Mark> {
    let source = fs::read_to_string(&case.path).unwrap();
    let mark = |(number, line): (u64, &str)| Some((line.split_once(prefix)?.1.split(' ').next()?.to_owned(), number));
    (1..).zip(source.lines()).filter_map(mark).collect()
}

/// The exit status, and the findings at their places in the user's files.
pub fn findings(command: &mut Command, arguments: &[&str]) -> Result<(Option<i32>, Vec<Mark>), Failed> {
    let json = tempfile::NamedTempFile::new()?;
    let status = command.arg("--json").arg(json.path()).arg("--").args(arguments).output()?.status;
    let report: Value = serde_json::from_slice(&fs::read(json.path())?)?;
    let mut found = Vec::new();
    for finding in report["findings"].as_array().unwrap() {
        let places = finding["locations"].as_array().unwrap().iter();
        let own = places.filter(|place| Path::new(place["file"].as_str().unwrap()).extension() == Some("cu".as_ref()));
        found.extend(own.map(|place| (finding["kind"].as_str().unwrap().to_owned(), place["line"].as_u64().unwrap())));
    }
    Ok((status.code(), found))
}

/// Returns the report.
pub fn finds(case: &Case, mut command: Command, prefix: &str, arguments: &[&str]) -> Result<String, Failed> {
    let wanted = marks(case, prefix);
    let printed = tempfile::NamedTempFile::new()?;
    let (status, found) = findings(command.stderr(printed.reopen()?), arguments)?;
    if status != Some(1) || !wanted.iter().any(|mark| found.contains(mark)) {
        return Err(format!("wanted one of {wanted:?}; found {found:?}, and exited with {status:?}").into());
    }
    Ok(fs::read_to_string(printed.path())?)
}

/// A `REPORT` comment has words that the CPU device's report must hold.
fn explains(case: &Case, engine: &str, prefix: &str, arguments: &[&str]) -> Result<(), Failed> {
    let report = finds(case, case.command("check", engine), prefix, arguments)?;
    let source = fs::read_to_string(&case.path)?;
    match source.split_once(&prefix.replace("BUG", "REPORT")).and_then(|(_, rest)| rest.lines().next()) {
        Some(words) if !report.contains(words) => Err(format!("wanted `{words}` in: {report}").into()),
        _ => Ok(()),
    }
}

pub fn passes(mut command: Command) -> Result<(), Failed> {
    let printed = stdout_of(&mut command, 0)?;
    if printed == "ok\n" { Ok(()) } else { Err(printed.into()) }
}
