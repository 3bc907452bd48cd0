//! Damages suppression files and profiles at random. Each is read or refused, and nothing may panic.
//! `SOFTWARP_FUZZ_CASES` sets how many are tried.

use softwarp_findings::{Finding, Frame, Kind, Report, Role, Suppressions, Trace};
use softwarp_profile::compare::{Comparison, Profile};

const DEFAULT_CASES: u64 = 5000;
const PIECES: [&str; 12] = ["", "0", "-", "e308", "18446744073709551615", "*", "#", ":", "\"", "\r\n", "é", "\u{feff}"];

/// `accepts` must be true of some damaged forms of `sample`, and false of some.
fn damage(sample: &str, accepts: impl Fn(&str) -> bool + std::panic::RefUnwindSafe) {
    let cases = std::env::var("SOFTWARP_FUZZ_CASES").map_or(DEFAULT_CASES, |cases| cases.parse().unwrap());
    let is_accepted = |&seed: &u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = sample.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..bytes.len());
            let end = bytes.len().min(start + random.usize(..4));
            bytes.splice(start..end, random.choice(PIECES).unwrap().bytes());
        }
        let text = String::from_utf8_lossy(&bytes);
        std::panic::catch_unwind(|| accepts(&text)).unwrap_or_else(|_| panic!("seed {seed} fails:\n{text}"))
    };
    let accepted = (0..cases).filter(is_accepted).count() as u64;
    assert!((cases / 100..cases).contains(&accepted), "{accepted} of {cases} were accepted");
}

#[test]
fn suppressions() {
    damage("# Theirs.\nshared-race kernel:vendor::scan*\nleak file:./lib/*  # soon\n* file:a.cu:120\n", |text| {
        let place = Trace::Source(vec![Frame::new("/lib/a.cu", 120)]);
        let finding = Finding::new(Kind::Leak, "").label(Role::Fault, place, "").in_kernel("vendor::scan<int>");
        let mut report = Report { findings: vec![finding], ..Report::default() };
        text.parse::<Suppressions>().map(|rules| report.select(&rules)).is_ok()
    });
}

#[test]
fn profiles() {
    let sample = r#"{"version":1,"copies":[{"bytes":4096}],"launches":[
        {"kernel":"scan","launches":3,"estimated_ms":0.25,"counters":{"global_load_sectors":512}},
        {"kernel":"scan","estimated_ms":1,"counters":{"global_load_sectors":1}}]}"#;
    let sound: Profile = serde_json::from_str(sample).unwrap();
    damage(sample, |text| {
        let Ok(damaged) = serde_json::from_str(text) else { return false };
        for (old, new) in [(&sound, &damaged), (&damaged, &sound), (&damaged, &damaged)] {
            let comparison = Comparison::new(old, new, 0.05);
            assert_eq!(comparison.passes(), comparison.to_string().lines().last().unwrap().starts_with("ok"));
        }
        true
    });
}
