//! Pointers that only turn up while the kernel runs: their bounds, and `malloc` and `free`.

use softwarp_api_check::{Buffer, CallSite};
use softwarp_findings::Kind;
use softwarp_ir::Space;
use softwarp_protocol::events::{Allocation, AllocationId, MemoryKind};
use softwarp_semantics::{LaneMask, Lanes, each_lane, resolve};

use super::block::CheckedBlock;
use crate::peers::is_out_of_reach;
use crate::shadow::Page;
use crate::shape::Thread;

const UNBOUNDED: (u64, u64) = (0, u64::MAX);

impl CheckedBlock {
    pub(super) fn look_up(&mut self, strict: bool, active: LaneMask, pointers: &Lanes, results: &mut [Lanes]) {
        let mut last = UNBOUNDED;
        for lane in each_lane(active) {
            let pointer = pointers[lane];
            if last == UNBOUNDED || pointer.wrapping_sub(last.0) >= last.1 {
                last = self.bounds_of(pointer, strict);
            }
            (results[0][lane], results[1][lane]) = last;
        }
    }

    fn bounds_of(&mut self, pointer: u64, strict: bool) -> (u64, u64) {
        if resolve(Space::Generic, pointer).0 != Space::Global {
            return UNBOUNDED;
        }
        let recent = self.find_buffer(pointer);
        let buffers = &self.launch.host.buffers;
        let other = recent.is_none().then(|| buffers.pointed_to(pointer)).flatten();
        let checks_bounds = self.launch.kinds.contains(Kind::OutOfBounds);
        match recent.map(|index| &self.buffers[index]).or(other.as_ref()) {
            Some(buffer) if is_out_of_reach(&self.launch.host, self.launch.device, buffer) => (buffer.start(), 0),
            Some(buffer) if checks_bounds || buffer.is_freed() => {
                let reach = buffers.reach(buffer);
                (reach.start, reach.end - reach.start)
            }
            None if strict && checks_bounds => (pointer, 0),
            _ => UNBOUNDED,
        }
    }

    fn call_site(&self, site: u32) -> CallSite {
        CallSite::InKernel(self.launch.code.clone(), site)
    }

    pub(super) fn allocate(&mut self, site: u32, size: u64, address: u64) {
        if address == 0 {
            return;
        }
        let id = AllocationId(u64::MAX);
        let kind = MemoryKind::Device;
        let allocation = Allocation { id, address, size, kind, device: 0, variable: None };
        let buffer = Buffer::new(allocation, self.call_site(site), self.launch.kinds.contains(Kind::UninitializedRead));
        self.launch.host.buffers.insert(buffer.on_heap());
    }

    /// Returns the pointer that the kernel's `free` is to get.
    pub(super) fn free(&mut self, site: u32, who: Thread, pointer: u64) -> u64 {
        let buffers = &self.launch.host.buffers;
        let Some(buffer) = buffers.before(pointer).filter(|buffer| buffer.start() == pointer && buffer.on_heap) else {
            return pointer;
        };
        if buffer.is_freed() {
            let finding = || softwarp_api_check::freed_twice(&buffer, &self.call_site(site));
            self.launch.report((Kind::UseAfterFree, site, u32::MAX), who, 1, finding);
            return 0;
        }
        buffers.free(pointer, || self.call_site(site));
        // The allocator orders this owner before the next.
        let mut address = pointer;
        let end = pointer + buffer.size();
        while address < end && self.launch.stamps.is_some() {
            let len = (end - address).min(Page::BYTES - address % Page::BYTES);
            self.pages.page(&self.launch.global, address).lock().cells().forget(address, len);
            address += len;
        }
        pointer
    }
}
