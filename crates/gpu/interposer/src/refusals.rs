//! Launches that the driver refused, and whether the program ever asked.
//!
//! The error of a `<<<...>>>` launch waits in NVIDIA's runtime library until it is fetched, which the driver never
//! sees. So we look there when the process ends.

use std::ffi::c_void;
use std::thread::{self, ThreadId};

use libloading::os::unix::Library;
use softwarp_api_check::{CallSite, unfetched_error};
use softwarp_os::memory::peek;

use crate::launch::Launch;
use crate::tool::Tool;

/// Earlier runtimes have no function of their own for `<<<...>>>`.
const RUNTIME: &str = "libcudart.so.13";

/// The runtime's functions behind `<<<...>>>`.
const CHEVRON_LAUNCHES: [&str; 2] = ["__cudaLaunchKernel", "__cudaLaunchKernel_ptsz"];

const OUT_OF_MEMORY: u32 = 2;

/// What the runtime answers once it has shut down.
const UNLOADING: u32 = 4;

/// Only a thread's last error can be asked for, so only its last refusal is kept.
#[derive(Default)]
pub struct Refusals(Vec<Refusal>);

struct Refusal {
    thread: ThreadId,
    site: CallSite,
    launch: String,
}

impl Refusals {
    pub fn note(&mut self, launch: &Launch) {
        let Launch { grid, block, shared, .. } = launch;
        let launch = format!("a grid of {grid:?}, blocks of {block:?} and {shared} bytes of dynamic shared memory");
        let thread = thread::current().id();
        self.0.retain(|refusal| refusal.thread != thread);
        self.0.push(Refusal { thread, site: CallSite::here(), launch });
    }

    pub fn report(&mut self, tool: &mut dyn Tool) {
        for Refusal { thread, site, launch } in self.0.drain(..) {
            let is_ours = thread == thread::current().id() && is_chevron_launch(&site);
            match is_ours.then(last_error).flatten() {
                Some(0 | OUT_OF_MEMORY) => {}
                Some(UNLOADING) | None => tool.gap("whether the program asked for the error of a refused launch"),
                Some(status) => {
                    tool.found(unfetched_error(status, Some(format!("the driver refuses {launch}")), &site))
                }
            }
        }
    }
}

/// Any other way of launching returns its error, which the program may have looked at. The runtime's function for
/// `<<<...>>>` leaves no frame of its own, so we see which function each caller called.
fn is_chevron_launch(site: &CallSite) -> bool {
    let CallSite::ReturnAddresses(addresses) = site else { return false };
    let entries = CHEVRON_LAUNCHES.map(runtime_symbol);
    addresses.iter().filter_map(|&address| imported_callee(address)).any(|callee| entries.contains(&Some(callee)))
}

/// The function of another library that the instruction before a return address calls, if it is such a call.
fn imported_callee(return_address: usize) -> Option<usize> {
    const CALL: u8 = 0xe8;
    let relative = |from: usize, offset: [u8; 4]| from.wrapping_add_signed(i32::from_le_bytes(offset) as isize);
    let slot = match peek::<6>(return_address.wrapping_sub(6)).filter(|_| cfg!(target_arch = "x86_64"))? {
        [0xff, 0x15, offset @ ..] => relative(return_address, offset),
        [_, CALL, offset @ ..] => {
            // The jump in a linkage table may follow a landing pad and a prefix.
            let stub = relative(return_address, offset);
            [0, 4, 5].into_iter().find_map(|skipped| match peek::<6>(stub.wrapping_add(skipped))? {
                [0xff, 0x25, offset @ ..] => Some(relative(stub + skipped + 6, offset)),
                _ => None,
            })?
        }
        _ => return None,
    };
    peek(slot).map(usize::from_ne_bytes)
}

fn runtime_symbol(name: &str) -> Option<usize> {
    // SAFETY: only a library that is already loaded is opened, and only an address is taken.
    unsafe {
        let runtime = Library::open(Some(RUNTIME), libc::RTLD_LAZY | libc::RTLD_NOLOAD).ok()?;
        runtime.get::<*const c_void>(name.as_bytes()).ok().map(|symbol| *symbol as usize)
    }
}

fn last_error() -> Option<u32> {
    let function = runtime_symbol("cudaPeekAtLastError")?;
    // SAFETY: the function has this signature.
    Some(unsafe { std::mem::transmute::<usize, unsafe extern "C" fn() -> u32>(function)() })
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_followed_through_the_linkage_table() {
        let call = [0x90, 0xe8, 2, 0, 0, 0, 0x90, 0x90];
        let stub = [0xf3, 0x0f, 0x1e, 0xfa, 0xff, 0x25, 0, 0, 0, 0];
        let code = std::hint::black_box([&call[..], &stub, &1234usize.to_ne_bytes()].concat());
        assert_eq!(imported_callee(code.as_ptr() as usize + 6), Some(1234));
        assert_eq!(imported_callee(code.as_ptr() as usize + 7), None);
        assert_eq!(imported_callee(6), None);
    }
}
