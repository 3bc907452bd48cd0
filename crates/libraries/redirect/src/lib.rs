//! An auditor for the dynamic loader (see rtld-audit(7)), which gives a program the CPU device's libraries in the two
//! cases that `LD_LIBRARY_PATH` does not reach:
//!
//! - It finds NVIDIA's own first, by a run path or by a full path, as Python's wheels do ([`search`]).
//! - It has the CUDA runtime linked in statically, which is nvcc's default ([`static_runtime`]).
//!
//! Every process of a run loads this library, in a namespace of its own, so it does as little as it can.

mod mapping;
mod search;
#[cfg(target_arch = "x86_64")]
mod static_runtime;
#[cfg(target_arch = "x86_64")]
mod stub;
mod thread_storage;

use std::ffi::{CStr, OsStr, c_char, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use mapping::Mapping;

/// The name is the one that was asked for, before any search.
const LA_SER_ORIG: c_uint = 1;

/// The loader has finished adding objects.
const LA_ACT_CONSISTENT: c_uint = 0;

/// Whether the objects that are being loaded are those that the program starts with.
static IS_STARTING: AtomicBool = AtomicBool::new(true);

/// The public start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    name: *const c_char,
}

impl LinkMap {
    /// Empty for the executable.
    fn path(&self) -> &Path {
        // SAFETY: the loader gives every object a name, which lasts as long as the object.
        Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(self.name) }.to_bytes()))
    }

    fn is_softwarps(&self) -> bool {
        self.path().file_name().is_some_and(|name| name.as_bytes().starts_with(b"libsoftwarp_"))
    }
}

/// The first version of the interface has all that is used here.
#[unsafe(no_mangle)]
extern "C" fn la_version(_newest: c_uint) -> c_uint {
    1
}

/// `asker` is the cookie of the object that wants the library, which is its link map unless an auditor changes it.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(name: *const c_char, asker: &&LinkMap, stage: c_uint) -> *const c_char {
    // Our NVRTC loads NVIDIA's, under the same name.
    if stage != LA_SER_ORIG || asker.is_softwarps() {
        return name;
    }
    // SAFETY: the loader passes a C string.
    search::replacement(unsafe { CStr::from_ptr(name) }.to_bytes()).map_or(name, CStr::as_ptr)
}

#[unsafe(no_mangle)]
extern "C" fn la_activity(_cookie: *mut usize, activity: c_uint) {
    if activity == LA_ACT_CONSISTENT {
        IS_STARTING.store(false, Ordering::Relaxed);
    }
}

/// The object is mapped, and none of its code has run. The answer asks for no report of its symbol bindings.
#[unsafe(no_mangle)]
extern "C" fn la_objopen(object: &LinkMap, namespace: libc::Lmid_t, _cookie: *mut usize) -> c_uint {
    if namespace != libc::LM_ID_BASE || object.is_softwarps() {
        return 0;
    }
    let is_executable = object.path().as_os_str().is_empty();
    let Some(file) = Mapping::of(if is_executable { "/proc/self/exe".as_ref() } else { object.path() }) else {
        return 0;
    };
    if !is_executable && IS_STARTING.load(Ordering::Relaxed) {
        thread_storage::make_room_for(file.bytes());
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the loader has just mapped that file at that base.
    unsafe {
        static_runtime::redirect(file.bytes(), object.base)
    };
    0
}
