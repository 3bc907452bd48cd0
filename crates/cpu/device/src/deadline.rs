//! `--timeout`: just before the command line kills the program, running kernels stop and say where they were.

use std::thread;
use std::time::{Duration, SystemTime};

use crate::{host, report, settings};

/// Far longer than the command line takes to kill the program.
const TIME_TO_BE_KILLED: Duration = Duration::from_secs(5);

/// Starts to watch the clock, if there is a deadline, and calls `stop` when it comes.
pub fn watch(stop: fn()) {
    let Some(deadline) = settings().deadline else { return };
    let watch = move || {
        while let Ok(left) = deadline.duration_since(SystemTime::now()) {
            thread::sleep(left);
        }
        stop();
    };
    if let Err(error) = host::spawn("softwarp-deadline", watch) {
        report::note(format_args!("kernels will not say where they are at the time limit: {error}"));
    }
}

pub fn has_passed() -> bool {
    settings().deadline.is_some_and(|deadline| deadline < SystemTime::now())
}

/// Keeps the program from seeing the stop as an error of its own, and from ending with a status of its own.
pub fn wait_to_be_killed() {
    thread::sleep(TIME_TO_BE_KILLED);
}
