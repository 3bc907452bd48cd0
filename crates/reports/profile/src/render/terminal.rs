//! A summary that fits one screen.

use std::fmt::{self, Display, Formatter};

use super::{caveats, limits, printable, shortened, timing_note, timing_word};
use crate::Report;
use crate::advice::Advice;
use crate::report::{KernelTotal, LibraryTotal};
use crate::units::{bytes, decimal, percent, plural, ratio, significant, time};

const WIDTH: usize = 100;
const INDENT: &str = "   ";
const MAX_KERNELS: usize = 6;
const MAX_ROUTINES: usize = 4;
const MAX_ADVICE: usize = 3;
const MAX_NAME: usize = 24;
const MAX_ROUTINE_NAME: usize = 32;

pub fn terminal(report: &Report) -> impl Display + '_ {
    fmt::from_fn(|out| {
        writeln!(out, "softwarp profile: {}", printable(&report.program))?;
        caveats(report).iter().try_for_each(|note| writeln!(out, "{note}"))?;
        if report.timeline.spans.is_empty() {
            return Ok(());
        }
        writeln!(out, "{}\n", timing_note(&report.timing))?;
        kernels(out, &report.kernels)?;
        libraries(out, &report.libraries)?;
        totals(out, report)?;
        limits(report).iter().try_for_each(|note| wrapped(out, "", note))?;
        advice(out, report)
    })
}

fn kernels(out: &mut Formatter<'_>, kernels: &[KernelTotal]) -> fmt::Result {
    let shown = &kernels[..kernels.len().min(MAX_KERNELS)];
    let Some(longest_name) = shown.iter().map(|kernel| kernel.kernel.chars().count()).max() else { return Ok(()) };
    let width = longest_name.clamp("kernel".len(), MAX_NAME);
    let mut row = |[name, calls, time, bound, sectors, passes, lanes, occupancy]: [&str; 8]| {
        writeln!(
            out,
            "{name:width$} {calls:>7} {time:>8}  {bound:17} {sectors:>11} {passes:>10} {lanes:>5} {occupancy:>9}"
        )
    };
    row(["kernel", "calls", "time", "bound by", "sectors/req", "passes/req", "lanes", "occupancy"])?;
    for kernel in shown {
        let counts = &kernel.counters;
        let longest = &kernel.longest.summary;
        let against_ideal = |actual, ideal, requests| match requests {
            0 => "-".to_owned(),
            _ => format!("{} ({})", ratio(actual, requests), ratio(ideal, requests)),
        };
        row([
            &shortened(&printable(&kernel.kernel), width),
            &kernel.launches.to_string(),
            &time(kernel.ms),
            &longest.bound.to_string(),
            &against_ideal(counts.sectors(), counts.ideal_sectors(), counts.global_requests()),
            &against_ideal(
                counts.wavefronts(),
                counts.wavefronts() - counts.bank_conflicts(),
                counts.shared_requests(),
            ),
            &counts.active_lanes().map_or("-".to_owned(), decimal),
            &percent(longest.occupancy.fraction),
        ])?;
    }
    if let rest @ [_, ..] = &kernels[shown.len()..] {
        let ms = rest.iter().map(|kernel| kernel.ms).sum();
        writeln!(out, "and {}, {} in all", plural(rest.len() as u64, "shorter kernel", "shorter kernels"), time(ms))?;
    }
    writeln!(out, "(sectors of global memory and passes through shared memory for each request, then the ideal)\n")
}

fn libraries(out: &mut Formatter<'_>, totals: &[LibraryTotal]) -> fmt::Result {
    let shown = &totals[..totals.len().min(MAX_ROUTINES)];
    let Some(longest_name) = shown.iter().map(|total| total.routine.chars().count()).max() else { return Ok(()) };
    let width = longest_name.clamp("library call".len(), MAX_ROUTINE_NAME);
    let mut row = |[name, calls, time, bound, data, intensity]: [&str; 6]| {
        writeln!(out, "{name:width$} {calls:>7} {time:>8}  {bound:17} {data:>8} {intensity:>15}")
    };
    row(["library call", "calls", "time", "bound by", "data", "operations/byte"])?;
    for total in shown {
        row([
            &shortened(&printable(&total.routine), width),
            &total.calls.to_string(),
            &time(total.ms),
            &total.bound.to_string(),
            &bytes(total.bytes as f64),
            &total.intensity().map_or("-".to_owned(), significant),
        ])?;
    }
    if let rest @ [_, ..] = &totals[shown.len()..] {
        let calls = rest.iter().map(|total| total.calls).sum();
        let ms = rest.iter().map(|total| total.ms).sum();
        writeln!(out, "and {}, {} in all", plural(calls, "other call", "other calls"), time(ms))?;
    }
    writeln!(out)
}

fn totals(out: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let copied: u64 = report.copies.iter().map(|copies| copies.bytes).sum();
    let libraries = match report.libraries.is_empty() {
        true => String::new(),
        false => format!(" library calls {},", time(report.library_ms())),
    };
    writeln!(
        out,
        "Timeline {} ({}): kernels {},{libraries} copies {} for {}.",
        time(report.timeline.ms),
        timing_word(&report.timing),
        time(report.kernel_ms()),
        time(report.copy_ms()),
        bytes(copied as f64),
    )
}

fn advice(out: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    if report.advice.is_empty() {
        return if report.kernels.is_empty() { Ok(()) } else { writeln!(out, "No advice.") };
    }
    for (index, advice) in report.advice.iter().take(MAX_ADVICE).enumerate() {
        writeln!(
            out,
            "\n{}. {}{}: about {} at stake",
            index + 1,
            advice.kind.title(),
            place(advice),
            time(advice.stake_ms)
        )?;
        wrapped(out, INDENT, &advice.message)?;
        if report.advice[..index].iter().all(|earlier| earlier.fix != advice.fix) {
            wrapped(out, INDENT, &format!("Fix: {}", advice.fix))?;
        }
    }
    match report.advice.len().saturating_sub(MAX_ADVICE) {
        0 => Ok(()),
        more => writeln!(out, "\n{more} more in the --html and --json reports."),
    }
}

fn place(advice: &Advice) -> String {
    let kernel = advice.kernel.iter().map(|kernel| format!(" in {}", shortened(kernel, MAX_NAME)));
    printable(&kernel.chain(advice.place.iter().map(|place| format!(" at {place}"))).collect::<String>())
}

fn wrapped(out: &mut Formatter<'_>, indent: &str, text: &str) -> fmt::Result {
    let mut line = String::new();
    for word in text.split(' ') {
        if !line.is_empty() && line.chars().count() + 1 + word.chars().count() > WIDTH {
            writeln!(out, "{}", std::mem::take(&mut line))?;
        }
        line.extend([if line.is_empty() { indent } else { " " }, word]);
    }
    writeln!(out, "{line}")
}
