//! A whole file, of which only the pages that are looked at get read.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::{ptr, slice};

pub struct Mapping {
    start: *mut libc::c_void,
    size: usize,
}

impl Mapping {
    pub fn of(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let size = file.metadata().ok()?.len() as usize;
        // SAFETY: a new private mapping disturbs no other memory.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), size, libc::PROT_READ, libc::MAP_PRIVATE, file.as_raw_fd(), 0) };
        (start != libc::MAP_FAILED).then(|| Self { start, size })
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping is readable. The file is one that the process runs, so nothing may change it.
        unsafe { slice::from_raw_parts(self.start.cast(), self.size) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the mapping any more.
        unsafe { libc::munmap(self.start, self.size) };
    }
}
