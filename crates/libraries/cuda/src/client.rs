//! Tells which version of CUDA the program was built against, from the libraries that it asks for.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::slice;
use std::sync::LazyLock;

const DT_NULL: i64 = 0;
const DT_NEEDED: i64 = 1;
const DT_STRTAB: i64 = 5;

/// `Elf64_Dyn`
#[derive(Clone, Copy)]
#[repr(C)]
struct DynamicEntry {
    tag: i64,
    value: u64,
}

/// Whether the program was built against CUDA 12, where a few functions of the same name take other arguments.
pub fn is_cuda_12() -> bool {
    static IS_CUDA_12: LazyLock<bool> = LazyLock::new(|| {
        let names = library_names();
        let is_used = |library: &[u8]| names.iter().any(|name| name.as_bytes().ends_with(library));
        is_used(b"libcudart.so.12") && !is_used(b"libcudart.so.13")
    });
    *IS_CUDA_12
}

/// The path of each loaded object, and the names of those that it needs. One object answers to all of NVIDIA's
/// names, so its own path says only which was asked for first.
fn library_names() -> Vec<CString> {
    unsafe extern "C" fn collect(object: *mut libc::dl_phdr_info, _size: usize, names: *mut c_void) -> c_int {
        // SAFETY: the loader passes a description of a loaded object, and the vector that it was given.
        unsafe { (*names.cast::<Vec<CString>>()).extend(names_in(&*object)) };
        0
    }
    let mut names = Vec::new();
    // SAFETY: the callback takes its data for this vector, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut names).cast()) };
    names
}

/// # Safety
/// `object` must describe an object that is loaded.
unsafe fn names_in(object: &libc::dl_phdr_info) -> Vec<CString> {
    // SAFETY: the headers of a loaded object are mapped.
    let headers = unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
    let Some(dynamic) = headers.iter().find(|header| header.p_type == libc::PT_DYNAMIC) else { return Vec::new() };
    let first = object.dlpi_addr.wrapping_add(dynamic.p_vaddr) as *const DynamicEntry;
    // SAFETY: so is its dynamic section, which a null entry ends.
    let entries = (0..).map(|index| unsafe { first.add(index).read() }).take_while(|entry| entry.tag != DT_NULL);
    let values = |tag| entries.clone().filter(move |entry| entry.tag == tag).map(|entry| entry.value);
    let Some(table) = values(DT_STRTAB).next() else { return Vec::new() };
    // Some loaders relocate the entry, and some leave it relative to the object.
    let table = if table < object.dlpi_addr { table + object.dlpi_addr } else { table };
    let needed = values(DT_NEEDED).map(|offset| (table + offset) as *const c_char);
    // SAFETY: each is the object's path or a string of its own table.
    needed
        .chain([object.dlpi_name])
        .filter(|name| !name.is_null())
        .map(|name| unsafe { CStr::from_ptr(name) }.into())
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_library_is_known_by_the_name_that_was_asked_for() {
        assert!(super::library_names().contains(&c"libc.so.6".into()));
    }
}
