//! A report for the terminal, for tools, for Perfetto and for a browser.

mod html;
mod names;
mod terminal;
mod trace;

use std::io::{self, Write};

pub use self::html::html;
pub use self::terminal::terminal;
pub use self::trace::trace;
use softwarp_findings::words::printable;
use softwarp_protocol::events::Arithmetic;

use crate::advice::Advice;
use crate::instruction::TENSOR_SLOT_FLOPS;
use crate::model::Bound;
use crate::report::{Candidate, KernelTotal, LibraryTotal, Timing};
use crate::units::{bytes, count, is_unknown, percent, plural, significant, time};
use crate::{Counter, Report};

/// With fewer launches than this, their fixed cost is no property of the program.
const MANY_LAUNCHES: u64 = 100;

/// The share of the kernels' time that a fix must save, to be advised.
const LEAST_STAKE: f64 = 0.01;

/// A lower speed would print as zero.
const SLOWEST_SHOWN: f64 = 0.005;

pub fn json(report: &Report, mut out: impl Write) -> io::Result<()> {
    serde_json::to_writer(&mut out, report)?;
    out.write_all(b"\n")
}

/// The sentence that goes wherever a time is shown.
fn accuracy_note(report: &Report) -> String {
    let counts = match report.sampled_launches {
        0 if !report.gaps.is_empty() => "Some work is not counted or timed.",
        0 if report.kernels.iter().any(|kernel| kernel.longest.summary.is_pipelined) => {
            "Counts are exact, but for the sectors and wavefronts of any cp.async."
        }
        0 => "Counts are exact.",
        _ => "Counts are extrapolated.",
    };
    match &report.timing {
        Timing::Estimate { device, median_error } => {
            let error = median_error
                .map_or(String::new(), |error| format!(" (median error {} on unseen kernels)", percent(error)));
            format!("{counts} Times are estimates for the {device}{error}.")
        }
        Timing::Unknown { device } => {
            format!("{counts} There are no times, since the rates of the {device} have not been measured.")
        }
        Timing::Measured { device, method } => {
            format!("{counts} Times on the {device} were measured {method}.")
        }
    }
}

/// The word that qualifies each time.
fn timing_word(timing: &Timing) -> &'static str {
    match timing {
        Timing::Estimate { .. } => "estimated",
        Timing::Measured { .. } => "measured",
        Timing::Unknown { .. } => "unknown",
    }
}

/// What a reader must know about the run, to judge the rest.
fn caveats(report: &Report) -> Vec<String> {
    let launches = |count| plural(count, "launch", "launches");
    let mut notes: Vec<String> = report.abnormal_end.iter().map(|end| format!("The program {end}.")).collect();
    if report.launch_count() == 0 && report.skipped_launches == 0 && report.libraries.is_empty() {
        notes.push("The program launched no kernel.".to_owned());
    }
    if report.sampled_launches > 0 {
        let sampled = launches(report.sampled_launches);
        notes.push(format!("Only some blocks of {sampled} ran, so the program's results are not valid."));
    }
    if report.incomplete_launches > 0 {
        notes.push(format!(
            "{} faulted or never ended, so some counts are partial.",
            launches(report.incomplete_launches)
        ));
    }
    if matches!(report.timing, Timing::Measured { .. }) && !report.kernels.is_empty() && !report.model.estimates_time()
    {
        notes.push("No bounds or stakes are estimated, since this GPU's rates have not been measured.".to_owned());
    }
    if report.skipped_launches > 0 {
        notes.push(format!("Left out: {} outside the chosen window.", launches(report.skipped_launches)));
    }
    notes.extend(report.gaps.iter().map(|gap| format!("Note: {}.", printable(gap))));
    notes
}

