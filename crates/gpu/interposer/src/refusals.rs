//! Launches that the driver refuses, which it does without saying why.

use std::cell::{Cell, RefCell};

use softwarp_api_check::mention_refused_launch;
use softwarp_protocol::settings::Verb;

use crate::driver::{self, Status};
use crate::launch::Launch;
use crate::settings::settings;
use crate::tool::Tool;

thread_local! {
    /// Whether the thread is in a call whose result `check` is going to see.
    pub static IS_WATCHED: Cell<bool> = const { Cell::new(false) };
    static REASON: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub fn note(tool: &mut dyn Tool, launch: &Launch, kernel: Option<&str>, status: Status) {
    let Launch { grid, block, shared, .. } = launch;
    let kernel = kernel.map_or_else(|| "a kernel".to_owned(), |name| format!("kernel `{name}`"));
    let reason =
        format!("{kernel} has a grid of {grid:?}, blocks of {block:?} and {shared} bytes of dynamic shared memory");
    if settings().verb == Verb::Profile {
        mention_refused_launch(&driver::error_name(status), Some(&reason));
    } else if IS_WATCHED.get() {
        _ = REASON.try_with(|known| known.replace(Some(reason)));
    } else {
        tool.gap("whether the program asked for the error of a refused launch");
    }
}

/// What is known of the launch that the current call has had refused.
pub fn take_reason() -> Option<String> {
    REASON.try_with(RefCell::take).ok().flatten()
}
