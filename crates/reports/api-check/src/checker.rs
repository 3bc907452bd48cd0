//! Follows the events of one process, and hands each to the check that it concerns.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;
use softwarp_findings::{Collector, Finding, Kind, LEAKS_AFTER_FAILURE};
use softwarp_protocol::events::{Allocation, Listener, MemoryKind, Region, WorkId, WorkInfo, WorkKind};

use crate::errors::Refusals;
use crate::guard::{self, Guards};
use crate::order::{Actor, Flags, Order, Submission};
use crate::{Buffer, Buffers, CallSite, Footprint, Mode, Work, copies, exit_status, history};

/// The most atomic variables of one launch that are compared with another's.
const MAX_FLAGS: usize = 256;

thread_local! {
    /// Whether the thread is running a stream's work, whose accesses are not the host's.
    static IN_STREAM: Cell<bool> = const { Cell::new(false) };
    /// Why the thread's current call refused a launch.
    static REFUSAL: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// The memory in which the host's own accesses can be seen, because the device has another view of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostAccesses {
    Unseen,
    Pinned,
    PinnedAndManaged,
}

pub struct HostChecker {
    pub findings: Collector,
    pub buffers: Buffers,
    host_accesses: HostAccesses,
    order: Mutex<Order>,
    guards: Mutex<Guards>,
    refusals: Mutex<Refusals>,
    managed_variables: Mutex<Vec<u64>>,
    has_streams: AtomicBool,
    /// How many threads are inside an API call.
    calls: AtomicUsize,
    /// Once work has failed, every launch is refused and nothing can be freed.
    has_failed: AtomicBool,
}

impl HostChecker {
    pub fn new(findings: Collector, host_accesses: HostAccesses) -> Arc<Self> {
        let checker = Arc::new(Self {
            host_accesses: if findings.wants(Kind::StreamRace) { host_accesses } else { HostAccesses::Unseen },
            findings,
            buffers: Buffers::default(),
            order: Mutex::default(),
            guards: Mutex::default(),
            refusals: Mutex::default(),
            managed_variables: Mutex::default(),
            calls: AtomicUsize::new(0),
            has_streams: AtomicBool::new(false),
            has_failed: AtomicBool::new(false),
        });
        exit_status::watch();
        if checker.host_accesses != HostAccesses::Unseen {
            guard::watch(Arc::downgrade(&checker));
        }
        checker
    }

    /// Work that has been submitted and has not finished.
    pub fn work(&self, id: WorkId) -> Option<Arc<Work>> {
        self.order.lock().unfinished(id)
    }

    /// Whether the host is inside an API call, and so unlikely to come to the aid of a kernel that spins.
    pub fn is_only_waiting(&self) -> bool {
        self.calls.load(Relaxed) > 0
    }

    /// Whether anything could be concurrent with `work` in this buffer, so that its footprint there is worth taking.
    /// Without a buffer, the answer holds for any.
    pub fn needs_footprint(&self, work: &Work, buffer: Option<&Buffer>) -> bool {
        let kind = buffer.map(|buffer| buffer.allocation.kind);
        let is_contended = work.has_rivals || kind.is_none_or(MemoryKind::is_host_visible);
        let may_outlive = work.has_rivals && kind.is_none_or(|kind| kind == MemoryKind::StreamOrdered);
        (is_contended && self.findings.wants(Kind::StreamRace))
            || (may_outlive && self.findings.wants(Kind::UseAfterFree))
    }

    /// Says what a launch touched; call it before the launch has finished. `fences` is whether the kernel has
    /// instructions that release or acquire.
    pub fn launch_touched(&self, work: &Arc<Work>, footprints: Vec<(Arc<Buffer>, Footprint)>, fences: bool) {
        if fences {
            let flags =
                || footprints.iter().flat_map(|(buffer, used)| used.atomic_addresses().map(move |at| (buffer, at)));
            work.flags.get_or_init(|| Flags {
                addresses: flags().map(|(_, addresses)| addresses).take(MAX_FLAGS).collect(),
                host_visible: flags().any(|(buffer, _)| buffer.allocation.kind.is_host_visible()),
            });
        }
        for (buffer, footprint) in footprints {
            self.record(&buffer, work, footprint);
        }
    }

    fn record(&self, buffer: &Buffer, work: &Arc<Work>, footprint: Footprint) {
        let horizon = self.order.lock().horizon();
        self.report(history::record(buffer, work, footprint, horizon));
    }

