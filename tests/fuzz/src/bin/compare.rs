//! Any two reports, with a NUL between them, are refused or compared, and the text agrees with the verdict.
#![no_main]

use softwarp_profile::compare::{Comparison, Profile};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let reports: Vec<Profile> =
        bytes.splitn(2, |&byte| byte == 0).filter_map(|json| serde_json::from_slice(json).ok()).collect();
    let (Some(old), Some(new)) = (reports.first(), reports.last()) else { return };
    let comparison = Comparison::new(old, new, 0.05);
    let text = comparison.to_string();
    assert_eq!(comparison.passes(), text.lines().last().is_some_and(|line| line.starts_with("ok")));
    assert!(!text.contains('\x1b'));
});
