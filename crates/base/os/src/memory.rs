//! Mappings of virtual memory. Addresses and lengths are multiples of the page size, unless a function says otherwise.

use std::ffi::c_int;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;

/// Zeroed memory that costs nothing until it is written.
const ANONYMOUS: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Protection {
    None = libc::PROT_NONE,
    Read = libc::PROT_READ,
    ReadWrite = libc::PROT_READ | libc::PROT_WRITE,
}

/// Hints that leave the contents alone, and that the system may ignore.
#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Advice {
    HugePages = libc::MADV_HUGEPAGE,
    NotInCoreDumps = libc::MADV_DONTDUMP,
    NotInChildren = libc::MADV_DONTFORK,
}

pub fn page_size() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.unsigned_abs()
}

/// The whole pages that hold these addresses.
pub fn pages(addresses: Range<u64>) -> Range<u64> {
    let size = page_size();
    addresses.start / size * size..addresses.end.next_multiple_of(size)
}

/// The bytes of memory in the machine, or the container's limit if that is lower.
pub fn physical_size() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    let machine = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }.unsigned_abs() * page_size();
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let container = limits.iter().filter_map(|path| fs::read_to_string(path).ok()?.trim().parse::<u64>().ok());
    container.fold(machine, u64::min)
}

/// Whether every page that holds one of these bytes is mapped.
pub fn is_mapped(address: u64, size: u64) -> bool {
    let start = address / page_size() * page_size();
    let Some(length) = (address - start).checked_add(size) else { return false };
    // SAFETY: an asynchronous `msync` changes nothing, and fails on a range that is not mapped.
    unsafe { libc::msync(start as _, length as usize, libc::MS_ASYNC) == 0 }
}

/// Reads bytes at any address, which need not be mapped.
pub fn peek<const N: usize>(address: usize) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, address as u64).ok()?;
    Some(bytes)
}

/// Takes `len` addresses that nothing can access yet, and returns the first.
pub fn reserve(len: u64) -> io::Result<u64> {
    // SAFETY: a new mapping at an address of the kernel's choice.
    unsafe { mmap(0, len, Protection::None, ANONYMOUS, -1, 0) }
}

/// Zeroed words that are never freed, and cost nothing until they are written.
pub fn zeroed_words(count: usize) -> io::Result<&'static [AtomicU64]> {
    // SAFETY: the mapping is new, holds `count` zeroed words, and stays for the life of the process.
    unsafe {
        let start = mmap(0, (count * size_of::<u64>()) as u64, Protection::ReadWrite, ANONYMOUS, -1, 0)?;
        Ok(std::slice::from_raw_parts(start as _, count))
    }
}

/// Zeroed memory without an address, which [`replace`] can map any number of times.
pub fn anonymous_file(len: u64) -> io::Result<OwnedFd> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"softwarp".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_len(len)?;
    Ok(file.into())
}

/// Maps a file from an offset, or else zeros, in place of these pages.
///
/// # Safety
/// Nothing may rely on what the pages held.
pub unsafe fn replace(pages: Range<u64>, protection: Protection, file: Option<(BorrowedFd, u64)>) -> io::Result<()> {
    let (flags, descriptor, offset) = match file {
        Some((file, offset)) => (libc::MAP_SHARED, file.as_raw_fd(), offset),
        None => (ANONYMOUS, -1, 0),
    };
    let len = pages.end - pages.start;
    // SAFETY: the caller's contract.
    unsafe { mmap(pages.start, len, protection, flags | libc::MAP_FIXED, descriptor, offset) }.map(drop)
}

/// # Safety
/// Nothing may use the pages again.
pub unsafe fn unmap(pages: Range<u64>) {
    // SAFETY: the caller's contract.
    unsafe { libc::munmap(pages.start as _, (pages.end - pages.start) as usize) };
}

/// # Safety
/// No Rust reference may point into pages that this closes, unless a handler of faults opens them again.
pub unsafe fn protect(pages: Range<u64>, protection: Protection) -> io::Result<()> {
    // SAFETY: the caller's contract.
    match unsafe { libc::mprotect(pages.start as _, (pages.end - pages.start) as usize, protection as c_int) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

pub fn advise(start: u64, len: u64, advice: Advice) {
    // SAFETY: none of these hints changes what this process reads.
    unsafe { libc::madvise(start as _, len as usize, advice as c_int) };
}

/// Memory for a stack, above a guard page. Making and dropping one are system calls alone, so a signal handler may.
pub(crate) struct Stack(Range<u64>);

impl Stack {
    pub fn new(len: u64) -> io::Result<Self> {
        let start = reserve(len)?;
        let stack = Self(start..start + len);
        // SAFETY: the pages were just reserved.
        unsafe { protect(start + page_size()..start + len, Protection::ReadWrite) }?;
        Ok(stack)
    }

    pub fn top(&self) -> usize {
        self.0.end as usize
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the pages are this stack's own, and the call that ran on it has returned.
        unsafe { unmap(self.0.clone()) };
    }
}

/// # Safety
/// With `MAP_FIXED`, nothing may rely on what the range held.
unsafe fn mmap(
    start: u64,
    len: u64,
    protection: Protection,
    flags: c_int,
    file: c_int,
    offset: u64,
) -> io::Result<u64> {
    // SAFETY: the caller's contract.
    match unsafe { libc::mmap(start as _, len as usize, protection as c_int, flags, file, offset as libc::off_t) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        mapped => Ok(mapped as u64),
    }
}
