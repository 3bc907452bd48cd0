//! The probe of a load, store or atomic operation. Lanes with neighbouring addresses are taken as one range.

use softwarp_analysis::memory_op::Action;
use softwarp_api_check::Mode;
use softwarp_ir::{Space, Type};
use softwarp_semantics::{LaneMask, Lanes, resolve};

use super::block::CheckedBlock;
use super::probe::{AccessDetails, AccessProbe, LaneRun, MAX_ACCESS, Storage};
use crate::shadow::ClusterShadow;
use crate::site::AccessSite;

/// A block that has polled this many addresses is not just spinning.
const MAX_POLLED: usize = 4096;

impl CheckedBlock {
    /// Where some bytes lie, and their address there.
    #[inline]
    pub(super) fn locate(
        &mut self,
        cluster: &ClusterShadow,
        space: Space,
        address: u64,
        len: u64,
    ) -> Option<(Storage, u64)> {
        match resolve(space, address) {
            (Space::Shared, address) => {
                self.locate_shared(cluster, address, len).map(|(rank, offset)| (Storage::Shared(rank), offset))
            }
            (Space::Global | Space::Const, address) => Some((Storage::Global(self.find_buffer(address)?), address)),
            (Space::Local, address) => Some((Storage::Local, address)),
            (Space::Param | Space::Generic, _) => None,
        }
    }

    pub(super) fn access(
        &mut self,
        cluster: &mut ClusterShadow,
        probe: &AccessProbe,
        mut active: LaneMask,
        results: &mut [Lanes],
    ) {
        let op = &probe.access.op;
        let addresses = &probe.args[0];
        let (skipped_site, skipped) = std::mem::take(&mut self.skipped[probe.warp as usize]);
        if skipped_site == probe.site {
            active &= !skipped;
        }
        // The buffer is taken out for now, so that `self` stays free to be borrowed.
        let mut stored = std::mem::take(&mut self.stored);
        let has_values = probe.access.values && op.action == Action::Store;
        let values = if has_values { interleave(probe.values(), op.element, &mut stored) } else { &[] };
        // Two lanes that read one address and know the same stand for all such lanes.
        let skips_repeats = op.action == Action::Load && self.order.is_uniform(probe.warp);

        let size = op.size();
        let mut rest = active;
        while rest != 0 {
            let first_lane = rest.trailing_zeros() as usize;
            let following = &addresses[first_lane..][..(rest >> first_lane).trailing_ones() as usize];
            let start = following[0];
            let mut lanes = (0u64..).zip(following).take_while(|&(n, &at)| at == start.wrapping_add(n * size)).count();
            let len = lanes as u64 * size;
            if start & (size - 1) == 0
                && let Some((place, address)) = self.locate(cluster, op.access.space, start, len)
            {
                let run = LaneRun { first_lane, lanes, place, address, len };
                let is_defined = self.track_definedness(cluster, probe, &run, results);
                self.record_for(cluster, probe, &run, values);
                let is_repeat =
                    first_lane > 0 && active >> (first_lane - 1) & 1 != 0 && addresses[first_lane - 1] == start;
                if skips_repeats && is_defined && lanes == 1 && is_repeat {
                    lanes = following.iter().take_while(|&&at| at == start).count();
                }
            }
            rest &= LaneMask::MAX.unbounded_shl((first_lane + lanes) as u32);
        }
        self.stored = stored;
        if op.is_atomic_in(Space::Global) {
            self.synchronise(cluster, probe, active);
            if op.reads() && !probe.access.is_work && active != 0 {
                self.note_poll(addresses[active.trailing_zeros() as usize]);
            }
        }
    }

    #[inline]
    fn record_for(&mut self, cluster: &mut ClusterShadow, probe: &AccessProbe, run: &LaneRun, values: &[u8]) {
        let AccessSite { op, shared_races, global_races, footprint, .. } = &probe.access;
        let races = if matches!(run.place, Storage::Shared(_)) { *shared_races } else { *global_races };
        if !races && !footprint {
            return;
        }
        let mode = Mode::new(op.writes(), op.is_atomic_in(run.place.space()));
        let first = run.first_lane * op.size() as usize;
        let details = AccessDetails {
            site: probe.site,
            warp: probe.warp,
            mode,
            thread_shift: op.size().trailing_zeros(),
            time: self.order.now(),
            races,
            footprint: *footprint,
            values: values.get(first..first + run.len as usize).filter(|_| !mode.is_atomic()).unwrap_or_default(),
        };
        self.record(cluster, run, &details);
    }

    /// A block that only polls the same few addresses may be deadlocked.
    fn note_poll(&mut self, address: u64) {
        self.activity += u64::from(self.polled.len() >= MAX_POLLED || self.polled.insert(address));
    }
}

/// Lays out the elements of every lane as they would lie in memory, one lane after the other.
#[inline]
fn interleave<'a>(elements: &[Lanes], element: Type, bytes: &'a mut Vec<u8>) -> &'a [u8] {
    fn narrow<const SIZE: usize>(elements: &[Lanes], bytes: &mut [u8]) {
        let slots = bytes.as_chunks_mut::<SIZE>().0;
        let low_bytes = |value: u64| std::array::from_fn(|byte| value.to_le_bytes()[byte]);
        if let [only] = elements {
            for (slot, &value) in slots[..32].iter_mut().zip(only) {
                *slot = low_bytes(value);
            }
            return;
        }
        for (lane, slots) in slots.chunks_exact_mut(elements.len()).take(32).enumerate() {
            for (slot, values) in slots.iter_mut().zip(elements) {
                *slot = low_bytes(values[lane]);
            }
        }
    }
    bytes.resize(32 * MAX_ACCESS, 0);
    match element {
        Type::Pred | Type::B8 => narrow::<1>(elements, bytes),
        Type::B16 => narrow::<2>(elements, bytes),
        Type::B32 => narrow::<4>(elements, bytes),
        Type::B64 => narrow::<8>(elements, bytes),
    }
    bytes
}
