//! Bytes to text, and places in it.

use crate::ast::Span;

/// Reads bytes as UTF-8, and as Latin-1 where they are not. The text ends at the first NUL.
pub fn decode(bytes: &[u8]) -> String {
    let bytes = std::ffi::CStr::from_bytes_until_nul(bytes).map_or(bytes, |text| text.to_bytes());
    if let Ok(text) = str::from_utf8(bytes) {
        return text.to_owned();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|&byte| char::from(byte)));
    }
    text
}

/// The line that holds the byte at `offset`, counted from 1.
pub(crate) fn line_at(text: &str, offset: usize) -> u32 {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() as u32 + 1
}

/// Where a slice of `text` lies in it.
pub(crate) fn span_of(text: &str, piece: &str) -> Span {
    let start = piece.as_ptr().addr() - text.as_ptr().addr();
    Span { start: start as u32, end: (start + piece.len()) as u32 }
}

/// The contents of a string literal, which comes with its quotes.
pub(crate) fn unquote(literal: &str) -> String {
    let mut input = literal[1..literal.len() - 1].bytes().peekable();
    let mut bytes = Vec::new();
    while let Some(byte) = input.next() {
        if byte != b'\\' {
            bytes.push(byte);
            continue;
        }
        let digits = std::iter::from_fn(|| input.next_if(|digit| (b'0'..=b'7').contains(digit))).take(3);
        let octal = digits.map(|digit| digit - b'0').reduce(|value, digit| value << 3 | digit);
        bytes.push(octal.unwrap_or_else(|| match input.next() {
            Some(b'n') => b'\n',
            Some(b't') => b'\t',
            other => other.unwrap_or(b'\\'),
        }));
    }
    decode(&bytes)
}
