//! The last moment at which a program still has all of its objects.
//!
//! A pool that lives to the end is often torn down without freeing what it holds, since the process is going anyway.
//! Python does that before it calls `exit`, and `exit` then runs the destructors of the thread's variables, and then
//! those of the static ones, each newest first. Whichever of the three comes first is the moment.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Once, OnceLock};

use crate::{python, stack};

/// How often the handlers are put in front again. Each time takes a little memory.
const MAX_REGISTRATIONS: u32 = 1024;

/// Is given the lowest address of the thread's stack that the program still uses.
type Callback = fn(stack_pointer: u64);

/// With the process that asked for it, which a forked child is not.
static CALLBACK: OnceLock<(Callback, u32)> = OnceLock::new();
static IS_FAILURE: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn __cxa_thread_atexit_impl(
        handler: extern "C" fn(*mut c_void),
        argument: *mut c_void,
        module: *const c_void,
    ) -> c_int;
}

/// Has `callback` called once, before anything that exists now is destroyed. Call it again to cover newer objects.
pub fn before_teardown(callback: Callback) {
    static REGISTRATIONS: AtomicU32 = AtomicU32::new(0);
    if CALLBACK.set((callback, std::process::id())).is_ok() {
        python::at_exit(begin);
    }
    if REGISTRATIONS.load(Relaxed) >= MAX_REGISTRATIONS {
        return;
    }
    REGISTRATIONS.fetch_add(1, Relaxed);
    // SAFETY: this is glibc's signature, and softwarp's libraries are never unloaded.
    unsafe { on_exit(process_ends, std::ptr::null_mut()) };
    watch_main_thread();
}

/// The main thread may leave all of CUDA to others, and its end still comes before that of any static variable.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = watch_main_thread;

extern "C" fn watch_main_thread() {
    // SAFETY: these are glibc's signatures, and softwarp's libraries are never unloaded.
    unsafe {
        // Any other thread runs its destructors when it alone ends.
        if libc::gettid() == libc::getpid() {
            __cxa_thread_atexit_impl(thread_ends, std::ptr::null_mut(), (&raw const IS_FAILURE).cast());
        }
    }
}

/// Whether the process is ending with a status other than 0. That is known once [`before_teardown`] has been called
/// after the start of `main`, and the exit handlers have run.
pub fn is_failure() -> bool {
    IS_FAILURE.load(Relaxed)
}

extern "C" fn process_ends(status: c_int, _: *mut c_void) {
    IS_FAILURE.store(status & 0xff != 0, Relaxed);
    begin();
}

extern "C" fn thread_ends(_: *mut c_void) {
    begin();
}

extern "C" fn begin() {
    static BEGUN: Once = Once::new();
    let Some(&(callback, _)) = CALLBACK.get().filter(|(_, process)| *process == std::process::id()) else { return };
    // The frames of `exit` lie where those of `main` were, and their unused slots still hold its variables.
    let here = std::hint::black_box(0u64);
    BEGUN.call_once(|| callback(stack::above_exit().unwrap_or(&raw const here as u64)));
}
