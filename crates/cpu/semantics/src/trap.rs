//! Hardware faults inside the device's address range.
//!
//! A fault of generated code ends its [`guarded`] call. Host code that dereferences a device pointer is told so.
//! Every other fault goes to the handler that the program had installed, or kills the process as usual.

use std::io::Write;

use softwarp_os::fault::{self, Access, Verdict};
use softwarp_os::process::write_to_stderr;

use crate::memory::AddressSpace;

/// The bytes before a block in which glibc keeps its size.
const MALLOC_HEADER: u64 = 8;

/// The address, as the program sees it, that generated code could not access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultAddress(pub u64);

/// Installs the handler, or puts it back in front if the program has replaced it.
pub fn install() {
    fault::set_inspector(inspect);
    fault::install();
}

/// Calls generated code, and abandons it if it touches an unmapped page in the upper half of the address space.
///
/// # Safety
/// [`install`] must have been called, and `function(argument)` must be safe but for such accesses. Rust functions
/// that it calls must not make them.
#[inline]
pub unsafe fn guarded(function: unsafe extern "C" fn(*mut u8) -> u64, argument: *mut u8) -> Result<u64, FaultAddress> {
    // SAFETY: the caller's contract.
    unsafe { fault::guarded(function, argument) }.map_err(FaultAddress)
}

/// Runs in a signal handler, so it neither locks nor allocates.
fn inspect(access: Access) -> Verdict {
    let Some(memory) = AddressSpace::existing() else { return Verdict::PassOn };
    if memory.is_device_side(access.address) {
        return Verdict::Abandon(access.address.wrapping_sub(memory.size()));
    }
    if memory.contains(access.address) {
        explain(access, memory.translate(access.address, 1).is_some());
    }
    Verdict::PassOn
}

/// Whether the fault is `free` reading the header that `malloc` puts before a block, which it does at once.
fn is_in_free(fault: Access) -> bool {
    const FIRST_INSTRUCTIONS: u64 = 128;
    let offset = fault.program_counter.wrapping_sub(libc::free as *const () as u64);
    offset < FIRST_INSTRUCTIONS && !fault.writes && (fault.address + MALLOC_HEADER).is_multiple_of(2 * MALLOC_HEADER)
}

fn explain(fault: Access, allocated: bool) {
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
        write_to_stderr(&line.get_ref()[..line.position() as usize]);
    }
}
