//! Carries undefined bits between registers and memory.

use softwarp_analysis::memory_op::Action;
use softwarp_api_check::Sites;
use softwarp_findings::Kind;
use softwarp_ir::{AtomicOp, Type};
use softwarp_semantics::Lanes;

use super::block::CheckedBlock;
use super::probe::{AccessProbe, LaneRun, MAX_ACCESS, Storage, ThreadBytes};
use crate::shadow::ClusterShadow;
use crate::shape::Thread;
use crate::site::{Tag, Usage};

impl CheckedBlock {
    /// Gives loads their shadows, and takes those of stores. Returns whether all the bits were defined.
    #[inline]
    pub(super) fn track_definedness(
        &mut self,
        cluster: &mut ClusterShadow,
        probe: &AccessProbe,
        run: &LaneRun,
        results: &mut [Lanes],
    ) -> bool {
        let is_defined = match probe.access.op.action {
            Action::Store => {
                let tags = probe.stored_shadow().first().map_or(&[][..], |tags| &tags[run.first_lane..][..run.lanes]);
                self.define(cluster, probe.warp, run);
                tags.iter().fold(0, |all, tag| all | tag) == 0
            }
            Action::Load | Action::Atomic(_) => !probe.access.loads_shadow || self.is_defined(cluster, run),
        };
        if !is_defined {
            self.track_each_lane(cluster, probe, run, results);
        }
        is_defined
    }

    #[inline]
    pub(super) fn is_defined(&self, cluster: &ClusterShadow, run: &LaneRun) -> bool {
        match run.place {
            Storage::Shared(rank) => cluster.shared[rank].is_defined(run.address, run.len),
            Storage::Global(index) => {
                let buffer = &self.buffers[index];
                buffer
                    .written
                    .as_ref()
                    .is_none_or(|written| written.covers(buffer.offsets(run.address..run.address + run.len)))
            }
            Storage::Local => self.local.is_empty(),
        }
    }

    #[inline]
    pub(super) fn define(&mut self, cluster: &mut ClusterShadow, warp: u32, run: &LaneRun) {
        match run.place {
            Storage::Shared(rank) => cluster.shared[rank].define(run.address, run.len),
            Storage::Global(index) => {
                let buffer = &self.buffers[index];
                if let Some(written) = &buffer.written {
                    written.set(buffer.offsets(run.address..run.address + run.len));
                }
            }
            Storage::Local if self.local.is_empty() => {}
            Storage::Local => {
                for byte in 0..run.len {
                    let lane = run.first_lane + (byte * run.lanes as u64 / run.len) as usize;
                    self.local.remove(&(32 * warp + lane as u32, run.address + byte));
                }
            }
        }
    }

    #[cold]
    fn track_each_lane(
        &mut self,
        cluster: &mut ClusterShadow,
        probe: &AccessProbe,
        run: &LaneRun,
        results: &mut [Lanes],
    ) {
        let op = &probe.access.op;
        let bits = &mut [0; MAX_ACCESS][..op.size() as usize];
        for (index, lane) in (run.first_lane..).take(run.lanes).enumerate() {
            let address = run.address + index as u64 * op.size();
            let target = ThreadBytes { who: self.who(probe.warp, lane), place: run.place, address };
            if let [tags, elements @ ..] = probe.stored_shadow() {
                if tags[lane] != 0 {
                    to_bytes(elements, lane, op.element, bits);
                    self.store_undefined(cluster, target, probe.site, bits, Tag(tags[lane] as u32));
                }
                continue;
            }
            let (Some(tag), [tags, elements @ ..]) =
                (self.load_undefined(cluster, target, probe.site, bits), &mut *results)
            else {
                continue;
            };
            match op.action {
                Action::Atomic(AtomicOp::And | AtomicOp::Or | AtomicOp::Exchange) | Action::Load | Action::Store => {
                    tags[lane] = tag.0.into();
                    from_bytes(bits, op.element, elements, lane);
                }
                Action::Atomic(_) => self.report_use(tag, probe.site, Usage::Atomic, target.who),
            }
            if let Action::Atomic(atomic) = op.action {
                // Only `and` and `or` pass their operand, and leave undefined the bits that it does not decide.
                let mut operand = [0; MAX_ACCESS];
                to_bytes(probe.values(), lane, op.element, &mut operand);
                for (bits, operand) in bits.iter_mut().zip(operand) {
                    *bits &= if atomic == AtomicOp::Or { !operand } else { operand };
                }
                self.store_undefined(cluster, target, probe.site, bits, tag);
            }
        }
    }

    /// Reads which bits are undefined. Returns their tag if any is.
    pub(super) fn load_undefined(
        &mut self,
        cluster: &ClusterShadow,
        target: ThreadBytes,
        site: u32,
        bits: &mut [u8],
    ) -> Option<Tag> {
        bits.fill(0);
        let mut stored = None;
        match target.place {
            Storage::Shared(rank) => stored = cluster.shared[rank].load(target.address, bits),
            Storage::Global(index) => {
                let buffer = &self.buffers[index];
                buffer.written.as_ref()?.undefined_bits(target.address - buffer.start(), bits);
            }
            Storage::Local => {
                for (address, bits) in (target.address..).zip(&mut *bits) {
                    if let Some(&(undefined, tag)) = self.local.get(&(target.who.thread, address)) {
                        *bits = undefined;
                        stored = stored.max(Some(tag));
                    }
                }
            }
        }
        let first = bits.iter().position(|&bits| bits != 0)?;
        stored.or_else(|| {
            let unwritten = (target.place.space(), target.address + first as u64);
            self.unwritten_reads.extend([((site, Some(target.who.thread)), unwritten), ((site, None), unwritten)]);
            Some(Tag::moved(site))
        })
    }

    /// A value that was computed from undefined bits is reported once it reaches global memory.
    pub(super) fn store_undefined(
        &mut self,
        cluster: &mut ClusterShadow,
        target: ThreadBytes,
        site: u32,
        bits: &[u8],
        tag: Tag,
    ) {
        match target.place {
            Storage::Shared(rank) => {
                cluster.shared[rank].store(target.address, bits, tag);
                self.is_shared_defined = false;
            }
            Storage::Global(_) if tag.is_computed() => self.report_use(tag, site, Usage::Store, target.who),
            Storage::Global(index) => {
                self.buffers[index].store_undefined(target.address, bits, || self.launch.code.trace(tag.origin()));
            }
            Storage::Local if self.launch.kinds.contains(Kind::UninitializedRead) => {
                let undefined = (target.address..).zip(bits).filter(|&(_, &bits)| bits != 0);
                self.local.extend(undefined.map(|(address, &bits)| ((target.who.thread, address), (bits, tag))));
            }
            Storage::Local => {}
        }
    }

    pub(super) fn report_use(&self, tag: Tag, site: u32, usage: Usage, who: Thread) {
        let read =
            [Some(who.thread), None].into_iter().find_map(|reader| self.unwritten_reads.get(&(tag.origin(), reader)));
        self.launch.report_undefined(tag.origin(), read.copied(), site, usage, who);
    }
}

fn to_bytes(elements: &[Lanes], lane: usize, element: Type, bytes: &mut [u8]) {
    for (slot, values) in bytes.chunks_exact_mut(element.bytes() as usize).zip(elements) {
        slot.copy_from_slice(&values[lane].to_le_bytes()[..slot.len()]);
    }
}

fn from_bytes(bytes: &[u8], element: Type, elements: &mut [Lanes], lane: usize) {
    for (slot, values) in bytes.chunks_exact(element.bytes() as usize).zip(elements) {
        values[lane] = slot.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
    }
}
