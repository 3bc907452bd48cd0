//! Tells the tool, or else the user, of a call that has failed.

use std::sync::atomic::{AtomicBool, Ordering};

use softwarp_api_check::mention_refused_launch;
use softwarp_device::{Error, refusal, report, settings};
use softwarp_protocol::events::{Api, FailedCall};
use softwarp_protocol::settings::Verb;

use crate::{thread, tools};

/// Whether code that the CPU device cannot run makes every later call fail too, as a kernel's fault does.
pub static REFUSALS_STICK: AtomicBool = AtomicBool::new(false);

fn stick(status: u32) {
    let is_refusal = |error: &Error| matches!(error, Error::NoBinary | Error::NotSupported | Error::InvalidPtx);
    if let Some(error) = Error::from_code(status).filter(is_refusal)
        && let Ok(context) = thread::context()
    {
        context.fail(error);
    }
}

/// The statuses that a kernel's fault leaves behind, which has had its own message.
fn is_fault(status: u32) -> bool {
    softwarp_api_check::KernelFault::of_status(status).is_some()
}

pub fn announce(function: &str, api: Api, status: u32, status_name: &str) {
    let reason = refusal::take_reason();
    if REFUSALS_STICK.load(Ordering::Relaxed) && api == Api::Runtime && report::has_failed() {
        stick(status);
    }
    // Once softwarp itself has failed, a failure need not be the program's.
    if report::has_failed() || settings().driver.is_some() {
        return;
    }
    if let Some(tool) = tools::get() {
        tool.call_failed(&FailedCall { function, api, status, status_name, reason: reason.as_deref() });
    }
    let is_launch = function.contains("LaunchKernel") || function.contains("LaunchCooperativeKernel");
    if is_launch && settings().verb != Verb::Check && !is_fault(status) {
        mention_refused_launch(status_name, reason.as_deref());
    }
}