/// What holds back the run as a whole, which no single row of a table shows.
fn limits(report: &Report) -> Vec<String> {
    let model = &report.model;
    let mut notes = Vec::new();
    if !model.estimates_time() {
        return notes;
    }
    notes.extend(library_intensity(report));
    let tasks = report.launch_count() + report.library_calls();
    let kernels = report.kernels.iter().map(|total| total.estimated_ms);
    let estimated_ms: f64 = kernels.chain(report.libraries.iter().map(|total| total.estimated_ms)).sum();
    let fixed = report.starting_ms / estimated_ms;
    if tasks >= MANY_LAUNCHES && fixed > 0.5 {
        notes.push(format!(
            "The fixed cost of {tasks} launches and calls is {} of their estimated time: fewer, larger ones save it.",
            percent(fixed)
        ));
    }
    notes
}

/// Of the library calls of the type that takes longest, since each type has a ridge of its own.
fn library_intensity(report: &Report) -> Option<String> {
    let model = &report.model;
    let computing = || report.libraries.iter().filter(|total| total.operations > 0);
    let sums = |arithmetic| {
        let of_type = computing().filter(|total| total.arithmetic == arithmetic);
        of_type.fold((0u64, 0u64), |sums, total| {
            (sums.0.saturating_add(total.operations), sums.1.saturating_add(total.bytes))
        })
    };
    let us = |arithmetic| -> f64 {
        let of_type = computing().filter(|total| total.arithmetic == arithmetic);
        of_type.map(|total| model.library_call(total.operations, total.bytes, arithmetic).running_us).sum()
    };
    let arithmetic = computing().map(|total| total.arithmetic).max_by(|&a, &b| us(a).total_cmp(&us(b)))?;
    let is_mixed = computing().any(|total| total.arithmetic != arithmetic);
    let calls = if is_mixed { "The library calls of the type that takes longest" } else { "Library calls" };
    let (operations, moved) = sums(arithmetic);
    let verdict = match model.library_call(operations, moved, arithmetic).bound {
        Bound::Launch => return None,
        Bound::Dram => "memory bandwidth bounds their work, not arithmetic",
        _ => "arithmetic bounds their work, not memory bandwidth",
    };
    Some(format!(
        "{calls} do {} operations on {}, or {} a byte. The {} can do {:.0} in {}, so {verdict}.",
        count(operations),
        bytes(moved as f64),
        significant(operations as f64 / moved.max(1) as f64),
        model.card.model,
        model.ridge(arithmetic),
        rate_name(arithmetic),
    ))
}

fn rate_name(arithmetic: Arithmetic) -> &'static str {
    match arithmetic {
        Arithmetic::Full => "FP32",
        Arithmetic::Tf32 => "TF32",
        Arithmetic::Bits16 => "FP16",
        Arithmetic::Bits8 => "FP8",
    }
}

/// The rate at which a routine's operations are priced.
fn priced_as(total: &LibraryTotal) -> &'static str {
    if total.operations > 0 { rate_name(total.arithmetic) } else { "-" }
}

/// The reports' median error says nothing of these times.
fn library_note(report: &Report) -> Option<&'static str> {
    let note = "priced from bytes and operations alone, at a usual share of the card's peak rates";
    matches!(report.timing, Timing::Estimate { .. }).then_some(note)
}

