//! Calls that failed without the program ever looking.
//!
//! A program learns of a failure in two ways: from the status that the call returns, or, with the runtime API, by
//! fetching its thread's last error afterwards. The caller's machine code shows the first. The second is yet to come
//! when the call returns, so the finding is recorded at once, in case the process crashes, and withdrawn by the fetch.

use std::thread::{self, ThreadId};

use rustc_hash::FxHashMap;
use softwarp_findings::{CallSite, Collector, Finding, Kind, Role};
use softwarp_inspect::is_result_used;
use softwarp_protocol::events::{Api, FailedCall};

/// Statuses of the runtime and the driver.
const OUT_OF_MEMORY: u32 = 2;
const SHUTTING_DOWN: u32 = 4;
const NO_DEVICE: u32 = 100;
const NO_IMAGE: u32 = 209;
const NOT_READY: u32 = 600;

/// The most kinds of failure that are remembered; a program that fails often repeats the same few.
const MAX_REMEMBERED: usize = 1 << 12;

/// The return addresses of a call, and its status.
type Occasion = (Vec<u64>, u32);

#[derive(Default)]
pub(crate) struct Failures {
    /// `None` where the program looks at the result.
    findings: FxHashMap<Occasion, Option<Finding>>,
    /// The failures that each thread's last error stands for, with how often each happened.
    unfetched: FxHashMap<ThreadId, (u32, FxHashMap<Occasion, u64>)>,
}

/// The kernels that this failure keeps from running, however well the program handles it.
pub(crate) fn prevented(call: &FailedCall) -> Option<&'static str> {
    match (call.api, call.status) {
        (Api::Library, _) => None,
        (_, NO_DEVICE) => Some("the kernels of a process that found no device; see CUDA_VISIBLE_DEVICES"),
        (_, NO_IMAGE) => Some("kernels for which the program has no code for this card"),
        _ => None,
    }
}

/// Whether the status is an answer, or one that no program can avoid.
pub(crate) fn is_harmless(call: &FailedCall) -> bool {
    match (call.api, call.status) {
        (Api::Library, _) => false,
        (_, SHUTTING_DOWN) => true,
        // A query answers so, but this call then leaves its result unwritten.
        (_, NOT_READY) => !call.function.contains("ElapsedTime"),
        // The count that it gives says as much.
        (_, NO_DEVICE) => call.function == "cudaGetDeviceCount",
        _ => false,
    }
}

impl Failures {
    /// `callers` are the call's return addresses, innermost first.
    pub(crate) fn add(&mut self, findings: &Collector, call: &FailedCall, callers: Vec<u64>) {
        if self.findings.len() >= MAX_REMEMBERED {
            self.findings.retain(|occasion, _| self.unfetched.values().any(|(_, open)| open.contains_key(occasion)));
        }
        let occasion = (callers, call.status);
        let examine = || (is_chevron_launch(call) || !is_result_used(&occasion.0)).then(|| describe(call, &occasion.0));
        let Some(finding) = self.findings.entry(occasion.clone()).or_insert_with(examine) else { return };
        findings.add(finding.clone());
        if call.api == Api::Runtime {
            let (status, open) = self.unfetched.entry(thread::current().id()).or_default();
            // A different error takes the place of the earlier ones, which can then no longer be fetched.
            if std::mem::replace(status, call.status) != call.status {
                open.clear();
            }
            *open.entry(occasion).or_default() += 1;
        }
    }

    /// The program has read this thread's last error, which was `fetched`.
    pub(crate) fn fetch(&mut self, findings: &Collector, fetched: u32) {
        let unfetched = self.unfetched.remove(&thread::current().id());
        let Some((_, open)) = unfetched.filter(|(status, _)| *status == fetched) else { return };
        for (occasion, count) in open {
            if let Some(Some(finding)) = self.findings.get(&occasion) {
                findings.withdraw(&finding.clone().times(count));
            }
        }
    }
}

/// The code that the compiler makes of `<<<...>>>` drops the result.
fn is_chevron_launch(call: &FailedCall) -> bool {
    call.function.starts_with("__cudaLaunchKernel")
}

fn describe(call: &FailedCall, callers: &[u64]) -> Finding {
    let FailedCall { function, status_name, .. } = *call;
    let is_launch = is_chevron_launch(call) || function.starts_with("cudaLaunchKernel");
    let (subject, consequence, help) = if is_launch {
        (
            "a launch".to_owned(),
            "this kernel never ran",
            "call `cudaGetLastError()` after each launch: `cudaDeviceSynchronize()` does not return this error",
        )
    } else {
        let subject = if function.is_empty() { "a call".to_owned() } else { format!("`{function}`") };
        (subject, "its result is dropped", "test what every call returns, for instance with a macro")
    };
    let site = CallSite::ReturnAddresses(callers.iter().map(|&address| address as usize).collect());
    let finding =
        Finding::new(Kind::ApiError, format!("{subject} failed with `{status_name}`, and the program never asked"))
            .label(Role::Fault, site.trace(), call.reason.unwrap_or(consequence))
            .help(help);
    match (call.api, call.status) {
        (Api::Runtime | Api::Driver, OUT_OF_MEMORY) => {
            finding.note("`softwarp devices` shows how much memory there is")
        }
        _ => finding,
    }
}
