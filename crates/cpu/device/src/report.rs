//! What the runtime says on standard error.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
pub use softwarp_findings::words::demangled as kernel_name;
use softwarp_findings::words::printable_lines;

use crate::{Error, host, settings};

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// Tells the user something about their program.
pub fn note(message: impl Display) {
    host::print_error(&printable_lines(&format!("softwarp: {message}\n")));
}

/// Reports, once, something that softwarp cannot do, and makes the run end with the status of our own failures.
pub fn failure(message: impl Display) {
    HAS_FAILED.store(true, Ordering::Relaxed);
    settings().mark_failed();
    note_once(message);
}

/// A note that is not repeated, however often the program asks for the same.
pub fn note_once(message: impl Display) {
    static SAID: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let message = message.to_string();
    let mut said = SAID.lock();
    if !said.contains(&message) {
        note(&message);
        said.push(message);
    }
}

/// Whether [`failure`] has been called.
pub fn has_failed() -> bool {
    HAS_FAILED.load(Ordering::Relaxed)
}

/// Names a call or feature that the CPU device lacks, and gives the error to return for it.
pub fn unsupported(what: impl Display) -> Error {
    failure(format_args!("unsupported: {what}. The CPU device lacks it; with a GPU, use `--device gpu`"));
    Error::NotSupported
}
