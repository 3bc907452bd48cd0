//! What the dynamic loader knows: the objects of this process, and whose code an address is.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The deepest stack that is recorded, our own frames included.
const MAX_FRAMES: usize = 64;

const DT_NULL: i64 = 0;
const DT_NEEDED: i64 = 1;
pub const DT_STRTAB: i64 = 5;

/// `Elf64_Dyn`
#[derive(Clone, Copy)]
#[repr(C)]
struct DynamicEntry {
    tag: i64,
    value: u64,
}

/// The executable or a shared library, which stays loaded while it is visited.
#[non_exhaustive]
pub struct Object<'a> {
    /// Empty for the executable.
    pub name: &'a CStr,
    pub base: u64,
    pub segments: &'a [libc::Elf64_Phdr],
    /// How many objects the process has loaded so far.
    pub load_count: u64,
}

/// The stack of this thread, innermost first.
pub fn return_addresses() -> Vec<usize> {
    innermost_addresses(MAX_FRAMES)
}

/// No more than `count` frames of it. Each takes microseconds to unwind in a library as large as a framework's.
pub fn innermost_addresses(count: usize) -> Vec<usize> {
    let mut frames = [std::ptr::null_mut::<c_void>(); MAX_FRAMES];
    // SAFETY: the buffer holds at least as many pointers as the call is told.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), count.min(MAX_FRAMES) as c_int) };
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

pub type Visitor<'a> = &'a mut dyn FnMut(&Object) -> ControlFlow<()>;

/// The visitor must not call the loader.
pub fn visit_objects(mut visitor: Visitor) {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _size: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description with `dlpi_phnum` headers, and the pointer that it was given.
        unsafe {
            let info = &*info;
            let name = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            let segments = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let object = Object { name, base: info.dlpi_addr, segments, load_count: info.dlpi_adds };
            (*visitor.cast::<Visitor>())(&object).is_break().into()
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

    /// The values of the dynamic section's entries with this tag.
    pub fn dynamic_values(&self, tag: i64) -> impl Iterator<Item = u64> {
        let sections = self.segments.iter().filter(|segment| segment.p_type == libc::PT_DYNAMIC);
        let entries = sections.flat_map(|section| {
            let first = self.base.wrapping_add(section.p_vaddr) as *const DynamicEntry;
            // SAFETY: the dynamic section of a loaded object is mapped, and a null entry ends it.
            (0..).map(move |index| unsafe { first.add(index).read() }).take_while(|entry| entry.tag != DT_NULL)
        });
        entries.filter(move |entry| entry.tag == tag).map(|entry| entry.value)
    }

    /// Where the table lies that the entry with this tag names.
    pub fn dynamic_table(&self, tag: i64) -> Option<u64> {
        // Some loaders relocate the entry, and some leave it relative to the object.
        self.dynamic_values(tag).next().map(|table| if table < self.base { table + self.base } else { table })
    }

    fn needed(&self) -> Vec<CString> {
        let Some(table) = self.dynamic_table(DT_STRTAB) else { return Vec::new() };
        // SAFETY: each value is the offset of a string in that table.
        let name = |offset: u64| unsafe { CStr::from_ptr((table + offset) as *const c_char) }.into();
        self.dynamic_values(DT_NEEDED).map(name).collect()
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
