//! The frames of the calling thread.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::LazyLock;

use crate::modules;

const MAX_FRAMES: usize = 64;

/// Values of `_Unwind_Reason_Code`.
const GO_ON: c_int = 0;
const STOP: c_int = 4;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> u64;
    fn _Unwind_GetCFA(context: *mut c_void) -> u64;
    fn _Unwind_GetRegionStart(context: *mut c_void) -> u64;
}

/// A function that has made a call.
struct Frame {
    function: u64,
    return_address: u64,
    stack_pointer: u64,
}

/// Innermost first.
fn frames() -> Vec<Frame> {
    unsafe extern "C" fn visit(context: *mut c_void, frames: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes its context, and the vector that it was given.
        unsafe {
            let frames = &mut *frames.cast::<Vec<Frame>>();
            frames.push(Frame {
                function: _Unwind_GetRegionStart(context),
                return_address: _Unwind_GetIP(context),
                stack_pointer: _Unwind_GetCFA(context),
            });
            if frames.len() < MAX_FRAMES { GO_ON } else { STOP }
        }
    }
    let mut frames = Vec::new();
    // SAFETY: the callback takes its last argument for the vector, which outlives the call.
    unsafe { _Unwind_Backtrace(visit, (&raw mut frames).cast()) };
    frames
}

/// Where each call returns to, from the one that entered this library outwards.
pub fn callers() -> Vec<u64> {
    static OWN_CODE: LazyLock<Range<u64>> = LazyLock::new(|| {
        let mut modules = modules::loaded(|_| false).into_iter().map(|module| module.addresses);
        modules.find(|addresses| addresses.contains(&(callers as *const () as u64))).unwrap_or_default()
    });
    frames().iter().map(|frame| frame.return_address).skip_while(|address| OWN_CODE.contains(address)).collect()
}

/// The stack pointer of whatever called `exit`, if this thread is inside that function.
pub(crate) fn above_exit() -> Option<u64> {
    let frames = frames();
    let exit = frames.iter().position(|frame| frame.function == libc::exit as *const () as u64)?;
    frames.get(exit + 1).map(|caller| caller.stack_pointer)
}
