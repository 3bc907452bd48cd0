//! Where in the host program a call was made.

use std::cell::RefCell;
use std::sync::Arc;

use softwarp_os::loader;

use crate::finding::{CodeAddress, Frame, Trace};

thread_local! {
    /// The line of an interpreted program for which the thread is making calls.
    static CALLER: RefCell<Option<CallSite>> = const { RefCell::new(None) };
}

/// Names the instructions of a kernel by their numbers.
pub trait Sites: Send + Sync {
    fn trace(&self, site: u32) -> Trace;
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
        caller.unwrap_or_else(|| Self::ReturnAddresses(loader::return_addresses().into()))
    }

    /// A file and line, or no place at all.
    pub fn at(place: Option<(String, u32)>) -> Self {
        Self::Known(Arc::new(Trace::Source(Vec::from_iter(place.map(|(file, line)| Frame::new(file, line))))))
    }

    /// Makes `site` this thread's [`here`](Self::here), in place of its stack.
    pub fn set_caller(site: Option<Self>) {
        _ = CALLER.try_with(|caller| caller.replace(site));
    }

    /// The instruction that a signal interrupted, and its callers. Call it from the handler.
    pub fn interrupted_at(instruction: usize) -> Self {
        let stack = loader::return_addresses();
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

fn locate(address: usize) -> Option<CodeAddress> {
    loader::locate(address).map(|(module, offset)| CodeAddress { module, offset })
}
