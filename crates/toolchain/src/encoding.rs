//! Recognises text files in UTF-16 and UTF-32.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The name of the file's encoding, as `iconv` has it, if that is UTF-16 or UTF-32.
pub(crate) fn wide_encoding(file: &Path) -> Option<&'static str> {
    let mut text = [0; 4];
    // Whoever reads the file next says why that fails. A pipe would lose the bytes.
    if !file.is_file() || File::open(file).and_then(|mut file| file.read_exact(&mut text)).is_err() {
        return None;
    }
    // A byte order mark, or the zeros that go with a first character in ASCII.
    match text {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Some("UTF-32"),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Some("UTF-16"),
        [1..=0xff, 0, 0, 0, ..] => Some("UTF-32LE"),
        [0, 0, 0, 1..=0xff, ..] => Some("UTF-32BE"),
        [1..=0xff, 0, 1..=0xff, 0, ..] => Some("UTF-16LE"),
        [0, 1..=0xff, 0, 1..=0xff, ..] => Some("UTF-16BE"),
        _ => None,
    }
}
