//! A CPython interpreter in the process, which frees its objects before the process begins to exit.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

/// An `int` is stored as digits of this many bits, each in 32.
const DIGIT_BITS: u32 = 30;

const METH_NOARGS: c_int = 4;

type Object = *mut c_void;

/// `PyMethodDef`
#[repr(C)]
struct Method {
    name: *const c_char,
    function: unsafe extern "C" fn(Object, Object) -> Object,
    flags: c_int,
    documentation: *const c_char,
}

/// Functions of the stable ABI.
struct Interpreter {
    is_initialized: unsafe extern "C" fn() -> c_int,
    add_pending_call: unsafe extern "C" fn(unsafe extern "C" fn(*mut c_void) -> c_int, *mut c_void) -> c_int,
    new_function: unsafe extern "C" fn(*const Method, Object, Object) -> Object,
    import: unsafe extern "C" fn(*const c_char) -> Object,
    call_method: unsafe extern "C" fn(Object, *const c_char, *const c_char, ...) -> Object,
    build_value: unsafe extern "C" fn(*const c_char, ...) -> Object,
    clear_error: unsafe extern "C" fn(),
}

static WATCHED: OnceLock<(Interpreter, extern "C" fn())> = OnceLock::new();

/// # Safety
/// `F` must be the type of a pointer to the function of that name.
unsafe fn function<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    // SAFETY: the caller's contract.
    (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
}

impl Interpreter {
    fn find() -> Option<Self> {
        // SAFETY: each field has the signature in Python.h.
        unsafe {
            Some(Self {
                is_initialized: function(c"Py_IsInitialized")?,
                add_pending_call: function(c"Py_AddPendingCall")?,
                new_function: function(c"PyCFunction_NewEx")?,
                import: function(c"PyImport_ImportModule")?,
                call_method: function(c"PyObject_CallMethod")?,
                build_value: function(c"Py_BuildValue")?,
                clear_error: function(c"PyErr_Clear")?,
            })
        }
    }
}

/// Registers `callback` with Python's `atexit`, if an interpreter is running. Only the first such call counts.
pub(crate) fn at_exit(callback: extern "C" fn()) {
    // SAFETY: any thread may ask at any time.
    let running = Interpreter::find().filter(|python| unsafe { (python.is_initialized)() } != 0);
    let Some(python) = running else { return };
    let add_pending_call = python.add_pending_call;
    if WATCHED.set((python, callback)).is_ok() {
        // SAFETY: this needs no lock, which the thread may well have released for its call to us.
        unsafe { add_pending_call(register, null_mut()) };
    }
}

/// Runs between two bytecodes, with the interpreter's lock. The few objects that it makes are kept for good.
unsafe extern "C" fn register(_: *mut c_void) -> c_int {
    let Some((python, _)) = WATCHED.get() else { return 0 };
    let method = Method { name: c"softwarp".as_ptr(), function: run, flags: METH_NOARGS, documentation: null() };
    // SAFETY: the lock is held, the description is never freed, and no null object is used.
    unsafe {
        let function = (python.new_function)(Box::into_raw(Box::new(method)), null_mut(), null_mut());
        let module = (python.import)(c"atexit".as_ptr());
        if function.is_null()
            || module.is_null()
            || (python.call_method)(module, c"register".as_ptr(), c"O".as_ptr(), function).is_null()
        {
            (python.clear_error)();
        }
    }
    0
}

unsafe extern "C" fn run(_: Object, _: Object) -> Object {
    let Some((python, callback)) = WATCHED.get() else { return null_mut() };
    callback();
    // SAFETY: the lock is held, and an empty format gives `None`.
    unsafe { (python.build_value)(c"".as_ptr()) }
}

pub(crate) fn is_running() -> bool {
    WATCHED.get().is_some()
}

/// The value of an `int` whose two digits are this word.
pub(crate) fn integer(word: u64) -> u64 {
    (word >> 32 << DIGIT_BITS) | (word & u64::from(u32::MAX))
}
