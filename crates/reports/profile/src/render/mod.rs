//! A report for the terminal, for tools, for Perfetto and for a browser.

mod html;
mod terminal;
mod trace;

use std::io::{self, Write};

pub use self::html::html;
pub use self::terminal::terminal;
pub use self::trace::trace;
use crate::Report;
use crate::model::{Bound, H100};
use crate::report::Timing;
use crate::units::{bytes, count, percent, plural, significant};

/// With fewer launches than this, their fixed cost is no property of the program.
const MANY_LAUNCHES: u64 = 100;

pub fn json(report: &Report, mut out: impl Write) -> io::Result<()> {
    serde_json::to_writer(&mut out, report)?;
    out.write_all(b"\n")
}

/// The sentence that goes wherever a time is shown.
fn timing_note(timing: &Timing) -> String {
    match timing {
        Timing::Estimate { device, median_error } => {
            format!("Counts are exact. Times are estimates for an {device} (median error {}).", percent(*median_error))
        }
        Timing::Measured { device, method } => {
            format!("Counts are exact. Times on the {device} were measured {method}.")
        }
    }
}

/// The word that qualifies each time.
fn timing_word(timing: &Timing) -> &'static str {
    match timing {
        Timing::Estimate { .. } => "estimated",
        Timing::Measured { .. } => "measured",
    }
}

/// What a reader must know about the run, to judge the rest.
fn caveats(report: &Report) -> Vec<String> {
    let launches = |count| plural(count, "launch", "launches");
    let mut notes: Vec<String> = report.abnormal_end.iter().map(|end| format!("The program {end}.")).collect();
    if report.launch_count() == 0 && report.skipped_launches == 0 && report.libraries.is_empty() {
        notes.push("The program launched no kernel.".to_owned());
    }
    if report.incomplete_launches > 0 {
        notes.push(format!(
            "{} faulted or never ended, so some counts are partial.",
            launches(report.incomplete_launches)
        ));
    }
    if report.skipped_launches > 0 {
        notes.push(format!("Left out: {} outside the chosen window.", launches(report.skipped_launches)));
    }
    notes
}

/// What holds back the run as a whole, which no single row of a table shows.
fn limits(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    let arithmetic = report.libraries.iter().filter(|total| total.operations > 0);
    let (operations, moved) =
        arithmetic.fold((0.0, 0.0), |sums, total| (sums.0 + total.operations as f64, sums.1 + total.bytes as f64));
    if H100.library_call(operations as u64, moved as u64).1 != Bound::Launch {
        let intensity = operations / moved.max(1.0);
        let ridge = H100.ridge();
        let verdict = match intensity < ridge {
            true => "memory bandwidth bounds their work, not arithmetic",
            false => "arithmetic bounds their work, not memory bandwidth",
        };
        notes.push(format!(
            "Library calls do {} operations on {}, or {} a byte. An H100 can do {ridge:.0} in FP32, so {verdict}.",
            count(operations as u64),
            bytes(moved),
            significant(intensity),
        ));
    }
    let tasks = report.launch_count() + report.library_calls();
    let kernels = report.kernels.iter().map(|total| total.estimated_ms);
    let estimated_ms: f64 = kernels.chain(report.libraries.iter().map(|total| total.estimated_ms)).sum();
    let fixed = tasks as f64 * H100.launch_us / 1000.0 / estimated_ms;
    if tasks >= MANY_LAUNCHES && fixed > 0.5 {
        notes.push(format!(
            "The fixed cost of {tasks} launches and calls is {} of their estimated time: fewer, larger ones save it.",
            percent(fixed)
        ));
    }
    notes
}

/// Text from the user's program, without what a terminal would act on.
pub(crate) fn printable(text: &str) -> String {
    text.chars().map(|character| if character.is_control() { char::REPLACEMENT_CHARACTER } else { character }).collect()
}

/// At most `width` characters of `text`.
fn shortened(text: &str, width: usize) -> String {
    if text.chars().nth(width).is_none() {
        return text.to_owned();
    }
    text.chars().take(width.saturating_sub(1)).chain(['…']).collect()
}
