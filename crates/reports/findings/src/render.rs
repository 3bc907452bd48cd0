//! The report for people, in the manner of rustc's.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::summary::summary;
use crate::words::{brief, counted, printable, printable_lines};
use crate::{Finding, Frame, Kinds, Label, Process, Report, Role};

/// Source files past this size are named but not shown.
const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// Callers shown for one place.
const MAX_CALLERS: usize = 3;

/// Findings shown in full.
const MAX_SHOWN: usize = 1000;

/// Processes named for one finding.
const MAX_PROCESSES: usize = 3;

const NO_LINES: &str = "for source lines, build with `-lineinfo -g`, as `softwarp nvcc` does";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    On,
    Off,
}

/// Every finding, then the summary. Files under `root` are named relative to it.
pub fn render(report: &Report, checked: Kinds, root: &Path, colour: Colour) -> String {
    let renderer = if colour == Colour::On { Renderer::styled() } else { Renderer::plain() };
    let (shown, rest) = report.findings.split_at(report.findings.len().min(MAX_SHOWN));
    let sources = Sources::read(shown, root);
    let mut text = String::new();
    for finding in shown {
        text += &renderer.render(&[sources.explain(finding)]);
        text += "\n\n";
    }
    if !rest.is_empty() {
        text += &format!("and {}, which `--json` lists\n\n", counted(rest.len() as u64, "more finding"));
    }
    text + &summary(report, checked)
}

struct Sources<'a> {
    root: &'a Path,
    texts: HashMap<&'a str, Option<String>>,
}

impl<'a> Sources<'a> {
    fn read(findings: &'a [Finding], root: &'a Path) -> Self {
        let mut texts = HashMap::new();
        for place in findings.iter().flat_map(|finding| &finding.labels).filter_map(|label| label.trace.place()) {
            texts.entry(place.file.as_str()).or_insert_with(|| read_source(&root.join(&place.file)));
        }
        Self { root, texts }
    }

    fn explain(&'a self, finding: &'a Finding) -> Group<'a> {
        let title = Level::ERROR.primary_title(printable(&finding.headline())).id(finding.kind.name());
        let mut group = Group::with_title(title);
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
            let annotation = kind.span(span).label(printable(&label.text));
            match files.iter_mut().find(|(first, ..)| first.file == place.file) {
                Some((.., annotations)) => annotations.push(annotation),
                None => files.push((place, source, vec![annotation])),
            }
            notes.extend(callers(label));
        }
        for (place, source, annotations) in files {
            group = group.element(Snippet::source(source).path(printable(self.name(place))).annotations(annotations));
        }
        notes.dedup();
        notes.extend(finding.notes.iter().cloned());
        match (finding.kernel.as_deref().map(brief), finding.count) {
            (Some(kernel), 1) => notes.push(format!("in kernel `{kernel}`")),
            (Some(kernel), count) => notes.push(format!("{count} times, first in kernel `{kernel}`")),
            (None, 1) => {}
            (None, count) => notes.push(format!("{count} times")),
        }
        notes.extend(processes(finding));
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

fn processes(finding: &Finding) -> Option<String> {
    let mut names: Vec<String> = finding.processes.iter().take(MAX_PROCESSES).map(Process::to_string).collect();
    if let more @ 1.. = finding.processes.len() - names.len() {
        names.push(format!("and {more} more"));
    }
    (!names.is_empty()).then(|| format!("in {}", names.join(", ")))
}

fn read_source(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_SOURCE_BYTES)?;
    let text = String::from_utf8(std::fs::read(file).ok()?)
        .unwrap_or_else(|latin1| latin1.into_bytes().into_iter().map(char::from).collect());
    Some(printable_lines(&text.trim_start_matches('\u{feff}').replace("\r\n", "\n")))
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
