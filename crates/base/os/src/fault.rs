//! Memory faults: `SIGSEGV` and `SIGBUS`.
//!
//! One handler stands in front of the program's own. It offers a fault to these in turn, until one resolves it:
//!
//! 1. The *page watcher*, if the address may lie in pages that it has [`watch`]ed. It may lock and allocate, so it
//!    never runs on the alternate signal stack, which programs size for handlers that do neither.
//! 2. The *inspector*, which runs wherever the signal was delivered, and must be async-signal-safe.
//! 3. The handler that the program had installed, or the default action.
//!
//! Outside the watcher, nothing on this path locks or allocates.

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{mem, ptr};

use crate::memory::Stack;
use crate::{arch, chain};

/// Enough for a backtrace and a finding, in a build without optimisation.
const WATCHER_STACK: u64 = 1 << 20;

/// The access that faulted.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub address: u64,
    /// The faulting instruction.
    pub program_counter: u64,
    pub writes: bool,
}

/// What the inspector makes of a fault.
pub enum Verdict {
    PassOn,
    /// Ends the thread's [`guarded`] call with this error. Outside one, the fault is passed on.
    Abandon(u64),
}

static INSPECTOR: OnceLock<fn(Access) -> Verdict> = OnceLock::new();
static WATCHER: OnceLock<fn(Access) -> bool> = OnceLock::new();

/// The hull of all addresses that were ever watched. It never shrinks, since a fault may arrive after its page was opened.
static WATCHED_START: AtomicU64 = AtomicU64::new(u64::MAX);
static WATCHED_END: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The stack pointer at which this thread's guarded call can be abandoned; 0 outside one.
    static GUARD: Cell<usize> = const { Cell::new(0) };
}

/// Installs the handler, or puts it back in front if the program has replaced it. When it is there already, this
/// costs one system call.
pub fn install() {
    chain::install(resolve);
}

/// Sets the inspector, once.
pub fn set_inspector(inspector: fn(Access) -> Verdict) {
    INSPECTOR.get_or_init(|| inspector);
}

/// Sets the page watcher, once. It returns true if it has made the page accessible, so that the access can be tried
/// again. Code that touches watched pages must not hold a lock that the watcher takes.
pub fn set_watcher(watcher: fn(Access) -> bool) {
    WATCHER.get_or_init(|| watcher);
}

/// Sends faults at these addresses to the page watcher. Call it before protecting them.
pub fn watch(addresses: &Range<u64>) {
    WATCHED_START.fetch_min(addresses.start, Ordering::SeqCst);
    WATCHED_END.fetch_max(addresses.end, Ordering::SeqCst);
}

/// Calls generated code, which the inspector may abandon if it faults.
///
/// # Safety
/// [`install`] must have been called, and `function(argument)` must be safe but for the faults that the inspector
/// abandons. Rust functions that it calls must not cause those.
#[inline]
pub unsafe fn guarded(function: unsafe extern "C" fn(*mut u8) -> u64, argument: *mut u8) -> Result<u64, u64> {
    GUARD.with(|guard| {
        let outer = guard.get();
        // SAFETY: the caller's contract; the slot outlives the call.
        let outcome = unsafe { arch::enter(function, argument, guard.as_ptr()) };
        guard.set(outer);
        if outcome.faulted == 0 { Ok(outcome.value) } else { Err(outcome.value) }
    })
}

/// Returns whether the thread can go on with this context.
fn resolve(address: u64, context: &mut libc::ucontext_t) -> bool {
    let access = Access { address, program_counter: arch::program_counter(context), writes: arch::writes(context) };
    if let Some(watcher) = WATCHER.get()
        && (WATCHED_START.load(Ordering::SeqCst)..WATCHED_END.load(Ordering::SeqCst)).contains(&address)
        && off_alternate_stack(&context.uc_stack, || watcher(access))
    {
        return true;
    }
    match INSPECTOR.get().map(|inspect| inspect(access)) {
        Some(Verdict::Abandon(error)) if GUARD.get() != 0 => {
            arch::abandon(context, GUARD.get(), error);
            true
        }
        _ => false,
    }
}

/// Calls `body` on a stack that has room. Returns false if there is none to be had.
///
/// The interrupted stack would not do, because the fault may be its overflow.
fn off_alternate_stack(alternate: &libc::stack_t, body: impl Fn() -> bool) -> bool {
    unsafe extern "C" fn call(task: *mut u8) {
        // SAFETY: the argument is the reference below, which outlives the call.
        unsafe { (*task.cast::<&mut dyn FnMut()>())() };
    }
    let mut result = false;
    let depth = (&raw const result as usize).wrapping_sub(alternate.ss_sp as usize);
    if depth >= alternate.ss_size {
        return body();
    }
    let Ok(stack) = Stack::new(WATCHER_STACK) else { return false };
    let mut task: &mut dyn FnMut() = &mut || result = body();
    // SAFETY: the sets are initialised before they are read, and the new stack is ours alone.
    unsafe {
        // Once we have left it, the system takes the alternate stack for free, and would deliver a signal over our frames.
        let mut all = mem::zeroed();
        let mut before = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        arch::call_on_stack((&raw mut task).cast(), call, stack.top());
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loader::return_addresses;
    use crate::memory::{self, Protection};

    #[test]
    fn the_watcher_has_a_deep_stack_and_a_backtrace() {
        static FAULTS: AtomicU64 = AtomicU64::new(0);
        set_watcher(|access| {
            // Rust gives each thread an alternate stack, of a fraction of this size.
            std::hint::black_box([1u8; 128 << 10]);
            if access.writes && return_addresses().contains(&(access.program_counter as usize)) {
                FAULTS.fetch_add(1, Ordering::Relaxed);
            }
            // SAFETY: the page is the test's own.
            unsafe { memory::protect(memory::pages(access.address..access.address + 1), Protection::ReadWrite) }.is_ok()
        });
        let page = memory::reserve(memory::page_size()).unwrap();
        watch(&(page..page + 1));
        install();
        // SAFETY: the watcher opens the page.
        unsafe { (page as *mut u8).write_volatile(7) };
        assert_eq!((FAULTS.load(Ordering::Relaxed), memory::peek(page as usize)), (1, Some([7])));
    }
}
