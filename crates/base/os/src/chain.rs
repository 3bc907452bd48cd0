//! Keeps our handler of memory faults in front of the program's own, and passes on what is not ours.
//!
//! A program may install a handler after ours, and may itself pass signals on to the one that it found. So each
//! handler that we displace gets an entry point of its own, and no chain can form a circle.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::{mem, ptr};

const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Is given the address and the registers of a fault, and returns whether the thread can go on.
pub(crate) type Resolver = fn(u64, &mut libc::ucontext_t) -> bool;

static RESOLVER: OnceLock<Resolver> = OnceLock::new();

/// When all are in use, the last is used again.
static ENTRIES: [Handler; 8] =
    [entry::<0>, entry::<1>, entry::<2>, entry::<3>, entry::<4>, entry::<5>, entry::<6>, entry::<7>];

/// For each signal, what each entry point displaced.
static DISPLACED: [[Displaced; ENTRIES.len()]; SIGNALS.len()] = [const { [const { Displaced::unused() }; _] }; _];

const UNUSED: usize = usize::MAX;

struct Displaced {
    handler: AtomicUsize,
    flags: AtomicI32,
}

impl Displaced {
    const fn unused() -> Self {
        Self { handler: AtomicUsize::new(UNUSED), flags: AtomicI32::new(0) }
    }
}

/// Installs the handler, or puts it back in front if the program has replaced it. When it is there already, this
/// costs one system call.
pub(crate) fn install(resolver: Resolver) {
    static INSTALLING: Mutex<()> = Mutex::new(());
    RESOLVER.get_or_init(|| resolver);
    if !is_ours(&current(libc::SIGSEGV)) {
        let _alone = INSTALLING.lock();
        for (signal, displaced) in SIGNALS.into_iter().zip(&DISPLACED) {
            take_over(signal, displaced);
        }
    }
}

fn current(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeros is a valid action, and the call only fills it in.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

fn is_ours(action: &libc::sigaction) -> bool {
    // `signal` restores a saved handler without the flag that ours needs.
    action.sa_flags & libc::SA_SIGINFO != 0 && is_entry(action.sa_sigaction)
}

fn is_entry(handler: usize) -> bool {
    ENTRIES.iter().any(|&entry| entry as usize == handler)
}

fn take_over(signal: c_int, displaced: &[Displaced]) {
    let mut action = current(signal);
    if !is_entry(action.sa_sigaction) {
        let fits = |slot: &Displaced| [action.sa_sigaction, UNUSED].contains(&slot.handler.load(Ordering::Relaxed));
        let index = displaced.iter().position(fits).unwrap_or(displaced.len() - 1);
        displaced[index].flags.store(action.sa_flags, Ordering::Relaxed);
        displaced[index].handler.store(action.sa_sigaction, Ordering::Release);
        action.sa_sigaction = ENTRIES[index] as usize;
    }
    // The displaced handler keeps its mask, and whether it can be entered twice.
    action.sa_flags = action.sa_flags & libc::SA_NODEFER | libc::SA_SIGINFO | libc::SA_ONSTACK;
    // SAFETY: the handler has the signature that SA_SIGINFO asks for.
    unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
}

/// The interrupted code may be about to read `errno`.
fn keeping_errno<T>(body: impl FnOnce() -> T) -> T {
    // SAFETY: every thread has an `errno` of its own, for as long as it lives.
    unsafe {
        let errno = libc::__errno_location();
        let before = *errno;
        let result = body();
        *errno = before;
        result
    }
}

extern "C" fn entry<const INDEX: usize>(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes valid pointers, and a positive code means that it raised the signal for an address.
    let address = unsafe { info.as_ref().filter(|info| info.si_code > 0).map(|info| info.si_addr() as u64) };
    // SAFETY: as above; nothing else refers to the context while the handler runs.
    let registers = unsafe { context.cast::<libc::ucontext_t>().as_mut() };
    if let (Some(address), Some(registers), Some(resolve)) = (address, registers, RESOLVER.get())
        && keeping_errno(|| resolve(address, registers))
    {
        return;
    }
    let displaced = &DISPLACED[usize::from(signal == libc::SIGBUS)][INDEX];
    let handler = displaced.handler.load(Ordering::Acquire);
    let flags = displaced.flags.load(Ordering::Relaxed);
    if flags & libc::SA_RESETHAND != 0 {
        displaced.handler.store(libc::SIG_DFL, Ordering::Relaxed);
    }
    // SAFETY: a displaced handler has the signature that its flags say, and the rest is allowed in a handler.
    unsafe {
        match handler {
            libc::SIG_IGN if address.is_none() => {}
            libc::SIG_DFL | libc::SIG_IGN | UNUSED => {
                // A real fault happens again when the handler returns.
                libc::signal(signal, libc::SIG_DFL);
                if address.is_none() {
                    libc::raise(signal);
                }
            }
            _ if flags & libc::SA_SIGINFO != 0 => mem::transmute::<usize, Handler>(handler)(signal, info, context),
            _ => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