/// What the kernel's longest launch moves and computes in a second, each with its share of the card's peak if that
/// is known. The bytes are those that must cross the memory bus, unless L2 holds them.
fn speeds(report: &Report, total: &KernelTotal) -> Vec<String> {
    let launch = &total.longest.summary;
    let us = total.longest.ms() * 1000.0;
    if is_unknown(&us) || us <= 0.0 {
        return Vec::new();
    }
    let model = &report.model;
    let measured = |peak: f64| model.estimates_time().then_some(peak);
    // The peak of the tensor cores depends on the type, as the operations in one of their slots do.
    let slots = launch.counters.sum(&[Counter::TensorSlots, Counter::WarpgroupSlots]) as f64;
    let by_type = launch.counters[Counter::TensorFlops] as f64 / (slots * TENSOR_SLOT_FLOPS as f64);
    let tensor_peak =
        if slots > 0.0 { by_type * model.tensor_flops_per_us() } else { model.tensor_fp64_flops_per_us() };
    let kinds = [
        (launch.distinct_bytes, 1e3, "GB/s", Some(model.card.peak_bytes_per_us())),
        (launch.counters[Counter::Fp16Flops], 1e6, "TFLOP/s in FP16", None),
        (launch.counters[Counter::Fp32Flops], 1e6, "TFLOP/s in FP32", measured(model.fp32_flops_per_us())),
        (launch.counters[Counter::Fp64Flops], 1e6, "TFLOP/s in FP64", measured(model.fp64_flops_per_us())),
        (launch.counters[Counter::TensorFlops], 1e6, "TFLOP/s in tensor cores", measured(tensor_peak)),
    ];
    let most_operations = kinds[1..].iter().map(|kind| kind.0).max().unwrap_or(0);
    let describe = |(amount, per_unit, unit, peak): (u64, f64, &str, Option<f64>)| {
        let per_us = amount as f64 / us;
        let share = match peak {
            Some(peak) if unit == "GB/s" && per_us > peak => " (from L2)".to_owned(),
            Some(peak) => format!(" ({} of the peak)", percent(per_us / peak)),
            None => String::new(),
        };
        let is_slight = unit != "GB/s" && amount < most_operations / 100;
        (per_us / per_unit >= SLOWEST_SHOWN && !is_slight)
            .then(|| format!("{} {unit}{share}", significant(per_us / per_unit)))
    };
    kinds.into_iter().filter_map(describe).collect()
}

/// The advice that is worth acting on, and sentences that name the rest.
fn weighed_advice(report: &Report) -> (Vec<&Advice>, Vec<String>) {
    const NAMED: usize = 3;
    let least_ms = LEAST_STAKE * (report.kernel_ms() + report.library_ms());
    let (setup, repeated): (Vec<_>, Vec<_>) = report.advice.iter().partition(|advice| advice.is_about_setup);
    // Advice whose stake is unknown is kept.
    let (slight, weighty): (Vec<_>, Vec<_>) = repeated.into_iter().partition(|advice| advice.stake_ms < least_ms);
    let name = |advice: &&Advice| {
        let place = advice.place.as_ref().map_or(String::new(), |place| format!(" at {place}"));
        format!("{}{place}", advice.kind.title().to_lowercase())
    };
    let mut names: Vec<String> = slight.iter().take(NAMED).map(name).collect();
    names.extend((slight.len() > NAMED).then(|| format!("and {} more in the JSON report", slight.len() - NAMED)));
    let rest =
        (!slight.is_empty()).then(|| format!("Next to nothing is at stake, at this size: {}.", names.join(", ")));
    let setup = setup.iter().map(|advice| format!("{} They seem only to set up the run.", advice.message));
    (weighty, rest.into_iter().chain(setup).collect())
}

const CANDIDATE_COLUMNS: [&str; 8] =
    ["candidate", "blocks", "warps", "registers", "shared", "time", "bound by", "configuration"];

fn candidate_cells(candidate: &Candidate) -> [String; CANDIDATE_COLUMNS.len()] {
    let launch = &candidate.summary;
    [
        launch.kernel.clone(),
        launch.shape.blocks().to_string(),
        launch.shape.warps_per_block().to_string(),
        launch.resources.map_or("-".to_owned(), |resources| resources.registers.to_string()),
        bytes(launch.shape.shared_bytes.into()),
        time(launch.estimated_ms),
        bound_name(launch.bound),
        candidate.configuration.clone(),
    ]
}

fn bound_name(bound: Option<Bound>) -> String {
    bound.map_or("-".to_owned(), |bound| bound.to_string())
}

/// At most `width` characters of `text`.
fn shortened(text: &str, width: usize) -> String {
    if text.chars().nth(width).is_none() {
        return text.to_owned();
    }
    text.chars().take(width.saturating_sub(1)).chain(['…']).collect()
}
