//! Programs that are judged by their profile.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use libtest_mimic::{Failed, Trial};
use serde_json::Value;

use crate::case::{Case, ENGINES, stdout_of};
use crate::gpu::INTERPOSER;

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for engine in ENGINES {
        for case in Case::all_in("tests/cases/counters") {
            trials.push(case.trial(engine, move |case| counts_as_recorded(case, engine)));
        }
        for case in Case::all_in("tests/cases/counters/tensor") {
            trials.push(case.trial(engine, move |case| counts_tiles_as_recorded(case, engine)));
        }
        trials.push(named("sampled").trial(engine, move |case| extrapolates_a_sample(case, engine)));
        trials.push(named("kinds").trial(engine, move |case| counts_as_marked(case, engine)));
    }
    for way in ENGINES.into_iter().chain([INTERPOSER]) {
        trials.push(named("matrix").trial(way, move |case| counts_as_marked(case, way)));
    }
    trials.push(named("matrix").trial("unmodelled", names_what_twins_leave_out));
    for case in [named("kernel_advice"), named("schedule_advice")] {
        trials.extend([case.trial("marked", advises_as_marked), case.trial("fixed", advises_nothing_when_fixed)]);
    }
    trials.extend([
        named("kernel_advice").trial("deterministic", is_the_same_on_any_engine),
        named("library_types").trial("priced", prices_library_calls_by_type),
        named("hidden_costs").trial("priced", prices_hidden_costs),
        named("pinned_and_polling").trial("bus", prices_the_bus),
        named("pinned_and_polling").trial("waits", leaves_waiting_out),
        named("window").trial("chosen", keeps_to_the_window),
        named("window").trial("crash", reports_up_to_a_crash),
        named("window").trial("compare", compares),
    ]);
    trials
}

fn named(name: &str) -> Case {
    Case::all_in("tests/cases/profile").into_iter().find(|case| case.path.file_stem().unwrap() == name).unwrap()
}

fn report(case: &Case, engine: &str, options: &[&str]) -> Result<Value, Failed> {
    let file = tempfile::NamedTempFile::new()?;
    stdout_of(case.command("profile", engine).arg("--json").arg(file.path()).args(options), 0)?;
    Ok(serde_json::from_slice(&fs::read(file.path())?)?)
}

fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

/// Each word of each comment that starts with `label`, with its line.
fn marks(case: &Case, label: &str) -> BTreeSet<(u64, String)> {
    let source = fs::read_to_string(&case.path).unwrap();
    let comments = (1..).zip(source.lines()).filter_map(|(number, line)| Some((number, line.split_once(label)?.1)));
    comments.flat_map(|(number, words)| words.split_whitespace().map(move |word| (number, word.to_owned()))).collect()
}

pub fn counts_as_recorded(case: &Case, engine: &str) -> Result<(), Failed> {
    let report = report(case, engine, &[])?;
    let recording = fs::read_to_string(case.path.with_extension("tsv"))?;
    let (header, rows) = recording.split_once('\n').unwrap();
    assert_eq!(items(&report["launches"]).len(), rows.lines().count());
    for (launch, row) in items(&report["launches"]).iter().zip(rows.lines()) {
        let row: BTreeMap<&str, &str> = header.split('\t').zip(row.split('\t')).collect();
        for (&column, &recorded) in &row {
            let is_memory = column.starts_with("global_") || column.starts_with("shared_");
            if (is_memory && row["ptx_exact"] == "yes") || (column == "fp32_flops" && row["flops_exact"] == "yes") {
                assert_eq!(launch["counters"][column].to_string(), recorded, "{column} of launch {}", row["launch"]);
            }
        }
    }
    Ok(())
}