    fn report(&self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            _ = self.findings.add(finding);
        }
    }

    /// Returns whether the fault came from a guard, and the access may be made again.
    pub(crate) fn host_faulted(&self, address: u64, write: bool, site: impl FnOnce() -> CallSite) -> bool {
        // The last page of a buffer is guarded beyond the buffer's end.
        let near = |buffer: &Arc<Buffer>| guard::pages(buffer.allocation.range()).contains(&address);
        let Some(buffer) = self.buffers.before(address).filter(|buffer| near(buffer) && self.can_guard(buffer)) else {
            return false;
        };
        if buffer.holds(address) && !IN_STREAM.get() {
            let access = self.order.lock().host_access(site());
            // An atomic on the device is how a kernel talks to a host that polls.
            self.record(&buffer, &access, Footprint::of_region(&Region::linear(address, 1), Mode::new(write, true)));
        }
        self.guards.lock().admit(address, write, buffer.allocation.range())
    }

    fn can_guard(&self, buffer: &Buffer) -> bool {
        let is_seen = match buffer.allocation.kind {
            MemoryKind::Pinned => self.host_accesses != HostAccesses::Unseen,
            MemoryKind::Managed => self.host_accesses == HostAccesses::PinnedAndManaged,
            _ => false,
        };
        is_seen && !buffer.is_freed()
    }

    fn guard(&self, work: &WorkInfo<'_>) {
        if let WorkKind::Launch(launch) = work.kind {
            let mut reached = self.buffers.among_arguments(launch.arguments);
            reached.extend(self.managed_variables.lock().iter().filter_map(|&address| self.buffers.holding(address)));
            for buffer in reached.iter().filter(|buffer| self.can_guard(buffer)) {
                self.guards.lock().hold(work.id, buffer.allocation.range(), true);
            }
        }
        for (region, mode) in regions(&work.kind) {
            if let Some(buffer) = self.buffers.holding(region.address).filter(|buffer| self.can_guard(buffer)) {
                let end = region.address.saturating_add(region.span()).min(buffer.allocation.range().end);
                self.guards.lock().hold(work.id, region.address..end, mode.writes());
            }
        }
    }

    fn touch(&self, work: &Arc<Work>, region: &Region, mode: Mode) {
        let Some(buffer) = self.buffers.holding(region.address) else { return };
        let is_lifetime = matches!(work.actor, Actor::Allocate | Actor::Free);
        let overruns = self.buffers.reach(&buffer).end < region.address.saturating_add(region.span());
        if overruns && !is_lifetime {
            self.report(copies::misuse(&buffer, region, mode.writes(), &work.site));
        } else if self.findings.wants(Kind::StreamRace) || self.needs_footprint(work, Some(&buffer)) {
            self.record(&buffer, work, Footprint::of_region(region, mode));
        }
    }
}

/// The memory that work other than a kernel touches.
fn regions(kind: &WorkKind<'_>) -> Vec<(Region, Mode)> {
    let mut regions = match *kind {
        WorkKind::Copy(copy) => vec![(copy.source, Mode::Read), (copy.target, Mode::Write)],
        WorkKind::Fill(region) => vec![(region, Mode::Write)],
        WorkKind::Library(call) => {
            let reads = call.reads.iter().map(|&region| (region, Mode::Read));
            reads.chain(call.writes.iter().map(|&region| (region, Mode::Write))).collect()
        }
        WorkKind::Allocate(allocation) | WorkKind::Free(allocation) => {
            vec![(Region::linear(allocation.address, allocation.size), Mode::Write)]
        }
        WorkKind::Launch(_) | WorkKind::HostFunction | WorkKind::Marker => Vec::new(),
    };
    regions.retain(|(region, _)| !region.is_empty());
    regions
}

impl Listener for HostChecker {
    fn call_started(&self, name: &'static str) {
        self.calls.fetch_add(1, Relaxed);
        // Another process may write whatever is exported.
        if name.ends_with("IpcGetMemHandle") && self.findings.wants(Kind::UninitializedRead) {
            for buffer in self.buffers.live().iter() {
                buffer.assume_written();
            }
            self.findings.gap("uninitialised reads of buffers that were live when memory was shared between processes");
        }
    }

    fn call_finished(&self, _name: &'static str, _status: u32) {
        self.calls.fetch_sub(1, Relaxed);
    }

    fn launch_refused(&self, reason: &str) {
        _ = REFUSAL.try_with(|refusal| refusal.replace(Some(reason.to_owned())));
    }

    fn error_raised(&self, status: u32, returned: bool) {
        let reason = REFUSAL.try_with(RefCell::take).ok().flatten();
        if !returned && !self.has_failed.load(Relaxed) && self.findings.wants(Kind::ApiError) {
            self.refusals.lock().raise(status, reason);
        }
    }

    fn error_fetched(&self, status: u32) {
        self.refusals.lock().fetch(status);
    }

    fn stream_created(&self) {
        if !self.has_streams.swap(true, Relaxed) && self.order.lock().has_open_kernel() {
            self.findings.gap("stream races with kernels that were launched before the first stream was created");
        }
    }

    fn allocated(&self, allocation: &Allocation) {
        match (&allocation.variable, allocation.kind) {
            (Some(_), MemoryKind::Managed) => self.managed_variables.lock().push(allocation.address),
            (Some(_), _) | (None, MemoryKind::Internal) => {}
            (None, _) => self.findings.allocated(),
        }
        let track_writes = self.findings.wants(Kind::UninitializedRead);
        self.buffers.insert(Buffer::new(allocation.clone(), CallSite::here(), track_writes));
    }

