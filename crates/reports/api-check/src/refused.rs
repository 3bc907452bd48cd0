//! What `run` and `profile` say of a launch that is refused, which a GPU passes over in silence.

use std::io::Write;

use parking_lot::Mutex;
use softwarp_findings::words::printable;

/// The most lines for one process. A program that tries shapes until one fits may have many refused.
const MAX_LINES: usize = 8;

/// Writes a line to standard error, unless the same has been written before.
pub fn mention_refused_launch(status_name: &str, reason: Option<&str>) {
    static SAID: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut said = SAID.lock();
    if said.len() >= MAX_LINES {
        return;
    }
    let reason = reason.map(|reason| format!(": {}", printable(reason))).unwrap_or_default();
    let line = format!("softwarp: a launch was refused with {status_name}{reason}");
    if !said.contains(&line) {
        let ending = if said.len() + 1 == MAX_LINES { ". Further refusals are not shown\n" } else { "\n" };
        // One write keeps the line whole, and nothing can be done about a closed standard error.
        _ = std::io::stderr().write_all(format!("{line}{ending}").as_bytes());
        said.push(line);
    }
}
