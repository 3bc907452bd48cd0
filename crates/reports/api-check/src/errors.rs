//! Launches that were refused without the program ever asking.

use std::thread::{self, ThreadId};

use softwarp_findings::{Finding, Kind, Role};

use crate::CallSite;

/// The most refusals that are remembered; a program that never asks repeats the same few.
const MAX_REFUSALS: usize = 1024;

/// Running out of memory, and what softwarp does not support, are not the program's mistakes.
const BLAMELESS: [u32; 2] = [2, 801];

#[derive(Default)]
pub(crate) struct Refusals {
    unfetched: Vec<Refusal>,
}

struct Refusal {
    thread: ThreadId,
    status: u32,
    reason: Option<String>,
    site: CallSite,
}

impl Refusals {
    pub(crate) fn raise(&mut self, status: u32, reason: Option<String>) {
        if !BLAMELESS.contains(&status) && self.unfetched.len() < MAX_REFUSALS {
            self.unfetched.push(Refusal { thread: thread::current().id(), status, reason, site: CallSite::here() });
        }
    }

    pub(crate) fn fetch(&mut self, status: u32) {
        let thread = thread::current().id();
        self.unfetched.retain(|refusal| (refusal.thread, refusal.status) != (thread, status));
    }

    pub(crate) fn take_findings(&mut self) -> Vec<Finding> {
        self.unfetched.drain(..).map(|refusal| unfetched_error(refusal.status, refusal.reason, &refusal.site)).collect()
    }
}

/// A launch at `site` failed with this status of the runtime, and nobody asked.
pub fn unfetched_error(status: u32, reason: Option<String>, site: &CallSite) -> Finding {
    let name = match status {
        1 => "`cudaErrorInvalidValue`".to_owned(),
        9 => "`cudaErrorInvalidConfiguration`".to_owned(),
        400 => "`cudaErrorInvalidResourceHandle`".to_owned(),
        701 => "`cudaErrorLaunchOutOfResources`".to_owned(),
        912 => "`cudaErrorInvalidClusterSize`".to_owned(),
        status => format!("error {status}"),
    };
    let label = reason.unwrap_or_else(|| "this kernel never ran".to_owned());
    Finding::new(Kind::ApiError, format!("a launch failed with {name}, and the program never asked"))
        .label(Role::Fault, site.trace(), label)
        .help("call `cudaGetLastError()` after each launch: `cudaDeviceSynchronize()` does not return this error")
}
