//! The files of `--json`, `--sarif`, `--html` and `--trace`: what they record, and what they never replace.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{Run, Scratch, fixture};

fn read(folder: &Scratch, name: &str) -> Value {
    serde_json::from_slice(&fs::read(folder.file(name)).unwrap()).unwrap()
}

#[test]
fn a_report_replaces_nothing_that_the_user_made() {
    let folder = Scratch::new();
    let files = ["a.cu", "b.h", "train.py", "data.json", "rules"];
    for name in files {
        fs::write(folder.file(name), "# mine").unwrap();
    }
    symlink("a.cu", folder.file("link.json")).unwrap();
    for words in [
        "check --json a.cu a.cu",
        "check a.cu --sarif b.h",
        "check --json link.json ./app",
        "check --json app true",
        "check --json rules --suppressions ./rules ./app",
        "profile --html train.py python3 train.py",
        "profile --json data.json ./app --input=data.json",
    ] {
        folder.softwarp(words).expect(125).prints("").says(&["would replace"]);
    }
    folder.softwarp("profile --json new --trace ./new ./app").expect(125).says(&["--json and --trace both name"]);
    folder.softwarp("check ./app --json data.json").expect(0).prints("[--json][data.json]");
    for name in files {
        assert_eq!(fs::read_to_string(folder.file(name)).unwrap(), "# mine");
    }
}

#[test]
fn a_failed_run_leaves_no_older_report() {
    let folder = Scratch::new();
    fs::write(folder.file("broken.cu"), "broken").unwrap();
    for words in ["profile --json old.json broken.cu", "check --json old.json --suppressions missing ./app"] {
        fs::write(folder.file("old.json"), "{}").unwrap();
        folder.softwarp(words).expect(125);
        assert!(!folder.file("old.json").exists());
    }
}

#[test]
fn one_report_that_cannot_be_written_costs_no_other() {
    let folder = Scratch::new();
    let printed = folder.softwarp("check --json /dev/full --sarif r.sarif ./app overrun").expect(125);
    printed.says(&["error[out-of-bounds]", "cannot write /dev/full"]);
    assert_eq!(read(&folder, "r.sarif")["runs"][0]["results"][0]["ruleId"], "out-of-bounds");
    folder.softwarp("profile --json /dev/full ./app").expect(125).says(&["fill<0>", "cannot write /dev/full"]);
}

#[test]
fn reports_record_how_the_run_ended() {
    let folder = Scratch::new();
    for (script, run, field, value) in [
        ("exit 3", json!({"status": 3, "signal": null, "timed_out": false}), "exitCode", json!(3)),
        ("kill -KILL $$", json!({"status": null, "signal": 9, "timed_out": false}), "exitSignalNumber", json!(9)),
        ("sleep 100", json!({"status": null, "signal": null, "timed_out": true}), "executionSuccessful", json!(false)),
    ] {
        let limit = if run["timed_out"] == true { 0.1 } else { 100.0 };
        let mut command = folder.softwarp(&format!("check --timeout {limit} --json r.json --sarif r.sarif sh -c"));
        assert!(!command.arg(script).output().unwrap().status.success());
        let report = read(&folder, "r.json");
        assert_eq!((&report["run"], &report["verdict"]), (&run, &json!("inconclusive")));
        assert!(report["not_checked"][0].as_str().unwrap().contains("no process used CUDA"));
        let invocation = &read(&folder, "r.sarif")["runs"][0]["invocations"][0];
        assert_eq!(invocation[field], value);
        assert_eq!(invocation["toolExecutionNotifications"][0]["level"], "error");
    }
}

#[test]
fn sarif_names_files_from_the_repositorys_root() {
    let folder = Scratch::new();
    for name in [".git", "src", "build"] {
        fs::create_dir(folder.file(name)).unwrap();
    }
    fs::copy(fixture("verdict.cu"), folder.file("src/a é.cu")).unwrap();
    let mut command = folder.softwarp("check --sarif r.sarif --json r.json");
    command.args(["../src/a é.cu", "overrun"]).current_dir(folder.file("build")).expect(1);
    let result = &read(&folder, "build/r.sarif")["runs"][0]["results"][0];
    assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "src/a%20%C3%A9.cu");
    let process = &read(&folder, "build/r.json")["findings"][0]["processes"][0];
    assert_eq!(process["command"], json!(["../src/a é.cu", "overrun"]));
}

#[test]
fn a_report_on_standard_output_is_added_to_its_log() {
    let folder = Scratch::new();
    fs::write(folder.file("log"), "earlier\n").unwrap();
    let log = fs::File::options().append(true).open(folder.file("log")).unwrap();
    folder.softwarp("check --json /dev/stdout ./app x").stdout(log).expect(0);
    assert!(fs::read_to_string(folder.file("log")).unwrap().starts_with("earlier\n[x]{"));
}
