//! Any text is refused, or leaves out exactly the findings that it covers.
#![no_main]

use std::path::Path;

use softwarp_findings::{Colour, Finding, Frame, Kind, Kinds, Report, Role, Suppressions, Trace, render};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(rules) = String::from_utf8_lossy(bytes).parse::<Suppressions>() else { return };
    let place = Trace::Source(vec![Frame::new("/lib/é.cu", 120)]);
    let finding = Finding::new(Kind::Leak, "").label(Role::Fault, place, "").in_kernel("vendor::scan<int>");
    let covered = rules.cover(&finding);
    let mut report = Report { findings: vec![finding], ..Report::default() };
    report.select(&rules);
    assert_eq!(report.findings.is_empty(), covered);
    assert!(!render(&report, Kinds::all_but(&[]), Path::new("/"), Colour::Off).contains('\x1b'));
});
