//! Why text is not PTX.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed PTX at line {line}: {message}")]
pub struct Error {
    /// Counted from 1.
    pub line: u32,
    pub message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn at(text: &str, offset: usize, message: impl Into<String>) -> Self {
        Self { line: crate::text::line_at(text, offset), message: message.into() }
    }
}
