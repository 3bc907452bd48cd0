//! Ascribes the calls that a Python program makes, through whatever client, to its own lines.
//!
//! The layer for Python hands over a function that finds the line. It needs the interpreter's lock, so it is asked as
//! a call comes in, before any lock of ours is taken, and only for the calls that a report may point at.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::ptr;

use parking_lot::RwLock;
use softwarp_os::loader;

use crate::CallSite;

/// The longest path, as on Linux.
const PATH_BYTES: usize = 4096;

/// Enough frames to get past ours and the runtime's, to whoever has made a call.
const NEAR_FRAMES: usize = 16;

/// Parts of the names of the calls that allocate, free, queue or wait.
const PLACED_CALLS: [&str; 13] = [
    "Launch",
    "Memcpy",
    "Memset",
    "Alloc",
    "alloc",
    "Free",
    "Synchronize",
    "Register",
    "TensorMemory",
    "Operator",
    "gemm",
    "Gemm",
    "Generate",
];

/// Functions of CPython's C API, and the layer's own.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Interpreter {
    this_thread_state: extern "C" fn() -> *mut c_void,
    lock: extern "C" fn() -> c_int,
    unlock: extern "C" fn(c_int),
    take_exception: extern "C" fn(&mut *mut c_void, &mut *mut c_void, &mut *mut c_void),
    restore_exception: extern "C" fn(*mut c_void, *mut c_void, *mut c_void),
    /// Given the file of the native code that makes the call, it writes the name of a file of Python and returns the
    /// line. 0 says that there is none, and a negative number that the native code's own line is the better one.
    find_line: extern "C" fn(*const c_char, &mut [u8; PATH_BYTES], usize) -> i32,
}

pub static INTERPRETER: RwLock<Option<Interpreter>> = RwLock::new(None);

/// While it lives, this thread's calls are ascribed to a line of Python.
pub struct PythonLine(());

impl PythonLine {
    /// Spares a call the search for its place.
    pub fn unknown() -> Self {
        CallSite::set_caller(Some(CallSite::at(None)));
        Self(())
    }

    /// For calls that a framework makes by the dozen. In its own threads, the nearest frames stand for the stack.
    pub fn for_frequent_call(name: &str) -> Option<Self> {
        let python = (*INTERPRETER.read())?;
        if !(python.this_thread_state)().is_null() {
            return Self::for_call(name);
        }
        CallSite::set_caller(Some(CallSite::ReturnAddresses(loader::innermost_addresses(NEAR_FRAMES).into())));
        Some(Self(()))
    }

    pub fn for_call(name: &str) -> Option<Self> {
        let python = (*INTERPRETER.read())?;
        if !PLACED_CALLS.iter().any(|part| name.contains(part)) || (python.this_thread_state)().is_null() {
            return None;
        }
        let caller = if name.starts_with("softwarp") { None } else { calling_file() }.unwrap_or_default();
        let mut file = [0; PATH_BYTES];
        let capacity = file.len();
        // An array may be freed while an exception is on its way, which the finder must neither see nor lose.
        let [mut kind, mut value, mut traceback] = [ptr::null_mut(); 3];
        let state = (python.lock)();
        (python.take_exception)(&mut kind, &mut value, &mut traceback);
        let line = (python.find_line)(caller.as_ptr(), &mut file, capacity);
        (python.restore_exception)(kind, value, traceback);
        (python.unlock)(state);

        let line = u32::try_from(line).ok()?;
        let file = CStr::from_bytes_until_nul(&file).ok()?.to_string_lossy().into_owned();
        CallSite::set_caller(Some(CallSite::at((line > 0).then_some((file, line)))));
        Some(Self(()))
    }
}

impl Drop for PythonLine {
    fn drop(&mut self) {
        CallSite::set_caller(None);
    }
}

fn calling_file() -> Option<CString> {
    let mut files =
        loader::innermost_addresses(NEAR_FRAMES).into_iter().filter_map(|address| Some(loader::locate(address)?.0));
    let own = files.next()?;
    CString::new(files.find(|file| *file != own)?.into_os_string().into_vec()).ok()
}
