//! Why a module cannot be linked or a kernel cannot be lowered.

use std::fmt;

use softwarp_ptx::Module;
use softwarp_ptx::ast::Span;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// The line of the PTX, counted from 1.
    pub line: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// NVIDIA's driver would refuse this PTX as well.
    Malformed,
    /// The PTX may be valid, but softwarp cannot run it.
    Unsupported,
    /// No module defines a kernel, function or variable of this name.
    Undefined,
}

impl Error {
    pub(crate) fn malformed(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Malformed, message: message.into(), line: None }
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Unsupported, message: message.into(), line: None }
    }

    pub(crate) fn undefined(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Undefined, message: message.into(), line: None }
    }

    /// Names the instruction or the variable that the message speaks of.
    pub(crate) fn about(self, subject: &str) -> Self {
        Self { message: format!("`{subject}`: {}", self.message), ..self }
    }

    /// Adds the line, unless a closer one is known.
    pub(crate) fn at(self, module: &Module, span: Span) -> Self {
        Self { line: self.line.or_else(|| Some(module.line(span))), ..self }
    }
}

impl From<softwarp_ptx::Error> for Error {
    fn from(error: softwarp_ptx::Error) -> Self {
        Self { kind: ErrorKind::Malformed, message: error.message, line: Some(error.line) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            ErrorKind::Malformed => "malformed PTX",
            ErrorKind::Unsupported => "unsupported PTX",
            ErrorKind::Undefined => "undefined symbol",
        })?;
        if let Some(line) = self.line {
            write!(f, " at line {line}")?;
        }
        write!(f, ": {}", self.message)
    }
}

impl std::error::Error for Error {}
