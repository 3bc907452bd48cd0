//! What the dynamic loader knows: the objects of this process, and whose code an address is.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The deepest stack that is recorded, our own frames included.
const MAX_FRAMES: usize = 64;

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

/// The executable or a shared library, which stays loaded while it is visited.
struct Object<'a> {
    /// Empty for the executable.
    name: &'a CStr,
    base: u64,
    segments: &'a [libc::Elf64_Phdr],
}

/// The stack of this thread, innermost first.
pub fn return_addresses() -> Vec<usize> {
    let mut frames = [std::ptr::null_mut::<c_void>(); MAX_FRAMES];
    // SAFETY: the buffer holds as many pointers as the call is told.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), MAX_FRAMES as c_int) };
    frames.iter().take(depth.max(0) as usize).map(|&frame| frame as usize).collect()
}

/// The file of the object that holds an address, and the address as that file numbers it.
pub fn locate(address: usize) -> Option<(PathBuf, u64)> {
    let mut found = None;
    visit_objects(&mut |object| {
        let offset = (address as u64).wrapping_sub(object.base);
        let holds = |segment: &libc::Elf64_Phdr| offset.wrapping_sub(segment.p_vaddr) < segment.p_memsz;
        if !object.segments.iter().any(|segment| segment.p_type == libc::PT_LOAD && holds(segment)) {
            return ControlFlow::Continue(());
        }
        found = Some((object.path(), offset));
        ControlFlow::Break(())
    });
    found
}

/// The path of each loaded object, and the names by which it asks for others. One object may answer to many names,
/// and its own path says only which was asked for first.
pub fn library_names() -> Vec<CString> {
    let mut names = Vec::new();
    visit_objects(&mut |object| {
        names.extend(object.needed());
        names.push(object.name.into());
        ControlFlow::Continue(())
    });
    names
}

type Visitor<'a> = &'a mut dyn FnMut(&Object) -> ControlFlow<()>;

fn visit_objects(mut visitor: Visitor) {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _size: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description with `dlpi_phnum` headers, and the pointer that it was given.
        unsafe {
            let info = &*info;
            let name = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            let segments = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (*visitor.cast::<Visitor>())(&Object { name, base: info.dlpi_addr, segments }).is_break().into()
        }
    }
    // SAFETY: `visit` takes its last argument for the visitor, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut visitor).cast()) };
}

impl Object<'_> {
    fn path(&self) -> PathBuf {
        let name = OsStr::from_bytes(self.name.to_bytes());
        let path = if name.is_empty() { std::env::current_exe() } else { std::path::absolute(name) };
        path.unwrap_or_else(|_| name.into())
    }

    fn needed(&self) -> Vec<CString> {
        let dynamic = self.segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC);
        let Some(dynamic) = dynamic else { return Vec::new() };
        let first = self.base.wrapping_add(dynamic.p_vaddr) as *const DynamicEntry;
        // SAFETY: the dynamic section of a loaded object is mapped, and a null entry ends it.
        let entries = (0..).map(|index| unsafe { first.add(index).read() }).take_while(|entry| entry.tag != DT_NULL);
        let values = |tag| entries.clone().filter(move |entry| entry.tag == tag).map(|entry| entry.value);
        let Some(table) = values(DT_STRTAB).next() else { return Vec::new() };
        // Some loaders relocate the entry, and some leave it relative to the object.
        let table = if table < self.base { table + self.base } else { table };
        // SAFETY: each value is the offset of a string in that table.
        values(DT_NEEDED).map(|offset| unsafe { CStr::from_ptr((table + offset) as *const c_char) }.into()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_is_known_by_the_name_that_was_asked_for() {
        assert!(library_names().contains(&c"libc.so.6".into()));
    }

    #[test]
    fn an_address_is_traced_to_its_file() {
        assert_eq!(locate(return_addresses()[0]).unwrap().0, std::env::current_exe().unwrap());
        assert_eq!(locate(8), None);
    }
}
