//! Keeps softwarp's own records of addresses apart from the program's pointers.
//!
//! Once [`start`] has been called, each block that softwarp allocates ends in a mark, by which a search for the
//! program's pointers leaves it out. It is cleared when it is freed, so that nothing of it turns up in the unwritten
//! part of a block that the program gets later.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CStr, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const WORD: usize = size_of::<u64>();

static IS_ON: AtomicBool = AtomicBool::new(false);

/// The flag, in the word before a block, of one that has a mapping to itself.
pub(super) const IS_MAPPED: u64 = 2;

/// Whether `malloc` is glibc's, and not that of a sanitizer or of an allocator such as jemalloc.
pub fn is_glibc() -> bool {
    static IS_GLIBC: LazyLock<bool> = LazyLock::new(|| {
        // SAFETY: the name is a C string, and zero is a valid `Dl_info`.
        let module_of = |name: &CStr| unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()), &raw mut info);
            info.dli_fbase
        };
        // An executable that takes the address of `malloc` itself would seem to define that.
        module_of(c"malloc_usable_size") == module_of(c"gnu_get_libc_version")
    });
    *IS_GLIBC
}

/// Marks the blocks that this library allocates from now on, if [`Marking`] is its global allocator.
pub fn start() {
    IS_ON.store(is_glibc(), Relaxed);
}

/// What a marked block holds in its last word, which lies at `address`.
pub(super) fn mark_at(address: u64) -> u64 {
    u64::from_be_bytes(*b"softwarp") ^ address
}

/// # Safety
/// `block` must be null, or come from glibc with a word to spare.
unsafe fn mark<T>(block: *mut T) -> *mut T {
    if !block.is_null() {
        // SAFETY: the word lies within the block, and blocks end on a multiple of its size.
        unsafe {
            let last = block.byte_add(libc::malloc_usable_size(block.cast()) - WORD).cast::<u64>();
            last.write_volatile(mark_at(last as u64));
        }
    }
    block
}

/// # Safety
/// `block` must come from glibc, and be of no more use.
unsafe fn clear(block: *mut c_void) {
    // SAFETY: glibc keeps a block's size and flags in the word before it.
    unsafe {
        // The system clears a mapping, most of which may never have been touched.
        if block.cast::<u64>().sub(1).read_volatile() & IS_MAPPED == 0 {
            libc::explicit_bzero(block, libc::malloc_usable_size(block));
        }
    }
}

/// The global allocator of a library that is loaded into the program. Until [`start`], it is the system's.
pub struct Marking;

impl Marking {
    /// # Safety
    /// `allocate` must be one of the system allocator's functions.
    #[inline]
    unsafe fn marked(layout: Layout, allocate: impl FnOnce(Layout) -> *mut u8) -> *mut u8 {
        if !IS_ON.load(Relaxed) {
            return allocate(layout);
        }
        let Ok(longer) = Layout::from_size_align(layout.size() + WORD, layout.align()) else {
            return std::ptr::null_mut();
        };
        // SAFETY: the system's allocator is glibc's, and the block has a word to spare.
        unsafe { mark(allocate(longer)) }
    }
}

// SAFETY: every block comes from the system's allocator, which ignores the size when it frees, and is at least as large
// as was asked.
unsafe impl GlobalAlloc for Marking {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract, here and below.
        unsafe { Self::marked(layout, |layout| System.alloc(layout)) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        unsafe { Self::marked(layout, |layout| System.alloc_zeroed(layout)) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe {
            if IS_ON.load(Relaxed) {
                clear(block.cast());
            }
            System.dealloc(block, layout);
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`. The system would move a block without clearing it.
        unsafe {
            if !IS_ON.load(Relaxed) {
                return System.realloc(block, layout, size);
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new.is_null() {
                new.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            new
        }
    }
}

/// For a library in C whose blocks are to count as softwarp's: the function that stands in for its import `name`.
pub fn stand_in(name: &str) -> Option<u64> {
    let function = match name {
        "malloc" => malloc as *const (),
        "calloc" => calloc as *const (),
        "realloc" => realloc as *const (),
        "free" => free as *const (),
        _ => return None,
    };
    IS_ON.load(Relaxed).then_some(function as u64)
}

extern "C" fn malloc(size: usize) -> *mut c_void {
    // SAFETY: the block has a word to spare.
    unsafe { mark(libc::malloc(size.saturating_add(WORD))) }
}

extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    // SAFETY: the block has a word to spare.
    unsafe { mark(libc::calloc(1, count.saturating_mul(size).saturating_add(WORD))) }
}

unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    let new = malloc(size);
    if !block.is_null() && !new.is_null() {
        // SAFETY: the caller passes a block of glibc's, and both blocks hold the bytes that are copied.
        unsafe {
            new.copy_from_nonoverlapping(block, libc::malloc_usable_size(block).min(size));
            free(block);
        }
    }
    new
}

unsafe extern "C" fn free(block: *mut c_void) {
    if !block.is_null() {
        // SAFETY: the caller passes a block of glibc's, and is done with it.
        unsafe {
            clear(block);
            libc::free(block);
        }
    }
}
