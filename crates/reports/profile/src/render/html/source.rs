//! Source files, and a kernel's lines with their counts beside them.

use std::collections::HashMap;
use std::fmt::{self, Formatter};
use std::sync::Arc;

use super::Text;
use crate::advice::{Advice, AdviceKind};
use crate::render::shortened;
use crate::report::KernelTotal;
use crate::units::{count, decimal, percent, ratio};
use crate::work::{Line, Place};
use crate::{Counter, Counters};

/// The counted lines of one kernel that are shown: those with the most instructions.
const MAX_LINES: usize = 150;
const MAX_LINE_CHARACTERS: usize = 240;
const MAX_FILE_BYTES: u64 = 16 << 20;
/// A gap of up to this many lines between counted ones is shown, and a longer one is cut.
const CONTEXT: u32 = 6;

/// The lines of each file that was asked for; `None` if it cannot be read.
#[derive(Default)]
pub(super) struct Sources(HashMap<Arc<str>, Option<Vec<String>>>);

impl Sources {
    pub fn line(&mut self, place: &Place) -> Option<&str> {
        self.file(&place.file)?.get((place.line as usize).checked_sub(1)?).map(String::as_str)
    }

    fn file(&mut self, path: &Arc<str>) -> Option<&[String]> {
        self.0.entry(path.clone()).or_insert_with(|| read(path)).as_deref()
    }
}

/// A `#line` directive can name anything, so only plain files of a plausible size are opened.
fn read(path: &str) -> Option<Vec<String>> {
    std::fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)?;
    let text = String::from_utf8(std::fs::read(path).ok()?)
        .unwrap_or_else(|latin1| latin1.into_bytes().into_iter().map(char::from).collect());
    Some(text.trim_start_matches('\u{feff}').lines().map(|line| shortened(line, MAX_LINE_CHARACTERS)).collect())
}

pub(super) fn annotate(
    out: &mut Formatter<'_>,
    total: &KernelTotal,
    advice: &[&Advice],
    sources: &mut Sources,
) -> fmt::Result {
    let mut shown: Vec<&Line> = total.lines.iter().collect();
    shown.sort_by_key(|line| std::cmp::Reverse(line.counters[Counter::WarpInstructions]));
    shown.truncate(MAX_LINES);
    shown.sort_by_key(|line| &line.place);

    writeln!(
        out,
        "<div class=scroll><table class=source><tr><th><th><th>instructions<th class=n>active lanes\
         <th class=n>divergent<th class=n>sectors<br>per&nbsp;request<th class=n>wavefronts<br>per&nbsp;request<th class=n>flops"
    )?;
    let mut previous: Option<&Place> = None;
    for line in shown {
        if let Some(place) = &line.place {
            lead_up(out, previous, place, total.place.as_ref(), sources)?;
            write!(out, "<tr><td class=at>{}<td class=code>{}", place.line, Text(sources.line(place).unwrap_or("")))?;
            previous = Some(place);
        } else {
            write!(out, "<tr><td class=at><td class=note>code without line information (compile with -lineinfo)")?;
        }
        let named = |kind| advice.iter().any(|advice| advice.kind == kind && advice.place == line.place);
        cells(out, &line.counters, &total.counters, named)?;
    }
    writeln!(out, "</table></div>")?;
    if total.lines.len() > MAX_LINES {
        writeln!(out, "<p class=note>The {MAX_LINES} busiest of {} lines.</p>", total.lines.len())?;
    }
    Ok(())
}

/// The file's name, or the uncounted lines, that come before `place`.
fn lead_up(
    out: &mut Formatter<'_>,
    previous: Option<&Place>,
    place: &Place,
    kernel: Option<&Place>,
    sources: &mut Sources,
) -> fmt::Result {
    let previous = previous.filter(|previous| previous.file == place.file);
    if previous.is_none() {
        let missing =
            if sources.file(&place.file).is_none() { " (cannot be read, so only its counts are shown)" } else { "" };
        writeln!(out, "<tr><td><td colspan=7 class=file>{}{missing}", Text(&place.file))?;
    }
    let heading = kernel.filter(|kernel| kernel.file == place.file && kernel.line <= place.line);
    let starts = [previous.map(|previous| previous.line + 1), heading.map(|kernel| kernel.line)];
    let first = starts.into_iter().flatten().max().filter(|first| place.line - first <= CONTEXT).unwrap_or(place.line);
    if previous.is_some_and(|previous| previous.line + 1 < first) {
        writeln!(out, "<tr><td class=at>⋮<td colspan=7>")?;
    }
    for line in first..place.line {
        if let Some(text) = sources.line(&Place { line, ..place.clone() }) {
            writeln!(out, "<tr><td class=at>{line}<td class=code>{}<td colspan=6>", Text(text))?;
        }
    }
    Ok(())
}

fn cells(
    out: &mut Formatter<'_>,
    counts: &Counters,
    whole: &Counters,
    named: impl Fn(AdviceKind) -> bool,
) -> fmt::Result {
    let instructions = counts[Counter::WarpInstructions];
    let share = percent(instructions as f64 / whole[Counter::WarpInstructions].max(1) as f64);
    write!(
        out,
        "<td class=share title='{instructions} warp instructions'><i style='width:{share}'></i><span>{share}</span>"
    )?;

    let against_ideal = |actual, ideal, requests| {
        (requests > 0).then(|| format!("{} <small>ideal {}</small>", ratio(actual, requests), ratio(ideal, requests)))
    };
    let splits = counts[Counter::DivergentBranches];
    let ideal_wavefronts = counts.wavefronts() - counts.bank_conflicts();
    let cells = [
        (counts.active_lanes().map(decimal), None),
        (
            (splits > 0).then(|| percent(splits as f64 / counts[Counter::Branches].max(splits) as f64)),
            Some(AdviceKind::Divergence),
        ),
        (
            against_ideal(counts.sectors(), counts.ideal_sectors(), counts.global_requests()),
            Some(AdviceKind::UncoalescedAccess),
        ),
        (
            against_ideal(counts.wavefronts(), ideal_wavefronts, counts.shared_requests()),
            Some(AdviceKind::BankConflicts),
        ),
        ((counts.flops() > 0).then(|| count(counts.flops())), Some(AdviceKind::AccidentalDouble)),
    ];
    for (text, kind) in cells {
        let class = if kind.is_some_and(&named) { "n bad" } else { "n" };
        write!(out, "<td class='{class}'>{}", text.unwrap_or_default())?;
    }
    writeln!(out)
}
