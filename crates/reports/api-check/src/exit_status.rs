//! The status with which the process is ending, for code that runs after its exit handlers.

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static IS_FAILURE: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

pub(crate) fn watch() {
    extern "C" fn note(status: c_int, _: *mut c_void) {
        IS_FAILURE.store(status & 0xff != 0, Relaxed);
    }
    static WATCHING: Once = Once::new();
    // SAFETY: this is glibc's signature, and softwarp's libraries are never unloaded.
    WATCHING.call_once(|| _ = unsafe { on_exit(note, std::ptr::null_mut()) });
}

/// Also false if [`watch`] was first called by a shared library's constructor, before the program had started.
pub(crate) fn is_failure() -> bool {
    IS_FAILURE.load(Relaxed)
}
