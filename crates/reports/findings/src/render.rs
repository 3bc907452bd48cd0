//! The report for people, in the manner of rustc's.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::words::{brief, counted, printable};
use crate::{Finding, Frame, Kinds, Label, Report, Role};

/// Source files past this size are named but not shown.
const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// Callers shown for one place.
const MAX_CALLERS: usize = 3;

/// Unused suppressions that the summary lists.
const MAX_UNUSED: usize = 10;

const NO_LINES: &str = "for source lines, build with `-lineinfo -g`, as `softwarp nvcc` does";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    On,
    Off,
}

/// Every finding, then the summary. Files under `root` are named relative to it.
pub fn render(report: &Report, checked: Kinds, root: &Path, colour: Colour) -> String {
    let renderer = if colour == Colour::On { Renderer::styled() } else { Renderer::plain() };
    let sources = Sources::read(report, root);
    let mut text = String::new();
    for finding in &report.findings {
        text += &renderer.render(&[sources.explain(finding)]);
        text += "\n\n";
    }
    text + &summary(report, checked)
}

fn summary(report: &Report, checked: Kinds) -> String {
    let coverage = &report.coverage;
    let mut verdict = match report.findings.len() {
        0 => "no findings".to_owned(),
        count => counted(count as u64, "finding"),
    };
    if report.suppressed > 0 {
        verdict += &format!(" ({} suppressed)", report.suppressed);
    }
    let mut text = match coverage.processes {
        0 => format!("softwarp check: {verdict}; the program did not use CUDA through softwarp\n"),
        processes => format!(
            "softwarp check: {verdict} in {} of {}, {} and {}{}\n",
            counted(coverage.launches, "launch"),
            counted(coverage.kernels.len() as u64, "kernel"),
            counted(coverage.copies, "copy"),
            counted(coverage.allocations, "allocation"),
            if processes > 1 { format!(", in {processes} processes") } else { String::new() },
        ),
    };
    if checked != Kinds::ALL {
        text += &format!("  ignored: {}\n", checked.complement());
    }
    for gap in &coverage.gaps {
        text += &format!("  not checked: {}\n", printable(gap));
    }
    for rule in report.unused_suppressions.iter().take(MAX_UNUSED) {
        text += &format!("  unused suppression, {}\n", printable(rule));
    }
    if let more @ 1.. = report.unused_suppressions.len().saturating_sub(MAX_UNUSED) {
        text += &format!("  and {}\n", counted(more as u64, "more unused suppression"));
    }
    text
}

struct Sources<'a> {
    root: &'a Path,
    texts: HashMap<&'a str, Option<String>>,
}

impl<'a> Sources<'a> {
    fn read(report: &'a Report, root: &'a Path) -> Self {
        let mut texts = HashMap::new();
        for place in report.findings.iter().flat_map(|finding| &finding.labels).filter_map(|label| label.trace.place())
        {
            texts.entry(place.file.as_str()).or_insert_with(|| read_source(&root.join(&place.file)));
        }
        Self { root, texts }
    }

    fn explain(&'a self, finding: &'a Finding) -> Group<'a> {
        let mut group = Group::with_title(Level::ERROR.primary_title(finding.headline()).id(finding.kind.name()));
        let mut files: Vec<(&Frame, &str, Vec<_>)> = Vec::new();
        let mut notes = Vec::new();
        for label in &finding.labels {
            let place = label.trace.place();
            let Some((place, source, span)) = place.and_then(|place| self.find(place)) else {
                match place {
                    Some(place) => notes.push(format!("{}:{}: {}", self.name(place), place.line, label.text)),
                    None if label.role == Role::Fault => notes.push(label.text.clone()),
                    None => {}
                }
                continue;
            };
            let kind = if label.role == Role::Fault { AnnotationKind::Primary } else { AnnotationKind::Context };
            let annotation = kind.span(span).label(label.text.as_str());
            match files.iter_mut().find(|(first, ..)| first.file == place.file) {
                Some((.., annotations)) => annotations.push(annotation),
                None => files.push((place, source, vec![annotation])),
            }
            notes.extend(callers(label));
        }
        for (place, source, annotations) in files {
            group = group.element(Snippet::source(source).path(self.name(place)).annotations(annotations));
        }
        notes.dedup();
        notes.extend(finding.notes.iter().cloned());
        match (finding.kernel.as_deref().map(brief), finding.count) {
            (Some(kernel), 1) => notes.push(format!("in kernel `{kernel}`")),
            (Some(kernel), count) => notes.push(format!("{count} times, first in kernel `{kernel}`")),
            (None, 1) => {}
            (None, count) => notes.push(format!("{count} times")),
        }
        let lacks_lines = finding.labels.iter().any(|label| label.role == Role::Fault && label.trace.place().is_none());
        let helps = finding.help.as_deref().into_iter().chain(lacks_lines.then_some(NO_LINES));
        group
            .elements(notes.iter().map(|note| Level::NOTE.message(printable(note))))
            .elements(helps.map(|help| Level::HELP.message(printable(help))))
    }

    fn name(&self, place: &'a Frame) -> &'a str {
        Path::new(&place.file).strip_prefix(self.root).ok().and_then(Path::to_str).unwrap_or(&place.file)
    }

    fn find(&'a self, place: &'a Frame) -> Option<(&'a Frame, &'a str, Range<usize>)> {
        let source = self.texts.get(place.file.as_str())?.as_deref()?;
        Some((place, source, code_on_line(source, place.line)?))
    }
}

fn callers(label: &Label) -> Option<String> {
    let mut frames = label.trace.user_frames();
    let place = frames.next()?;
    let callers: Vec<String> = frames.take(MAX_CALLERS).map(Frame::to_string).collect();
    (!callers.is_empty()).then(|| format!("{place} is called from {}", callers.join(", from ")))
}

fn read_source(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_SOURCE_BYTES)?;
    let text = String::from_utf8(std::fs::read(file).ok()?)
        .unwrap_or_else(|latin1| latin1.into_bytes().into_iter().map(char::from).collect());
    Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// The bytes of a line, without its indentation or a closing comment.
fn code_on_line(source: &str, number: u32) -> Option<Range<usize>> {
    let mut lines = source.split_inclusive('\n');
    let start: usize = lines.by_ref().take(number.checked_sub(1)? as usize).map(str::len).sum();
    let line = lines.next()?;
    let code = line.split_once(" //").map(|(code, _)| code).filter(|code| !code.trim().is_empty()).unwrap_or(line);
    let first = start + code.len() - code.trim_start().len();
    Some(first..first + code.trim().len())
}
