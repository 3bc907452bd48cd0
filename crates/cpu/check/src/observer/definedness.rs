//! Carries undefined bits between registers and memory.

use softwarp_analysis::memory_op::Action;
use softwarp_api_check::Sites;
use softwarp_findings::Kind;
use softwarp_ir::{AtomicOp, Type};
use softwarp_semantics::Lanes;

use super::access::{MAX_ACCESS, Place, Probe, Run};
use super::{Block, Cluster};
use crate::shape::Thread;
use crate::site::{Tag, Usage};

/// The bytes that one thread accesses.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    pub(super) who: Thread,
    pub(super) place: Place,
    pub(super) address: u64,
}

impl Block {
    /// Gives loads their shadows, and takes those of stores. Returns whether all the bits were defined.
    #[inline]
    pub(super) fn track_definedness(
        &mut self,
        cluster: &mut Cluster,
        probe: &Probe,
        run: &Run,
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
    pub(super) fn is_defined(&self, cluster: &Cluster, run: &Run) -> bool {
        match run.place {
            Place::Shared(rank) => cluster.shared[rank].is_defined(run.address, run.len),
            Place::Global(index) => {
                let buffer = &self.buffers[index];
                buffer
                    .written
                    .as_ref()
                    .is_none_or(|written| written.covers(buffer.offsets(run.address..run.address + run.len)))
            }
            Place::Local => self.local.is_empty(),
        }
    }

    #[inline]
    pub(super) fn define(&mut self, cluster: &mut Cluster, warp: u32, run: &Run) {
        match run.place {
            Place::Shared(rank) => cluster.shared[rank].define(run.address, run.len),
            Place::Global(index) => {
                let buffer = &self.buffers[index];
                if let Some(written) = &buffer.written {
                    written.set(buffer.offsets(run.address..run.address + run.len));
                }
            }
            Place::Local if self.local.is_empty() => {}
            Place::Local => {
                for byte in 0..run.len {
                    let lane = run.first_lane + (byte * run.lanes as u64 / run.len) as usize;
                    self.local.remove(&(32 * warp + lane as u32, run.address + byte));
                }
            }
        }
    }

    #[cold]
    fn track_each_lane(&mut self, cluster: &mut Cluster, probe: &Probe, run: &Run, results: &mut [Lanes]) {
        let op = &probe.access.op;
        let bits = &mut [0; MAX_ACCESS][..op.size() as usize];
        for (index, lane) in (run.first_lane..).take(run.lanes).enumerate() {
            let address = run.address + index as u64 * op.size();
            let spot = Spot { who: self.who(probe.warp, lane), place: run.place, address };
            if let [tags, elements @ ..] = probe.stored_shadow() {
                if tags[lane] != 0 {
                    to_bytes(elements, lane, op.element, bits);
                    self.store_undefined(cluster, spot, probe.site, bits, Tag(tags[lane] as u32));
                }
                continue;
            }
            let (Some(tag), [tags, elements @ ..]) =
                (self.load_undefined(cluster, spot, probe.site, bits), &mut *results)
            else {
                continue;
            };
            match op.action {
                Action::Atomic(AtomicOp::And | AtomicOp::Or | AtomicOp::Exchange) | Action::Load | Action::Store => {
                    tags[lane] = tag.0.into();
                    from_bytes(bits, op.element, elements, lane);
                }
                Action::Atomic(_) => self.report_use(tag, probe.site, Usage::Atomic, spot.who),
            }
            if let Action::Atomic(atomic) = op.action {
                // Only `and` and `or` pass their operand, and leave undefined the bits that it does not decide.
                let mut operand = [0; MAX_ACCESS];
                to_bytes(probe.values(), lane, op.element, &mut operand);
                for (bits, operand) in bits.iter_mut().zip(operand) {
                    *bits &= if atomic == AtomicOp::Or { !operand } else { operand };
                }
                self.store_undefined(cluster, spot, probe.site, bits, tag);
            }
        }
    }

    /// Reads which bits are undefined. Returns their tag if any is.
    pub(super) fn load_undefined(&mut self, cluster: &Cluster, spot: Spot, site: u32, bits: &mut [u8]) -> Option<Tag> {
        bits.fill(0);
        let mut stored = None;
        match spot.place {
            Place::Shared(rank) => stored = cluster.shared[rank].load(spot.address, bits),
            Place::Global(index) => {
                let buffer = &self.buffers[index];
                buffer.written.as_ref()?.undefined_bits(spot.address - buffer.start(), bits);
            }
            Place::Local => {
                for (address, bits) in (spot.address..).zip(&mut *bits) {
                    if let Some(&(undefined, tag)) = self.local.get(&(spot.who.thread, address)) {
                        (*bits, stored) = (undefined, stored.max(Some(tag)));
                    }
                }
            }
        }
        let first = bits.iter().position(|&bits| bits != 0)?;
        stored.or_else(|| {
            let blank = (spot.place.space(), spot.address + first as u64);
            self.blank_reads.extend([((site, Some(spot.who.thread)), blank), ((site, None), blank)]);
            Some(Tag::moved(site))
        })
    }

    /// A value that was computed from undefined bits is reported once it reaches global memory.
    pub(super) fn store_undefined(&mut self, cluster: &mut Cluster, spot: Spot, site: u32, bits: &[u8], tag: Tag) {
        match spot.place {
            Place::Shared(rank) => {
                cluster.shared[rank].store(spot.address, bits, tag);
                self.is_shared_defined = false;
            }
            Place::Global(_) if tag.is_computed() => self.report_use(tag, site, Usage::Store, spot.who),
            Place::Global(index) => {
                self.buffers[index].store_undefined(spot.address, bits, || self.launch.code.trace(tag.origin()));
            }
            Place::Local if self.launch.kinds.contains(Kind::UninitializedRead) => {
                let undefined = (spot.address..).zip(bits).filter(|&(_, &bits)| bits != 0);
                self.local.extend(undefined.map(|(address, &bits)| ((spot.who.thread, address), (bits, tag))));
            }
            Place::Local => {}
        }
    }

    pub(super) fn report_use(&self, tag: Tag, site: u32, usage: Usage, who: Thread) {
        let read =
            [Some(who.thread), None].into_iter().find_map(|reader| self.blank_reads.get(&(tag.origin(), reader)));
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
