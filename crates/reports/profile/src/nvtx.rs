//! Receives a program's NVTX ranges and marks.
//!
//! NVTX is a header that does nothing until [`VARIABLE`] names a library. It then calls that library's
//! `InitializeInjectionNvtx2`, which passes its argument to [`inject`].

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::Recorder;
use crate::record::Range;

pub const VARIABLE: &str = "NVTX_INJECTION64_PATH";

pub type GetExportTable = unsafe extern "C" fn(table: u32) -> *const Callbacks;

/// The export table through which a library finds NVTX's function pointers.
#[repr(C)]
pub struct Callbacks {
    size: usize,
    function_table: unsafe extern "C" fn(module: u32, slots: *mut *const *mut *const (), count: *mut u32) -> c_int,
}

const CALLBACKS_TABLE: u32 = 1;
const CORE_MODULE: u32 = 1;
const DOMAIN_MODULE: u32 = 5;

/// `nvtxEventAttributes_t`, of which only the message is used.
#[repr(C)]
struct Attributes {
    version: u16,
    size: u16,
    category_colour_and_payload: [u32; 7],
    message_type: u32,
    message: *const c_void,
}

static RECORDER: OnceLock<&'static Recorder> = OnceLock::new();
static NEXT_ID: AtomicU64 = AtomicU64::new(1);
/// A registered string's handle is one more than its position.
static REGISTERED: Mutex<Vec<String>> = Mutex::new(Vec::new());

thread_local! {
    static THREAD: Range = Range::Thread(NEXT_ID.fetch_add(1, Ordering::Relaxed));
    static DEPTH: Cell<c_int> = const { Cell::new(0) };
}

/// Points NVTX's functions at `recorder`, and returns whether that worked.
///
/// # Safety
/// `get_export_table` must be what NVTX passed to `InitializeInjectionNvtx2`.
pub unsafe fn inject(get_export_table: GetExportTable, recorder: &'static Recorder) -> bool {
    RECORDER.get_or_init(|| recorder);
    let core = [
        (1, mark::<Attributes> as *const ()),
        (2, mark::<c_char> as _),
        (3, mark::<WideChar> as _),
        (4, start::<Attributes> as _),
        (5, start::<c_char> as _),
        (6, start::<WideChar> as _),
        (7, end as _),
        (8, push::<Attributes> as _),
        (9, push::<c_char> as _),
        (10, push::<WideChar> as _),
        (11, pop as _),
    ];
    let in_domains = [
        (1, domain_mark as *const ()),
        (2, domain_start as _),
        (3, domain_end as _),
        (4, domain_push as _),
        (5, domain_pop as _),
        (10, register::<c_char> as _),
        (11, register::<WideChar> as _),
    ];
    // SAFETY: NVTX returns null or a static table.
    let Some(callbacks) = (unsafe { get_export_table(CALLBACKS_TABLE).as_ref() }) else { return false };
    for (module, functions) in [(CORE_MODULE, &core[..]), (DOMAIN_MODULE, &in_domains[..])] {
        let mut slots = std::ptr::null();
        let mut count = 0;
        // SAFETY: the call gives an array of `count` pointers to NVTX's function pointers, indexed by the numbers
        // above, and each function above has the signature of its slot.
        unsafe {
            if (callbacks.function_table)(module, &mut slots, &mut count) == 0 {
                return false;
            }
            for &(number, function) in functions.iter().filter(|(number, _)| *number < count as usize) {
                slots.add(number).read().write(function);
            }
        }
    }
    true
}

type WideChar = u32;

/// One of the three ways in which NVTX passes a name.
trait Name: Sized {
    /// # Safety
    /// `name` must point to what NVTX's documentation asks for.
    unsafe fn read(name: *const Self) -> String;

    /// # Safety
    /// As for [`Self::read`], except that `name` may be null.
    unsafe fn text(name: *const Self) -> String {
        // SAFETY: the pointer is valid unless null.
        if name.is_null() { String::new() } else { unsafe { Self::read(name) } }
    }
}

impl Name for c_char {
    unsafe fn read(name: *const Self) -> String {
        // SAFETY: the name ends in a zero.
        unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned()
    }
}

impl Name for WideChar {
    unsafe fn read(name: *const Self) -> String {
        // SAFETY: the name ends in a zero, and nothing past that is read.
        let units = (0..).map(|index| unsafe { *name.add(index) }).take_while(|&unit| unit != 0);
        units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    }
}

impl Name for Attributes {
    unsafe fn read(attributes: *const Self) -> String {
        // SAFETY: every version of the structure has these fields, and the type says what the message points to.
        unsafe {
            let message = (*attributes).message;
            match (*attributes).message_type {
                1 => c_char::text(message.cast()),
                2 => WideChar::text(message.cast()),
                3 => REGISTERED.lock().get(message.addr().wrapping_sub(1)).cloned().unwrap_or_default(),
                _ => String::new(),
            }
        }
    }
}

fn record(write: impl FnOnce(&Recorder)) {
    if let Some(recorder) = RECORDER.get() {
        write(recorder);
    }
}

unsafe extern "C" fn mark<N: Name>(name: *const N) {
    // SAFETY: NVTX passes on the program's argument, here and below.
    record(|recorder| recorder.mark(unsafe { N::text(name) }));
}

unsafe extern "C" fn start<N: Name>(name: *const N) -> u64 {
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    // SAFETY: as in `mark`.
    record(|recorder| recorder.open_range(Range::Id(id), unsafe { N::text(name) }));
    id
}

extern "C" fn end(id: u64) {
    record(|recorder| recorder.close_range(Range::Id(id)));
}

/// Returns the depth of the new range, from 0.
unsafe extern "C" fn push<N: Name>(name: *const N) -> c_int {
    // SAFETY: as in `mark`.
    record(|recorder| recorder.open_range(THREAD.with(Range::clone), unsafe { N::text(name) }));
    DEPTH.replace(DEPTH.get().saturating_add(1))
}

/// Returns the depth of the range that ended, or -1 if none was open.
extern "C" fn pop() -> c_int {
    record(|recorder| recorder.close_range(THREAD.with(Range::clone)));
    let depth = DEPTH.get() - 1;
    DEPTH.set(depth.max(0));
    depth
}

/// All domains share one timeline.
type Domain = *const c_void;

unsafe extern "C" fn domain_mark(_: Domain, attributes: *const Attributes) {
    // SAFETY: as in `mark`.
    unsafe { mark(attributes) }
}

unsafe extern "C" fn domain_start(_: Domain, attributes: *const Attributes) -> u64 {
    // SAFETY: as in `mark`.
    unsafe { start(attributes) }
}

extern "C" fn domain_end(_: Domain, id: u64) {
    end(id);
}

unsafe extern "C" fn domain_push(_: Domain, attributes: *const Attributes) -> c_int {
    // SAFETY: as in `mark`.
    unsafe { push(attributes) }
}

extern "C" fn domain_pop(_: Domain) -> c_int {
    pop()
}

unsafe extern "C" fn register<N: Name>(_: Domain, name: *const N) -> usize {
    // SAFETY: as in `mark`.
    let name = unsafe { N::text(name) };
    let mut registered = REGISTERED.lock();
    registered.push(name);
    registered.len()
}