pub fn counts_tiles_as_recorded(case: &Case, engine: &str) -> Result<(), Failed> {
    let report = report(case, engine, &[])?;
    let recording = fs::read_to_string(case.path.with_extension("tsv"))?;
    let (header, rows) = recording.split_once('\n').unwrap();
    assert_eq!(items(&report["launches"]).len(), rows.lines().count());
    for (number, (launch, row)) in items(&report["launches"]).iter().zip(rows.lines()).enumerate() {
        for (column, recorded) in header.split('\t').zip(row.split('\t')).skip(2) {
            // The folder's README says what the hardware does not confirm of `cp.async`.
            let is_copy = launch["kernel"].as_str().unwrap().starts_with("copies");
            let is_strided = matches!(number, 1 | 2);
            if !(is_copy && (column == "shared_store_wavefronts" || (column == "global_load_sectors" && is_strided))) {
                let counted = launch["counters"][column].as_u64().unwrap_or(0);
                assert_eq!(counted.to_string(), recorded, "{column} of launch {number}");
            }
        }
    }
    Ok(())
}

fn extrapolates_a_sample(case: &Case, engine: &str) -> Result<(), Failed> {
    let whole = report(case, engine, &[])?;
    let sampled = report(case, engine, &["--sample", "6"])?;
    assert_eq!(sampled["launches"][0]["counters"], whole["launches"][0]["counters"]);
    assert_eq!(sampled["launches"][0]["distinct_bytes"], whole["launches"][0]["distinct_bytes"]);
    // The last launch would hang if any of its blocks were left out.
    assert_eq!((&sampled["launches"][0]["sampled_blocks"], &sampled["sampled_launches"]), (&6.into(), &2.into()));
    // The second turn of the first kernel lies outside this window, and is sampled all the same.
    let output = case.command("profile", engine).args(["--sample", "6", "--count", "1"]).output()?;
    assert_eq!(String::from_utf8_lossy(&output.stdout), "6 blocks ran\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("the program's results are not valid"));
    let output = case.command("profile", engine).args(["--sample", "6", "--kernel", "take_turns"]).output()?;
    assert_eq!(String::from_utf8_lossy(&output.stdout), "1000 blocks ran\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("`take_turns` runs all its blocks"));
    Ok(())
}

fn counts_as_marked(case: &Case, engine: &str) -> Result<(), Failed> {
    let report = report(case, engine, &[])?;
    let lines: Vec<&Value> = items(&report["kernels"]).iter().flat_map(|kernel| items(&kernel["lines"])).collect();
    for (number, mark) in marks(case, "// COUNTS:") {
        let (counter, wanted) = mark.split_once('=').unwrap();
        let own = lines.iter().filter(|line| line["line"] == number);
        let counted: u64 = own.filter_map(|line| line["counters"][counter].as_u64()).sum();
        assert_eq!(counted.to_string(), wanted, "{counter} at line {number}");
    }
    Ok(())
}

fn names_what_twins_leave_out(case: &Case) -> Result<(), Failed> {
    let output = case.command("check", INTERPOSER).output()?;
    let summary = String::from_utf8_lossy(&output.stderr);
    assert!(summary.contains("in `tiles`, where matrix instructions or copies read it"), "{summary}");
    Ok(())
}

fn advice(report: &Value) -> BTreeSet<(u64, String)> {
    let place = |advice: &Value| (advice["line"].as_u64().unwrap_or(0), advice["kind"].as_str().unwrap().to_owned());
    items(&report["advice"]).iter().map(place).collect()
}

fn advises_as_marked(case: &Case) -> Result<(), Failed> {
    assert_eq!(advice(&report(case, "interp", &[])?), marks(case, "// ADVICE:"));
    Ok(())
}

fn advises_nothing_when_fixed(case: &Case) -> Result<(), Failed> {
    assert_eq!(advice(&report(case, "interp", &["--nvcc-flags", "-DFIXED"])?), BTreeSet::new());
    Ok(())
}

fn is_the_same_on_any_engine(case: &Case) -> Result<(), Failed> {
    assert_eq!(report(case, "jit", &[])?, report(case, "interp", &["--seed", "5"])?);
    Ok(())
}

fn prices_library_calls_by_type(case: &Case) -> Result<(), Failed> {
    let report = report(case, "interp", &[])?;
    let bounds: Vec<&Value> = items(&report["libraries"]).iter().map(|total| &total["bound"]).collect();
    assert_eq!(bounds, ["issue", "tensor"]);
    assert_eq!(report["libraries"][1]["arithmetic"], "tf32");
    Ok(())
}

fn prices_hidden_costs(case: &Case) -> Result<(), Failed> {
    let report = report(case, "interp", &[])?;
    let launches = items(&report["launches"]);
    let ms = |launch: usize, bound: &str| {
        let own = items(&launches[launch]["bounds"]).iter().find(|it| it["bound"] == bound);
        own.map_or(0.0, |it| it["estimated_ms"].as_f64().unwrap())
    };
    // Each of the four copies of the unrolled line has a quarter of the bins.
    assert_eq!(ms(0, "atomics"), ms(1, "atomics"));
    assert!(ms(0, "atomics") > 0.0);
    assert_eq!(launches[2]["counters"]["linear_bulk_copies"], 8 * 256);
    assert!(ms(2, "bulk_copies") > ms(2, "l2"));
    assert!((0.05..0.06).contains(&ms(3, "latency")));

    let bytes = Vec::from_iter(items(&report["libraries"]).iter().map(|total| total["bytes"].as_u64().unwrap()));
    assert_eq!(bytes, [(1 + 2) * 2 * 8 * 256 * 256]);
    Ok(())
}

fn prices_the_bus(case: &Case) -> Result<(), Failed> {
    let copy = &report(case, "jit", &[])?["launches"][0];
    assert_eq!(copy["bound"], "bus");
    // 4 MiB at about 50 GB/s.
    assert!((0.06..0.12).contains(&copy["estimated_ms"].as_f64().unwrap()), "{copy}");
    Ok(())
}

/// A seed makes blocks start before those that they wait for, and a sample would leave those out.
fn leaves_waiting_out(case: &Case) -> Result<(), Failed> {
    let relay = |options: &[&str]| report(case, "interp", options).map(|report| report["launches"][1].clone());
    let plain = relay(&[])?;
    for other in [relay(&["--seed", "3"])?, relay(&["--sample", "8"])?] {
        assert_eq!([&other["counters"], &other["estimated_ms"]], [&plain["counters"], &plain["estimated_ms"]]);
    }
    assert!(plain["counters"].is_object());
    assert_eq!(report(case, "interp", &[])?["launches"][2]["counters"]["fp32_flops"], 2 * 32 * 1000);
    Ok(())
}

fn grids(report: &Value) -> Vec<u64> {
    items(&report["launches"]).iter().map(|launch| launch["grid"][0].as_u64().unwrap()).collect()
}

fn keeps_to_the_window(case: &Case) -> Result<(), Failed> {
    let whole = report(case, "interp", &[])?;
    assert_eq!(grids(&whole), [2, 3, 4, 5]);
    let ranges = items(&whole["timeline"]["spans"]).iter().filter(|span| span["kind"] == "range");
    assert_eq!(ranges.map(|span| &span["name"]).collect::<Vec<_>>(), ["wide", "outer"]);
    assert_eq!(grids(&report(case, "interp", &["--kernel", "add<1>", "--skip", "1", "--count", "1"])?), [4]);
    Ok(())
}

fn reports_up_to_a_crash(case: &Case) -> Result<(), Failed> {
    let file = tempfile::NamedTempFile::new()?;
    let output = case.command("profile", "interp").arg("--json").arg(file.path()).args(["--", "crash"]).output()?;
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&output.status), Some(libc::SIGABRT));
    let report: Value = serde_json::from_slice(&fs::read(file.path())?)?;
    assert_eq!(grids(&report), [2, 3, 4, 5, 6]);
    assert_eq!(report["incomplete_launches"], 1);
    Ok(())
}

fn compares(case: &Case) -> Result<(), Failed> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("less"), report(case, "interp", &["--count", "3"])?.to_string())?;
    fs::write(folder.path().join("more"), report(case, "interp", &[])?.to_string())?;
    fs::write(folder.path().join("findings"), r#"{"version": 1, "findings": []}"#)?;
    let compare = |arguments: &[&str], status| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_softwarp"));
        stdout_of(command.current_dir(folder.path()).arg("compare").args(arguments), status)
    };
    assert_eq!(compare(&["more", "more", "--threshold", "0"], 0)?, "ok: nothing changed\n");
    assert!(compare(&["less", "more"], 1)?.contains("REGRESSION"));
    compare(&["less", "more", "--threshold", "200"], 0)?;
    compare(&["more", "less"], 0)?;
    compare(&["more", "findings"], 125)?;
    Ok(())
}
