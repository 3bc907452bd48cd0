//! One mistake in the user's program, and the places that it involves.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Kind, Process};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// What went wrong. With a [`Role::Allocation`] label it ends in the buffer, for "allocated at" to follow.
    pub message: String,
    pub labels: Vec<Label>,
    pub notes: Vec<String>,
    pub help: Option<String>,
    /// The demangled name of the kernel at fault.
    pub kernel: Option<String>,
    /// How often the mistake was made. The labels describe one of those times.
    pub count: u64,
    /// The processes that made it. A [`Report`](crate::Report) fills them in.
    pub processes: Vec<Process>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub role: Role,
    pub trace: Trace,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// An access, barrier or call that goes wrong. These places tell one finding from another.
    Fault,
    /// Where the memory in question was allocated.
    Allocation,
    /// Any other place that explains the finding.
    Context,
}

/// A place in the program with its callers, innermost first. It is empty if the place is not known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Trace {
    Source(Vec<Frame>),
    /// Host code that has yet to be looked up in its debug information.
    Host(Vec<CodeAddress>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub file: String,
    pub line: u32,
    /// Whether the file belongs to the toolkit or the system. [`Report::resolve`](crate::Report::resolve) sets it.
    pub library: bool,
}

/// An address inside an instruction, as the module's own file numbers it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CodeAddress {
    pub module: PathBuf,
    pub offset: u64,
}

impl Finding {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            labels: Vec::new(),
            notes: Vec::new(),
            help: None,
            kernel: None,
            count: 1,
            processes: Vec::new(),
        }
    }

    pub fn label(mut self, role: Role, trace: Trace, text: impl Into<String>) -> Self {
        self.labels.push(Label { role, trace, text: text.into() });
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    pub fn in_kernel(mut self, name: &str) -> Self {
        self.kernel = Some(name.to_owned());
        self
    }

    pub fn times(mut self, count: u64) -> Self {
        self.count = count;
        self
    }

    /// The message, with the place of the allocation if that is known.
    pub fn headline(&self) -> String {
        let allocation = self.labels.iter().find(|label| label.role == Role::Allocation);
        match allocation.and_then(|label| label.trace.place()) {
            Some(place) => format!("{} allocated at {place}", self.message),
            None => self.message.clone(),
        }
    }

    /// What two findings share if they are the same mistake.
    pub(crate) fn identity(&self) -> Identity {
        let faults = self.labels.iter().filter(|label| label.role == Role::Fault);
        let mut places: Vec<Trace> = faults.map(|label| label.trace.without_library_frames()).collect();
        places.sort();
        places.dedup();
        let is_placed = !places.is_empty() && places.iter().all(|trace| !trace.is_empty());
        let stand_in = (!is_placed).then(|| self.kernel.clone().unwrap_or_else(|| self.message.clone()));
        Identity { kind: self.kind, places, stand_in }
    }
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    kind: Kind,
    places: Vec<Trace>,
    /// Tells findings apart where there is no line information.
    stand_in: Option<String>,
}

impl Trace {
    pub const UNKNOWN: Self = Self::Source(Vec::new());

    pub fn frames(&self) -> &[Frame] {
        match self {
            Self::Source(frames) => frames,
            Self::Host(_) => &[],
        }
    }

    /// The frames in the user's own files.
    pub fn user_frames(&self) -> impl Iterator<Item = &Frame> {
        self.frames().iter().filter(|frame| !frame.library)
    }

    /// The line to show: the user's innermost, or else the innermost of all.
    pub fn place(&self) -> Option<&Frame> {
        self.user_frames().next().or(self.frames().first())
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Source(frames) => frames.is_empty(),
            Self::Host(addresses) => addresses.is_empty(),
        }
    }

    fn without_library_frames(&self) -> Self {
        let own: Vec<Frame> = self.user_frames().cloned().collect();
        if own.is_empty() { self.clone() } else { Self::Source(own) }
    }
}

impl Frame {
    pub fn new(file: impl Into<String>, line: u32) -> Self {
        Self { file: file.into(), line, library: false }
    }
}

/// The file's name without its folder, and the line.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = Path::new(&self.file).file_name().and_then(|name| name.to_str());
        write!(f, "{}:{}", name.unwrap_or(&self.file), self.line)
    }
}
