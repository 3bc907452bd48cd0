//! Another device's memory, which a kernel reaches only with peer access.

use softwarp_api_check::{Buffer, HostChecker};
use softwarp_device::Platform;
use softwarp_findings::Kind;

/// Whether it is a finding if a kernel on this device uses the buffer at all.
#[inline]
pub fn is_out_of_reach(host: &HostChecker, device: u32, buffer: &Buffer) -> bool {
    buffer.allocation.device != device
        && !buffer.on_heap
        && host.findings.wants(Kind::InvalidPointer)
        && Platform::get().is_ok_and(|platform| !platform.may_reach(device, buffer.start()))
}
