//! Results that were computed from unwritten memory, and stored in global memory.
//!
//! Such a store is no mistake yet: kernels compute a tile's spare rows and a buffer's padding all the time. So the
//! bytes stay undefined, and keep the finding that the store would have been. It is reported when they reach the host
//! or a library, or decide something in a later kernel. If nothing at all reads the buffer afterwards, the result was
//! meant for a reader that we cannot see, and it is reported when the buffer is freed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use softwarp_api_check::{Buffer, HostChecker, Work};
use softwarp_findings::{Finding, Role};
use softwarp_protocol::events::{CopyInfo, MemoryKind, Region, WorkKind};

/// The most ranges of one buffer. Further bytes are just unwritten.
const MAX_RANGES: usize = 1 << 16;

#[derive(Default)]
pub struct CarriedResults {
    /// By the start of the buffer.
    buffers: RwLock<FxHashMap<u64, SpoiledBuffer>>,
    has_any: AtomicBool,
}

struct SpoiledBuffer {
    buffer: Arc<Buffer>,
    /// By their first offset, each with its end. They do not overlap, and count only where the bytes are still undefined.
    ranges: BTreeMap<u64, (u64, Arc<Finding>)>,
    /// Whether anything has read the buffer since the latest of them was stored.
    is_read: AtomicBool,
}

impl SpoiledBuffer {
    /// The parts of the ranges that lie in `offsets` and still have an undefined bit.
    fn within(&self, offsets: Range<u64>) -> impl Iterator<Item = (Range<u64>, &Arc<Finding>)> {
        let first = self.ranges.range(..=offsets.start).next_back().map_or(offsets.start, |(&start, _)| start);
        self.ranges.range(first..offsets.end).filter_map(move |(&start, (end, finding))| {
            let part = start.max(offsets.start)..offsets.end.min(*end);
            (!part.is_empty() && !self.buffer.written.as_ref()?.covers(part.clone())).then_some((part, finding))
        })
    }

    fn insert(&mut self, offsets: Range<u64>, finding: &Arc<Finding>) {
        // Cut out what is there, and keep whatever stuck out at the end.
        while let Some((&start, (end, old))) = self.ranges.range_mut(..offsets.end).next_back()
            && *end > offsets.start
        {
            let tail = (*end > offsets.end).then(|| (*end, old.clone()));
            *end = offsets.start;
            if start >= offsets.start {
                self.ranges.remove(&start);
            }
            self.ranges.extend(tail.map(|tail| (offsets.end, tail)));
        }
        let has_room = self.ranges.len() < MAX_RANGES;
        match self.ranges.range_mut(..offsets.start).next_back() {
            Some((_, (end, old))) if *end == offsets.start && Arc::ptr_eq(old, finding) => *end = offsets.end,
            _ if has_room => _ = self.ranges.insert(offsets.start, (offsets.end, finding.clone())),
            _ => {}
        }
    }
}

impl CarriedResults {
    pub fn store(&self, buffer: &Arc<Buffer>, offsets: Range<u64>, finding: &Arc<Finding>) {
        let mut buffers = self.buffers.write();
        let new = || SpoiledBuffer { buffer: buffer.clone(), ranges: BTreeMap::new(), is_read: false.into() };
        let spoiled = buffers.entry(buffer.start()).or_insert_with(new);
        spoiled.insert(offsets, finding);
        spoiled.is_read.store(false, Relaxed);
        self.has_any.store(true, Relaxed);
    }

    /// The finding of the first of these bytes that holds such a result.
    pub fn finding_at(&self, buffer: &Buffer, offsets: Range<u64>) -> Option<Arc<Finding>> {
        self.with(buffer, |spoiled| Some(spoiled.within(offsets).next()?.1.clone()))?
    }

    #[inline]
    pub fn note_read(&self, buffer: &Buffer) {
        self.with(buffer, |spoiled| spoiled.is_read.store(true, Relaxed));
    }

    #[inline]
    fn with<R>(&self, buffer: &Buffer, body: impl FnOnce(&SpoiledBuffer) -> R) -> Option<R> {
        if self.has_any.load(Relaxed) { self.buffers.read().get(&buffer.start()).map(body) } else { None }
    }

    /// Follows work other than a kernel. Call it before the host's checker hears of the work.
    pub fn follow(&self, host: &HostChecker, work: &Work, kind: &WorkKind<'_>) {
        match kind {
            _ if !self.has_any.load(Relaxed) => {}
            WorkKind::Copy(copy) if copy.target_kind.is_none_or(MemoryKind::is_host_visible) => {
                self.report_uses(host, work, &copy.source, "the result is copied to the host here");
            }
            WorkKind::Copy(copy) => self.copy(host, copy),
            WorkKind::Library(call) => {
                for region in call.reads {
                    self.report_uses(host, work, region, &format!("`{}` computes with the result here", call.name));
                }
            }
            WorkKind::Free(allocation) => self.release(host, allocation.address),
            _ => {}
        }
    }

    /// The results in one row of a region, with their offsets in the buffer.
    fn read_row(&self, buffer: &Buffer, start: u64, width: u64) -> Vec<(Range<u64>, Arc<Finding>)> {
        self.note_read(buffer);
        let offsets = buffer.offsets(start..start.saturating_add(width));
        let all =
            |spoiled: &SpoiledBuffer| spoiled.within(offsets).map(|(part, finding)| (part, finding.clone())).collect();
        self.with(buffer, all).unwrap_or_default()
    }

    fn report_uses(&self, host: &HostChecker, work: &Work, region: &Region, deed: &str) {
        let Some(buffer) = host.buffers.holding(region.address) else { return };
        let Some(written) = &buffer.written else { return };
        for (offsets, finding) in region.rows().flat_map(|start| self.read_row(&buffer, start, region.width)) {
            host.findings.add(Finding::clone(&finding).label(Role::Fault, work.site.trace(), deed));
            // The mistake is now on record, and the same bytes are not to be reported again as a gap.
            written.set(offsets);
        }
    }

    fn copy(&self, host: &HostChecker, copy: &CopyInfo) {
        let [Some(source), Some(target)] =
            [copy.source, copy.target].map(|region| host.buffers.holding(region.address))
        else {
            return;
        };
        for (from, to) in copy.source.rows().zip(copy.target.rows()) {
            let moved = |offset: u64| to + (source.start() + offset - from);
            for (offsets, finding) in self.read_row(&source, from, copy.source.width) {
                self.store(&target, target.offsets(moved(offsets.start)..moved(offsets.end)), &finding);
            }
        }
    }

    /// The buffer that starts here is freed.
    pub fn release(&self, host: &HostChecker, start: u64) {
        let mut buffers = self.buffers.write();
        let Some(spoiled) = buffers.remove(&start) else { return };
        self.has_any.store(!buffers.is_empty(), Relaxed);
        if !spoiled.is_read.load(Relaxed) {
            for (_, finding) in spoiled.within(0..spoiled.buffer.size()) {
                host.findings.add(Finding::clone(finding));
            }
        }
    }

    pub fn release_all(&self, host: &HostChecker) {
        let mut starts: Vec<u64> = self.buffers.read().keys().copied().collect();
        starts.sort_unstable();
        for start in starts {
            self.release(host, start);
        }
    }
}