    fn freed(&self, allocation: &Allocation) {
        self.guards.lock().forget(allocation.range());
        if self.buffers.before(allocation.address).is_some_and(|buffer| buffer.allocation.id == allocation.id) {
            // Unregistered memory is the program's again, and may well be copied from.
            match allocation.kind {
                MemoryKind::Registered | MemoryKind::Internal => self.buffers.remove(allocation.address),
                _ => self.buffers.free(allocation.address, CallSite::here),
            }
        }
    }

    fn free_refused(&self, address: u64) {
        let buffer = self.buffers.before(address).filter(|buffer| buffer.start() == address);
        let freed = buffer.filter(|buffer| buffer.freed_at().is_some());
        self.report(freed.map(|buffer| copies::freed_twice(&buffer, &CallSite::here())));
    }

    fn library_wrote(&self, region: &Region) {
        copies::mark_written(&self.buffers, region);
    }

    fn access_refused(&self, region: &Region, write: bool) {
        let buffer = self.buffers.pointed_to(region.address);
        self.report(buffer.and_then(|buffer| copies::misuse(&buffer, region, write, &CallSite::here())));
    }

    fn submitted(&self, work: &WorkInfo<'_>, after: &[WorkId]) {
        let actor = match work.kind {
            WorkKind::Launch(launch) => Actor::Kernel(launch.kernel.to_owned()),
            WorkKind::Copy(_) => Actor::Copy,
            WorkKind::Fill(_) => Actor::Fill,
            WorkKind::Library(call) => Actor::Library(call.name.to_owned()),
            WorkKind::Allocate(_) => Actor::Allocate,
            WorkKind::Free(_) => Actor::Free,
            WorkKind::HostFunction | WorkKind::Marker => Actor::Other,
        };
        let site = if actor == Actor::Other { CallSite::ReturnAddresses(Arc::default()) } else { CallSite::here() };
        if let WorkKind::Free(allocation) = work.kind
            && let Some(buffer) = self.buffers.holding(allocation.address)
        {
            buffer.note_free_call(site.clone());
        }
        let starts_early = matches!(work.kind, WorkKind::Launch(launch) if launch.early_start);
        let has_rivals = starts_early || work.in_graph || self.has_streams.load(Relaxed);
        self.order.lock().submit(Submission { id: work.id, after, actor, site, starts_early, has_rivals });
        if self.host_accesses != HostAccesses::Unseen {
            self.guard(work);
        }
    }

    fn started(&self, info: &WorkInfo<'_>) {
        IN_STREAM.set(true);
        let Some(work) = self.work(info.id) else { return };
        for (region, mode) in regions(&info.kind).iter() {
            self.touch(&work, region, *mode);
        }
        match info.kind {
            WorkKind::Copy(copy) => {
                self.findings.copied();
                self.report(copies::copy(&self.buffers, &copy, &work.site));
            }
            WorkKind::Fill(region) => copies::mark_written(&self.buffers, &region),
            WorkKind::Library(call) => {
                self.report(
                    call.reads.iter().filter_map(|read| copies::operand(&self.buffers, call.name, read, &work.site)),
                );
                for region in call.writes.iter() {
                    copies::mark_written(&self.buffers, region);
                }
            }
            WorkKind::Allocate(allocation) | WorkKind::Free(allocation) => {
                if let Some(buffer) = self.buffers.holding(allocation.address) {
                    buffer.set_freed(work.actor == Actor::Free);
                    for written in buffer.written.iter() {
                        written.clear(0..buffer.size());
                    }
                }
            }
            // A callback can tell the other threads that the work before it is done.
            WorkKind::HostFunction => self.synchronized(&[info.id]),
            WorkKind::Launch(_) | WorkKind::Marker => {}
        }
    }

    fn finished(&self, work: &WorkInfo<'_>, succeeded: bool) {
        IN_STREAM.set(false);
        self.order.lock().finish(work.id);
        if !succeeded {
            self.has_failed.store(true, Relaxed);
        }
    }

    fn synchronized(&self, work: &[WorkId]) {
        for &id in work {
            let closed = self.order.lock().awaited(id);
            let mut guards = self.guards.lock();
            for id in closed.iter().filter_map(|work| work.id()) {
                guards.release(id);
            }
        }
    }

    fn exit(&self) {
        let refusals = self.refusals.lock().take_findings();
        self.report(refusals);
        if self.findings.wants(Kind::Leak) && !self.has_failed.load(Relaxed) {
            let mut live = self.buffers.live();
            live.retain(|buffer| {
                let is_borrowed = matches!(buffer.allocation.kind, MemoryKind::Internal | MemoryKind::Registered);
                !is_borrowed && !buffer.is_tensor() && buffer.allocation.variable.is_none()
            });
            live.sort_by_key(|buffer| buffer.allocation.id);
            // A program that gives up leaves its memory behind, which is not the bug.
            if exit_status::is_failure() && !live.is_empty() {
                self.findings.gap(LEAKS_AFTER_FAILURE);
            } else {
                self.report(live.iter().map(|buffer| copies::leak(buffer)));
            }
        }
        self.findings.close();
    }
}
