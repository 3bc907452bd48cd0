//! Suppression files: rules that leave out findings in code that the user does not own.
//!
//! Each line is `KIND kernel:PATTERN` or `KIND file:PATTERN[:LINE]`, where the kind may be `*`.

use std::str::FromStr;

use crate::{Finding, Frame, Kind, Role, UnknownKind, matches, selects};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Suppressions {
    rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq)]
struct Rule {
    /// As a message names it.
    title: String,
    kind: Option<Kind>,
    subject: MatchedOn,
}

#[derive(Clone, Debug, PartialEq)]
enum MatchedOn {
    Kernel(String),
    File { pattern: String, line: Option<u32> },
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SuppressionError {
    #[error("line {0}: {1}")]
    Kind(usize, UnknownKind),
    #[error("line {0}: write `KIND kernel:PATTERN` or `KIND file:PATTERN[:LINE]`")]
    Shape(usize),
}

impl FromStr for Suppressions {
    type Err = SuppressionError;

    fn from_str(text: &str) -> Result<Self, SuppressionError> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')));
        let rules = lines.map(|(number, line)| (number, without_comment(line))).filter(|(_, line)| !line.is_empty());
        Ok(Self { rules: rules.map(|(number, line)| Rule::parse(number, line)).collect::<Result<_, _>>()? })
    }
}

/// A comment starts at a `#` that begins a word.
fn without_comment(line: &str) -> &str {
    let mut starts = line.match_indices('#').map(|(index, _)| &line[..index]);
    starts.find(|before| before.chars().next_back().is_none_or(char::is_whitespace)).unwrap_or(line).trim()
}

impl Suppressions {
    pub fn cover(&self, finding: &Finding) -> bool {
        self.rules.iter().any(|rule| rule.covers(finding))
    }

    /// The rules that cover none of the findings, each with its line.
    pub(crate) fn unused(&self, findings: &[Finding]) -> Vec<String> {
        let unused = self.rules.iter().filter(|rule| !findings.iter().any(|finding| rule.covers(finding)));
        unused.map(|rule| rule.title.clone()).collect()
    }
}

impl Rule {
    fn parse(number: usize, line: &str) -> Result<Self, SuppressionError> {
        let (kind, subject) = line.split_once(char::is_whitespace).ok_or(SuppressionError::Shape(number))?;
        let kind = (kind != "*").then(|| kind.parse()).transpose();
        let kind = kind.map_err(|error| SuppressionError::Kind(number, error))?;
        let subject = match subject
            .split_once(':')
            .map(|(what, pattern)| (what.trim(), pattern.trim()))
            .filter(|(_, pattern)| !pattern.is_empty())
        {
            Some(("kernel", pattern)) => MatchedOn::Kernel(pattern.to_owned()),
            Some(("file", place)) => {
                let with_line = place.rsplit_once(':').and_then(|(file, line)| Some((file, Some(line.parse().ok()?))));
                let (pattern, line) = with_line.unwrap_or((place, None));
                MatchedOn::File { pattern: pattern.trim_start_matches("./").to_owned(), line }
            }
            _ => return Err(SuppressionError::Shape(number)),
        };
        Ok(Self { title: format!("line {number}: {line}"), kind, subject })
    }

    fn covers(&self, finding: &Finding) -> bool {
        if self.kind.is_some_and(|kind| kind != finding.kind) {
            return false;
        }
        match &self.subject {
            MatchedOn::Kernel(pattern) => {
                finding.kernel.as_ref().is_some_and(|name| selects(std::slice::from_ref(pattern), name))
            }
            MatchedOn::File { pattern, line } => {
                let faults = finding.labels.iter().filter(|label| label.role == Role::Fault);
                let mut frames = faults.flat_map(|label| label.trace.frames());
                frames.any(|frame| line.is_none_or(|line| line == frame.line) && names_file(pattern, frame))
            }
        }
    }
}

/// A pattern may leave out any of the leading folders.
fn names_file(pattern: &str, frame: &Frame) -> bool {
    matches(pattern, &frame.file) || matches(&format!("*/{pattern}"), &frame.file)
}
