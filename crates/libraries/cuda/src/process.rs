//! The library's life in the user's process: starting the device, and stopping it.

use std::panic;

use softwarp_device::{Error, Platform, Result, report};

pub use crate::client::is_cuda_12;
use crate::tools;

/// The version of CUDA that is imitated.
pub const VERSION: i32 = 13000;
const CUDA_12_VERSION: i32 = 12090;

/// The platform, started if need be.
pub fn start() -> Result<&'static Platform> {
    Platform::start(|| tools::get().cloned())
}

/// A library's finalisers run after the program's `atexit` handlers and static destructors, which may still use CUDA.
#[used]
#[unsafe(link_section = ".fini_array")]
static FINALISER: extern "C" fn() = finalise;

extern "C" fn finalise() {
    let end = || match Platform::get() {
        Ok(platform) => platform.end(),
        Err(Error::NoDevice) => _ = tools::get().inspect(|tool| tool.exit()),
        Err(_) => {}
    };
    if panic::catch_unwind(end).is_err() {
        report::failure("internal error at the end of the program. Please report it, with the lines above");
    }
}

pub fn runtime_version() -> i32 {
    if is_cuda_12() { CUDA_12_VERSION } else { VERSION }
}
