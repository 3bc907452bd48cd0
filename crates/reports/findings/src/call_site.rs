//! Where in the host program a call was made.

use std::cell::RefCell;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use softwarp_findings::{CodeAddress, Frame, Trace};

use crate::Sites;

/// The deepest stack that is recorded, our own frames included.
const MAX_FRAMES: usize = 64;

thread_local! {
    /// The line of an interpreted program for which the thread is making calls.
    static CALLER: RefCell<Option<CallSite>> = const { RefCell::new(None) };
}

/// Cheap to take and to clone; the work of naming it waits until it is part of a finding.
#[derive(Clone)]
pub enum CallSite {
    ReturnAddresses(Arc<[usize]>),
    /// A kernel's `malloc` or `free`.
    InKernel(Arc<dyn Sites>, u32),
    Known(Arc<Trace>),
}

impl CallSite {
    pub fn here() -> Self {
        let caller = CALLER.try_with(|caller| caller.borrow().clone()).ok().flatten();
        caller.unwrap_or_else(|| Self::ReturnAddresses(stack().into()))
    }

    /// Makes a file and line this thread's [`here`](Self::here), in place of its stack.
    pub fn set_caller(place: Option<(String, u32)>) {
        let site = place.map(|(file, line)| Self::Known(Arc::new(Trace::Source(vec![Frame::new(file, line)]))));
        _ = CALLER.try_with(|caller| caller.replace(site));
    }

    /// The instruction that a signal interrupted, and its callers. Call it from the handler.
    pub(crate) fn interrupted_at(instruction: usize) -> Self {
        let stack = stack();
        let callers = stack.iter().skip_while(|&&address| address != instruction).skip(1);
        Self::ReturnAddresses(std::iter::once(instruction + 1).chain(callers.copied()).collect())
    }

    pub fn trace(&self) -> Trace {
        match self {
            Self::InKernel(sites, site) => sites.trace(*site),
            Self::Known(trace) => Trace::clone(trace),
            Self::ReturnAddresses(addresses) => {
                let own = locate(locate as *const () as usize).map(|address| address.module);
                let calls = addresses.iter().filter_map(|&address| locate(address.wrapping_sub(1)));
                Trace::Host(calls.filter(|call| Some(&call.module) != own.as_ref()).collect())
            }
        }
    }
}

fn stack() -> Vec<usize> {
    let mut frames = [std::ptr::null_mut::<c_void>(); MAX_FRAMES];
    // SAFETY: the buffer holds as many pointers as the call is told.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), MAX_FRAMES as c_int) };
    frames.iter().take(depth.max(0) as usize).map(|&frame| frame as usize).collect()
}

struct Search {
    address: u64,
    found: Option<CodeAddress>,
}

fn locate(address: usize) -> Option<CodeAddress> {
    let mut search = Search { address: address as u64, found: None };
    // SAFETY: `visit` takes its last argument for the `Search`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.found
}

unsafe extern "C" fn visit(module: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    // SAFETY: the loader passes a valid description, with `dlpi_phnum` headers, and `locate` passes a `Search`.
    let (module, segments, search) = unsafe {
        let segments = std::slice::from_raw_parts((*module).dlpi_phdr, (*module).dlpi_phnum.into());
        (&*module, segments, &mut *search.cast::<Search>())
    };
    let offset = search.address.wrapping_sub(module.dlpi_addr);
    let holds = |segment: &libc::Elf64_Phdr| offset.wrapping_sub(segment.p_vaddr) < segment.p_memsz;
    if !segments.iter().any(|segment| segment.p_type == libc::PT_LOAD && holds(segment)) {
        return 0;
    }
    // SAFETY: the loader names each module with a C string, which is empty for the executable.
    let name = OsStr::from_bytes(unsafe { CStr::from_ptr(module.dlpi_name) }.to_bytes());
    let path = if name.is_empty() { std::env::current_exe() } else { std::path::absolute(name) };
    search.found = Some(CodeAddress { module: path.unwrap_or_else(|_| PathBuf::from(name)), offset });
    1
}
