//! Sees the host's own accesses to pinned and managed memory, by protecting its pages while work may be using them.
//!
//! A page is opened again by the first access that faults, so each page shows one read and one write.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::{Once, OnceLock, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use softwarp_protocol::events::WorkId;

use crate::{CallSite, HostChecker};

/// Who is told of faults. A process has one checker.
static WATCHER: Mutex<Weak<HostChecker>> = Mutex::new(Weak::new());

static EARLIER_HANDLER: OnceLock<libc::sigaction> = OnceLock::new();

#[derive(Clone, PartialEq, Eq, Hash)]
struct Guard {
    pages: Range<u64>,
    /// Whether the work may write, so that the host must not even read.
    exclusive: bool,
}

#[derive(Default)]
pub(crate) struct Guards {
    by_work: FxHashMap<WorkId, Vec<Guard>>,
    /// How many pieces of work hold each guard.
    holders: FxHashMap<Guard, usize>,
}

impl Guards {
    pub(crate) fn hold(&mut self, work: WorkId, addresses: Range<u64>, exclusive: bool) {
        install_handler();
        let guard = Guard { pages: pages(addresses), exclusive };
        *self.holders.entry(guard.clone()).or_default() += 1;
        self.apply(&guard.pages);
        self.by_work.entry(work).or_default().push(guard);
    }

    pub(crate) fn release(&mut self, work: WorkId) {
        for guard in self.by_work.remove(&work).unwrap_or_default() {
            let Some(holders) = self.holders.get_mut(&guard) else { continue };
            *holders -= 1;
            if *holders == 0 {
                self.holders.remove(&guard);
                protect(&guard.pages, libc::PROT_READ | libc::PROT_WRITE);
                self.apply(&guard.pages);
            }
        }
    }

    /// Lets the host make an access that faulted. Returns whether the page now allows it.
    pub(crate) fn admit(&mut self, address: u64, write: bool, buffer: Range<u64>) -> bool {
        let everything = libc::PROT_READ | libc::PROT_WRITE;
        // The kernel limits how finely a process may divide its mappings.
        protect(&pages(address..address + 1), if write { everything } else { libc::PROT_READ })
            || protect(&pages(buffer), everything)
    }

    /// Drops the guards of memory that is no longer ours to protect.
    pub(crate) fn forget(&mut self, addresses: Range<u64>) {
        self.holders.retain(|guard, _| overlap(&guard.pages, &addresses).is_empty());
    }

    fn apply(&self, within: &Range<u64>) {
        for (exclusive, protection) in [(false, libc::PROT_READ), (true, libc::PROT_NONE)] {
            let guards = self.holders.keys().filter(|guard| guard.exclusive == exclusive);
            for pages in guards.map(|guard| overlap(&guard.pages, within)).filter(|pages| !pages.is_empty()) {
                protect(&pages, protection);
            }
        }
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

pub(crate) fn pages(addresses: Range<u64>) -> Range<u64> {
    // SAFETY: `sysconf` has no preconditions.
    let size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    addresses.start / size * size..addresses.end.next_multiple_of(size)
}

fn protect(pages: &Range<u64>, protection: c_int) -> bool {
    // SAFETY: the pages belong to pinned or managed buffers, which hold no Rust object, and `on_fault` opens them
    // again for whoever touches them.
    unsafe { libc::mprotect(pages.start as *mut c_void, (pages.end - pages.start) as usize, protection) == 0 }
}

pub(crate) fn watch(checker: Weak<HostChecker>) {
    *WATCHER.lock() = checker;
}

/// As late as possible, so that ours runs before the handlers that would call such a fault fatal.
fn install_handler() {
    static INSTALLED: Once = Once::new();
    // SAFETY: zero is a valid `sigaction`, and `on_fault` has the signature that `SA_SIGINFO` asks for.
    INSTALLED.call_once(|| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGSEGV, std::ptr::null(), &raw mut action);
        EARLIER_HANDLER.get_or_init(|| action);
        action.sa_sigaction = on_fault as *const () as usize;
        // Not on the alternate stack, which is too small to take a backtrace on.
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGSEGV, &raw const action, std::ptr::null_mut());
    });
}

/// Opens the page of a fault, if a guard caused it, and returns whether the access may be made again. It is for any
/// handler that comes before ours.
///
/// Such faults interrupt the program's own code, which holds none of our locks, so this may lock and allocate.
pub fn admit_fault(address: u64, instruction: usize, write: bool) -> bool {
    let checker = WATCHER.lock().upgrade();
    checker.is_some_and(|checker| checker.host_faulted(address, write, || CallSite::interrupted_at(instruction)))
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both for a handler with `SA_SIGINFO`.
    let (address, registers) =
        unsafe { ((*info).si_addr() as u64, &(*context.cast::<libc::ucontext_t>()).uc_mcontext) };
    let (instruction, write) = interrupted(registers);
    if admit_fault(address, instruction, write) {
        return;
    }
    let Some(earlier) = EARLIER_HANDLER.get() else { return };
    // SAFETY: an earlier handler has the signature that its flags say. With none, or one for a single use, the
    // instruction faults again under the earlier disposition.
    unsafe {
        type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
        match earlier.sa_sigaction {
            handler if handler <= libc::SIG_IGN || earlier.sa_flags & libc::SA_RESETHAND != 0 => {
                libc::sigaction(signal, earlier, std::ptr::null_mut());
            }
            handler if earlier.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
            handler => std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

/// The address of the instruction that faulted, and whether it writes.
#[cfg(target_arch = "x86_64")]
fn interrupted(registers: &libc::mcontext_t) -> (usize, bool) {
    const WRITE: i64 = 1 << 1;
    (registers.gregs[libc::REG_RIP as usize] as usize, registers.gregs[libc::REG_ERR as usize] & WRITE != 0)
}

#[cfg(target_arch = "aarch64")]
fn interrupted(registers: &libc::mcontext_t) -> (usize, bool) {
    const SYNDROME_MAGIC: u32 = 0x4553_5201;
    const WRITE: u32 = 1 << 6;
    // SAFETY: 4096 bytes of records follow `pstate`, aligned to 16. Each starts with a magic number and its size,
    // and one of size 0 ends them.
    let write = unsafe {
        let mut record = ((&raw const registers.pstate).add(1) as usize).next_multiple_of(16) as *const u32;
        while *record != SYNDROME_MAGIC && *record.add(1) != 0 {
            record = record.byte_add(*record.add(1) as usize);
        }
        *record != SYNDROME_MAGIC || *record.add(2) & WRITE != 0
    };
    (registers.pc as usize, write)
}
