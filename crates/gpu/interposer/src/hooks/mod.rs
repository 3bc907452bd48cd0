//! The functions of the driver that we stand before.
//!
//! A program finds them by name, or through `cuGetProcAddress`. There the real driver picks the version, and we hand out
//! our hook if what it picked is a function that we have one for.
#![allow(non_snake_case)]

mod callback;
mod code;
mod context;
mod copy;
mod graph;
mod memory;
mod stream;

use std::ffi::{c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use parking_lot::MutexGuard;
use rustc_hash::FxHashMap;
use softwarp_api_check::HostChecker;
use softwarp_findings::python::PythonLine;

use crate::driver::{self, Handle, LEGACY_STREAM, PER_THREAD_STREAM, SUCCESS, Status, real};
use crate::session::{IS_INSIDE, Session, SessionState};
use crate::settings::settings;

/// Lets our own calls through while some other thread captures a stream.
const RELAXED_CAPTURE: c_int = 2;

/// A name, and a function that gives the address of its hook.
type Hook = (&'static str, fn() -> usize);

/// One call by the program.
pub struct HookedCall<'a> {
    session: &'static Session,
    /// Without its suffixes.
    name: &'static str,
    /// Whether the null stream is the thread's own.
    per_thread: bool,
    real: &'a dyn Fn() -> Status,
}

impl HookedCall<'_> {
    /// Passes the call on as it is.
    fn forward(&self) -> Status {
        HostChecker::as_driver(self.real)
    }

    /// Passes it on, and then does `more` if it succeeded.
    fn then(&self, more: impl FnOnce(&mut SessionState)) -> Status {
        let status = self.forward();
        if status == SUCCESS {
            self.with(more);
        }
        status
    }

    fn with<T>(&self, act: impl FnOnce(&mut SessionState) -> T) -> T {
        let mut state: MutexGuard<SessionState> = self.session.lock();
        let mut mode = RELAXED_CAPTURE;
        let exchanged = driver::exchange_capture_mode(&mut mode);
        let result = act(&mut state);
        _ = exchanged.and_then(|()| driver::exchange_capture_mode(&mut mode));
        result
    }

    /// The stream that a handle means, or `None` if it is being captured, so that its work does not run yet.
    fn running(&self, stream: Handle) -> Option<Handle> {
        let default = if self.per_thread { PER_THREAD_STREAM } else { LEGACY_STREAM };
        Some(if stream == 0 { default } else { stream }).filter(|&stream| !driver::is_capturing(stream))
    }
}

fn enter(name: &'static str, real: &dyn Fn() -> Status, hook: impl FnOnce(&HookedCall) -> Status) -> Status {
    if IS_INSIDE.replace(true) {
        return real();
    }
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let session = Session::get();
        if session.checker.is_some() {
            crate::calls::watch();
        }
        let per_thread = name.ends_with("_ptsz") || name.ends_with("_ptds");
        let name = name.split('_').next().unwrap_or(name);
        // Asking takes Python's lock, which an allocator's own lock must not wait for. A launch asks if it is checked.
        let _line = (name.contains("Memcpy") || name.contains("Memset")).then(|| PythonLine::for_frequent_call(name));
        session.listener.call_started(name);
        let call = HookedCall { session, name, per_thread, real };
        let status = hook(&call);
        session.note_status(status);
        if let Some(checker) = session.checker.as_ref().filter(|checker| checker.awaits_managed_memory()) {
            call.with(|state| state.guard_managed_memory(checker));
        }
        session.listener.call_finished(name, status);
        status
    }));
    IS_INSIDE.set(false);
    outcome.unwrap_or_else(|_| {
        eprintln!("softwarp: internal error in {name}");
        settings().mark_failed();
        driver::UNKNOWN
    })
}

/// Exports hooks, and lists them in `HOOKS`. Each has one or more names, the parameters in cuda.h, and a body that is
/// given the [`HookedCall`].
macro_rules! hooks {
    ($(fn $($name:ident)|+ ($($parameters:tt)*) => |$call:ident| $body:expr;)*) => {
        $($crate::hooks::hooks!(@each [$($name)+] ($($parameters)*) $call $body);)*
        pub(super) const HOOKS: &[$crate::hooks::Hook] = &[$($((stringify!($name), $name::address),)+)*];
    };
    (@each [$($name:ident)+] $parameters:tt $call:ident $body:expr) => {
        $($crate::hooks::hooks!(@export $name $parameters $call $body);)+
    };
    (@export $name:ident ($($argument:ident: $ty:ty),* $(,)?) $call:ident $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $ty),*) -> $crate::driver::Status {
            $name::hook($($argument),*)
        }

        /// The exported name may be bound to the real driver's function, so `cuGetProcAddress` gives this one.
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            pub extern "C" fn hook($($argument: $ty),*) -> $crate::driver::Status {
                let real = || $crate::driver::real!($name($($argument: $ty),*));
                $crate::hooks::enter(stringify!($name), &real, |$call| $body)
            }

            pub fn address() -> usize {
                hook as *const () as usize
            }
        }
    };
}
pub(crate) use hooks;

/// A pointer through which the driver writes a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Clone for Out<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Out<T> {}

impl<T: Copy + Default> Out<T> {
    fn get(self) -> T {
        // SAFETY: only the program makes an `Out`, and the driver requires it to be null or valid.
        unsafe { self.0.as_ref() }.copied().unwrap_or_default()
    }

    fn set(self, value: T) {
        // SAFETY: as in `get`.
        if let Some(target) = unsafe { self.0.as_mut() } {
            *target = value;
        }
    }
}

/// Our hooks, by the address of the real driver's function.
static REPLACEMENTS: LazyLock<FxHashMap<usize, usize>> = LazyLock::new(|| {
    const LOOKUPS: &[Hook] = &[
        ("cuGetProcAddress", || find as *const () as usize),
        ("cuGetProcAddress_v2", || find_v2 as *const () as usize),
    ];
    let hooks = [
        LOOKUPS,
        callback::HOOKS,
        code::HOOKS,
        context::HOOKS,
        copy::HOOKS,
        graph::HOOKS,
        memory::HOOKS,
        stream::HOOKS,
    ];
    hooks.into_iter().flatten().filter_map(|(name, hook)| Some((driver::symbol(name)?, hook()))).collect()
});

fn replace(status: Status, function: Out<usize>) -> Status {
    if let Some(&hook) = REPLACEMENTS.get(&function.get()).filter(|_| status == SUCCESS) {
        function.set(hook);
    }
    status
}

extern "C" fn find(name: *const c_char, function: Out<usize>, version: c_int, flags: u64) -> Status {
    replace(real!(cuGetProcAddress(name: *const c_char, function: Out<usize>, version: c_int, flags: u64)), function)
}

extern "C" fn find_v2(name: *const c_char, function: Out<usize>, version: c_int, flags: u64, why: usize) -> Status {
    let status =
        real!(cuGetProcAddress_v2(name: *const c_char, function: Out<usize>, version: c_int, flags: u64, why: usize));
    replace(status, function)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetProcAddress(name: *const c_char, function: Out<usize>, version: c_int, flags: u64) -> Status {
    find(name, function, version, flags)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetProcAddress_v2(
    name: *const c_char,
    function: Out<usize>,
    version: c_int,
    flags: u64,
    why: usize,
) -> Status {
    find_v2(name, function, version, flags, why)
}
