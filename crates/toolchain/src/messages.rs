//! Runs a compiler, and passes its messages on to standard error: made safe for a terminal, and explained.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Command, ExitStatus, Stdio};

use crate::encoding::wide_encoding;
use crate::lacking;

/// With one of these among a compiler's arguments, the user has asked for its colours.
const COLOUR_OPTIONS: [&str; 2] = ["-fdiagnostics-color", "-fcolor-diagnostics"];

/// Runs `compiler` to its end. Its standard output is the caller's to direct.
pub(crate) fn run(compiler: &mut Command) -> io::Result<ExitStatus> {
    let asks_for_colour = |argument: &str| COLOUR_OPTIONS.iter().any(|option| argument.contains(option));
    let in_colour = compiler.get_args().any(|argument| asks_for_colour(&argument.to_string_lossy()));

    let mut child = compiler.stderr(Stdio::piped()).spawn()?;
    let mut explanations = BTreeSet::new();
    for line in child.stderr.take().into_iter().flat_map(|pipe| BufReader::new(pipe).split(b'\n')) {
        let line = printable(&String::from_utf8_lossy(&line?), in_colour);
        // A header in UTF-16 gets an error for every character.
        let file = line.split(['(', ':']).next().unwrap_or_default();
        match wide_encoding(file.as_ref()) {
            Some(encoding) => _ = explanations.insert(format!("{file} is in {encoding}. Save it as UTF-8")),
            None => say(&line),
        }
        explanations.extend(lacking::explain(&line));
    }
    for explanation in explanations {
        say(&format!("softwarp: {explanation}"));
    }
    child.wait()
}

pub(crate) fn say(line: &str) {
    // One write keeps the line whole, and a closed standard error must not stop the build.
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// `text` with its control characters spelt out, but for tabs and, if `in_colour`, the codes that set a colour.
pub(crate) fn printable(text: &str, in_colour: bool) -> String {
    let text = text.strip_suffix('\r').unwrap_or(text);
    let sets_colour = |rest: &str| {
        let code =
            rest.strip_prefix("\x1b[").map(|code| code.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';'));
        code.is_some_and(|end| end.starts_with(['m', 'K']))
    };
    let mut shown = String::new();
    for (index, character) in text.char_indices() {
        if character.is_control() && character != '\t' && !(in_colour && sets_colour(&text[index..])) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_colours_that_were_asked_for_pass() {
        let line = "\x1b[01;31merror\x1b]0;title\x07\tcaf\u{e9}\r";
        assert_eq!(printable(line, false), "\\u{1b}[01;31merror\\u{1b}]0;title\\u{7}\tcaf\u{e9}");
        assert_eq!(printable(line, true), "\x1b[01;31merror\\u{1b}]0;title\\u{7}\tcaf\u{e9}");
    }
}
