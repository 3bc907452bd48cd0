//! Hardware faults inside the device's address range.
//!
//! A fault of generated code ends its [`guarded`] call. Host code that dereferences a device pointer is told so.
//! Every other fault goes to the handler that the program had installed, or kills the process as usual.

mod chain;
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod host;

use std::cell::Cell;
use std::io::Write;
use std::sync::OnceLock;

pub use chain::{block_program_signals, install};
pub use host::DefaultFloatMode;

use crate::AddressSpace;

/// The bytes before a block in which glibc keeps its size.
const MALLOC_HEADER: u64 = 8;

/// The address, as the program sees it, that generated code could not access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultAddress(pub u64);

/// An access by host code to the host's view of device memory.
#[derive(Clone, Copy, Debug)]
pub struct HostFault {
    pub address: u64,
    /// The faulting instruction.
    pub program_counter: u64,
    pub writes: bool,
}

/// What [`host::enter`] returns, in two registers.
#[repr(C)]
struct Outcome {
    value: u64,
    faulted: u64,
}

thread_local! {
    /// The stack pointer at which this thread's guarded call can be abandoned; 0 outside one.
    static GUARD: Cell<usize> = const { Cell::new(0) };
}

static HOST_FAULT_HOOK: OnceLock<fn(HostFault) -> bool> = OnceLock::new();

/// Sets, once, the function that sees host faults first. It runs in a signal handler, and returns true if it has
/// made the page accessible, so that the access can be tried again.
pub fn on_host_fault(hook: fn(HostFault) -> bool) {
    HOST_FAULT_HOOK.get_or_init(|| hook);
    install();
}

/// Calls generated code, and abandons it if it touches an unmapped page in the upper half of the address space.
///
/// # Safety
/// [`install`] must have been called, and `function(argument)` must be safe but for such accesses. Rust functions
/// that it calls must not make them.
#[inline]
pub unsafe fn guarded(function: unsafe extern "C" fn(*mut u8) -> u64, argument: *mut u8) -> Result<u64, FaultAddress> {
    GUARD.with(|guard| {
        let outer = guard.get();
        // SAFETY: the caller's contract; the slot outlives the call.
        let outcome = unsafe { host::enter(function, argument, guard.as_ptr()) };
        guard.set(outer);
        if outcome.faulted == 0 { Ok(outcome.value) } else { Err(FaultAddress(outcome.value)) }
    })
}

/// Returns whether the thread can go on with this context.
fn handle(address: u64, context: &mut libc::ucontext_t) -> bool {
    let Some(memory) = AddressSpace::existing() else { return false };
    let pointer = address.wrapping_sub(memory.size());
    if memory.is_device_side(address) && GUARD.get() != 0 {
        host::abandon(context, GUARD.get(), pointer);
        return true;
    }
    if !memory.contains(address) {
        return false;
    }
    let fault = HostFault { address, program_counter: host::program_counter(context), writes: host::writes(context) };
    if HOST_FAULT_HOOK.get().is_some_and(|hook| hook(fault)) {
        return true;
    }
    explain(fault, memory.translate(address, 1).is_some());
    false
}

/// Whether the fault is `free` reading the header that `malloc` puts before a block, which it does at once.
fn is_in_free(fault: HostFault) -> bool {
    const FIRST_INSTRUCTIONS: u64 = 128;
    let offset = fault.program_counter.wrapping_sub(libc::free as *const () as u64);
    offset < FIRST_INSTRUCTIONS && !fault.writes && (fault.address + MALLOC_HEADER).is_multiple_of(2 * MALLOC_HEADER)
}

/// Writes to standard error without allocating or locking.
fn explain(fault: HostFault, allocated: bool) {
    let mut line = std::io::Cursor::new([0; 320]);
    let verb = if fault.writes { "wrote to" } else { "read from" };
    let (verb, address, reason) = if is_in_free(fault) {
        let reason = "a pointer from CUDA; release it with cudaFree, or with cudaFreeHost if it is pinned";
        ("called `free` or `delete` on", fault.address + MALLOC_HEADER, reason)
    } else if allocated {
        let reason = "a device pointer, which only kernels can dereference; copy the data with cudaMemcpy, or \
                      allocate it with cudaMallocManaged";
        (verb, fault.address, reason)
    } else {
        (verb, fault.address, "a pointer to CUDA memory that has been freed, or that lies outside its allocation")
    };
    if writeln!(line, "softwarp: host code {verb} {address:#x}, {reason}").is_ok() {
        // SAFETY: the buffer holds that many bytes.
        unsafe { libc::write(libc::STDERR_FILENO, line.get_ref().as_ptr().cast(), line.position() as usize) };
    }
}
