//! From the collectors of several processes to each form of the report.

use std::fs;
use std::path::Path;

use serde_json::json;
use softwarp_findings::{
    CodeAddress, Collector, Colour, Finding, Frame, Kind, Kinds, Process, Report, Role, Suppressions, Trace, render,
    to_json, to_sarif,
};

const SOURCE: &[u8] =
    b"\xef\xbb\xbf__global__ void fill(int *out) {\r\n  out[i] = 0;  // clear\r\n}\r\ncudaMalloc(&out, n);\r\n";

fn overrun(file: &Path) -> Finding {
    let frames = vec![Frame::new("/usr/include/c++/14/array", 7), Frame::new(file.to_str().unwrap(), 2)];
    let allocation = Trace::Host(vec![CodeAddress { module: "program".into(), offset: 4 }]);
    Finding::new(Kind::OutOfBounds, "write to element 8 of an 8-element buffer")
        .label(Role::Fault, Trace::Source(frames), "thread 8 of block 0 writes here")
        .label(Role::Allocation, allocation, "32 bytes are allocated here")
        .help("test the index")
        .in_kernel("fill")
}

/// The same mistake in two processes, one of which makes it twice.
fn gathered(root: &Path) -> Report {
    let file = root.join("fill é.cu");
    fs::write(&file, SOURCE).unwrap();
    for times in [1, 2] {
        let collector = Collector::new(Kinds::all_but(&["leak".into()]), Some(root));
        collector.launched("fill");
        collector.add(Finding::new(Kind::Leak, "ignored"));
        for _ in 0..times {
            collector.add(overrun(&file));
        }
        collector.close();
    }
    let mut report = Report::gather(root).unwrap();
    report.resolve(|addresses| vec![Frame::new(file.to_str().unwrap(), addresses[0].offset as u32)]);
    report.select(&Suppressions::default());
    report.findings[0].processes = vec![process(root)];
    report
}

fn process(folder: &Path) -> Process {
    Process { pid: 7, command: vec!["./app".into(), "a b".into()], folder: folder.display().to_string() }
}

#[test]
fn the_text_shows_the_users_lines() {
    let root = tempfile::tempdir().unwrap();
    let text = render(&gathered(root.path()), Kinds::all_but(&["leak".into()]), root.path(), Colour::Off);
    let expected = "\
error[out-of-bounds]: write to element 8 of an 8-element buffer allocated at fill é.cu:4
 --> fill é.cu:2:3
  |
2 |   out[i] = 0;  // clear
  |   ^^^^^^^^^^^ thread 8 of block 0 writes here
3 | }
4 | cudaMalloc(&out, n);
  | -------------------- 32 bytes are allocated here
  |
  = note: 3 times, first in kernel `fill`
  = note: in process 7 (`./app 'a b'`)
  = help: test the index

softwarp check: 1 finding in 2 launches of 1 kernel, 0 copies and 0 allocations, in 2 processes
  ignored: leak
";
    assert_eq!(text, expected);
}

#[test]
fn a_finding_without_lines_says_how_to_get_them() {
    let finding = Finding::new(Kind::Misaligned, "odd").label(Role::Fault, Trace::UNKNOWN, "thread 1 reads");
    let report = Report { findings: vec![finding], ..Report::default() };
    let text = render(&report, Kinds::ALL, Path::new("/"), Colour::Off);
    assert!(text.contains("note: thread 1 reads") && text.contains("-lineinfo"), "{text}");
    assert!(render(&report, Kinds::ALL, Path::new("/"), Colour::On).contains('\u{1b}'));
}

#[test]
fn json_and_sarif_name_the_users_line() {
    let root = tempfile::tempdir().unwrap();
    let report = gathered(root.path());
    let finding = &to_json(&report, Kinds::ALL)["findings"][0];
    assert_eq!((&finding["kind"], &finding["locations"][0]["line"]), (&json!("out-of-bounds"), &json!(2)));
    let result = &to_sarif(&report, root.path())["runs"][0]["results"][0];
    let place = json!({"artifactLocation": {"uri": "fill%20%C3%A9.cu"}, "region": {"startLine": 2}});
    assert_eq!(result["locations"][0]["physicalLocation"], place);
    assert_eq!(result["occurrenceCount"], 3);
}

#[test]
fn suppressions_match_kinds_kernels_and_files() {
    let covers = |rules: &str| rules.parse::<Suppressions>().unwrap().cover(&overrun(Path::new("/src/vendor/a.cu")));
    for rules in [
        "* kernel:fi*",
        "\u{feff}# theirs\r\nout-of-bounds  file:vendor/*\r\n",
        "* file:a.cu:2",
        "# old line ends\r* kernel:fill\r",
        "*\tkernel: fill\t# why",
    ] {
        assert!(covers(rules), "{rules}");
    }
    for rules in ["", "leak kernel:fill", "* file:a.cu:3", "* file:dor/*"] {
        assert!(!covers(rules), "{rules}");
    }
    let error = |rules: &str| rules.parse::<Suppressions>().unwrap_err().to_string();
    assert!(error("\nrace kernel:a").starts_with("line 2: `race` is not a kind"));
    assert!(error("leak main.cu").starts_with("line 1: write"));
}

#[test]
fn a_suppression_that_matches_nothing_is_named() {
    let mut report = Report { findings: vec![overrun(Path::new("a.cu"))], ..Report::default() };
    report.select(&"* kernel:fill\nleak file:a.cu  # old\n* file:a.cu".parse().unwrap());
    let text = render(&report, Kinds::ALL, Path::new("/"), Colour::Off);
    assert!(text.ends_with("(1 suppressed)\n  unused suppression, line 2: leak file:a.cu\n"), "{text}");
    assert_eq!(to_json(&report, Kinds::ALL)["unused_suppressions"], json!(["line 2: leak file:a.cu"]));
}

#[test]
fn a_sarif_result_without_lines_is_at_its_program() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("app"), "").unwrap();
    let finding = Finding { processes: vec![process(root.path())], ..Finding::new(Kind::Leak, "lost") };
    let sarif = to_sarif(&Report { findings: vec![finding], ..Report::default() }, root.path());
    assert_eq!(sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "app");
}

#[test]
fn kernels_that_all_ran_unchecked_are_inconclusive() {
    let collector = Collector::new(Kinds::ALL, None);
    let verdict = || {
        let mut report = collector.report();
        report.coverage.demand_work(&[]);
        report.verdict()
    };
    collector.skipped_launch();
    assert_eq!(verdict(), "inconclusive");
    collector.launched("fill");
    assert_eq!(verdict(), "clean");
}

#[test]
fn a_journal_that_is_cut_short_keeps_its_findings_and_cannot_pass() {
    let root = tempfile::tempdir().unwrap();
    let collector = Collector::new(Kinds::ALL, Some(root.path()));
    collector.add(Finding::new(Kind::Leak, "first"));
    collector.add(Finding::new(Kind::Leak, "second"));
    let journal = fs::read_dir(root.path()).unwrap().next().unwrap().unwrap().path();
    let bytes = fs::read(&journal).unwrap();
    fs::write(&journal, &bytes[..bytes.len() - 10]).unwrap();
    let report = Report::gather(root.path()).unwrap();
    assert_eq!((report.findings.len(), report.coverage.failures.len()), (1, 1));
}
