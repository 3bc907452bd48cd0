//! The probe of a load, store or atomic operation. Lanes with neighbouring addresses are taken as one range.

use softwarp_analysis::memory_op::Action;
use softwarp_api_check::Mode;
use softwarp_ir::{Space, Type};
use softwarp_semantics::{LaneMask, Lanes, each_lane, resolve};

use super::block::{CheckedBlock, DeferredRead};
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
        if probe.access.is_deferred {
            self.defer(probe, active);
        }
        self.access_runs(cluster, probe, active, results);
        if op.is_strong() {
            self.synchronise(cluster, probe, active);
            if op.reads() && !probe.access.is_work && active != 0 {
                self.note_poll(addresses[active.trailing_zeros() as usize]);
            }
        }
    }

    fn defer(&mut self, probe: &AccessProbe, lanes: LaneMask) {
        let reads = &mut self.deferred[probe.warp as usize];
        let Some(read) = reads.iter_mut().find(|read| read.site == probe.site) else {
            return reads.push(DeferredRead { site: probe.site, lanes, addresses: probe.args[0] });
        };
        read.lanes |= lanes;
        for lane in each_lane(lanes) {
            read.addresses[lane] = probe.args[0][lane];
        }
    }

    /// These lanes use what the deferred load at a site gave them, so it now counts as a read.
    pub(super) fn use_deferred(&mut self, cluster: &mut ClusterShadow, site: u32, warp: u32, users: LaneMask) {
        let reads = &mut self.deferred[warp as usize];
        let Some(index) = reads.iter().position(|read| read.site == site && read.lanes & users != 0) else { return };
        let lanes = reads[index].lanes & users;
        let args = [reads[index].addresses];
        reads[index].lanes &= !lanes;
        if reads[index].lanes == 0 {
            reads.swap_remove(index);
        }
        let Some(&load) = self.launch.code.access(site) else { return };
        // All but the races was dealt with at the load.
        let mut access = AccessSite { is_deferred: false, footprint: false, loads_shadow: false, ..load };
        access.op.access.read_only = false;
        self.access_runs(cluster, &AccessProbe { site, access, warp, args: &args }, lanes, &mut []);
    }

    pub(super) fn drop_deferred(&mut self, warp: u32, lanes: LaneMask) {
        self.deferred[warp as usize].retain_mut(|read| {
            read.lanes &= !lanes;
            read.lanes != 0
        });
    }

    fn access_runs(
        &mut self,
        cluster: &mut ClusterShadow,
        probe: &AccessProbe,
        active: LaneMask,
        results: &mut [Lanes],
    ) {
        let op = &probe.access.op;
        let addresses = &probe.args[0];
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
            // Each thread has a local memory of its own, and an unused tail leaves a hole between two lanes.
            if probe.access.unused_tail != 0 || (lanes > 1 && resolve(op.access.space, start).0 == Space::Local) {
                lanes = 1;
            }
            let len = lanes as u64 * size - u64::from(probe.access.unused_tail);
            if start & (size - 1) == 0
                && let Some((place, address)) = self.locate(cluster, op.access.space, start, len)
            {
                let run = LaneRun { first_lane, lanes, place, address, len };
                let is_defined = self.track_definedness(cluster, probe, &run, results);
                self.record_for(cluster, probe, &run, values);
                let is_repeat =
                    first_lane > 0 && active >> (first_lane - 1) & 1 != 0 && addresses[first_lane - 1] == start;
                if skips_repeats && is_defined && place != Storage::Local && lanes == 1 && is_repeat {
                    lanes = following.iter().take_while(|&&at| at == start).count();
                }
            }
            rest &= LaneMask::MAX.unbounded_shl((first_lane + lanes) as u32);
        }
        self.stored = stored;
    }

    #[inline]
    fn record_for(&mut self, cluster: &mut ClusterShadow, probe: &AccessProbe, run: &LaneRun, values: &[u8]) {
        let AccessSite { op, is_atomic, shared_races, global_races, footprint, .. } = &probe.access;
        let is_watched = match run.place {
            Storage::Shared(rank) => {
                self.note_remote_use(
                    cluster,
                    self.who(probe.warp, run.first_lane),
                    probe.site,
                    (rank, run.address),
                    None,
                );
                *shared_races
            }
            Storage::Global(_) => *global_races,
            Storage::Local => return,
        };
        if !is_watched && !footprint {
            return;
        }
        let first = run.first_lane * op.size() as usize;
        let details = AccessDetails {
            site: probe.site,
            warp: probe.warp,
            mode: Mode::new(op.writes(), *is_atomic),
            is_strong: op.is_strong(),
            read_only: op.access.read_only,
            thread_shift: op.size().trailing_zeros(),
            time: self.order.now(),
            races: is_watched && !probe.access.is_deferred,
            footprint: *footprint,
            values: values.get(first..first + run.len as usize).unwrap_or_default(),
        };
        if is_watched && op.access.read_only {
            self.check_read_only(run, &details);
        }
        if probe.access.polls && self.launch.code.has_plain_volatile {
            self.note_polled_words(run);
        }
        if !self.sections.is_empty() && details.races && !is_atomic {
            self.guard_accesses(run, &details);
        }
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
