//! The memory that intrinsics touch, asynchronous copies above all, and the mbarriers that wait for them.
//!
//! A copy uses shared memory from its issue until some thread has waited for it. Its stamps are before nothing in the
//! meantime, and then become that thread's.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use softwarp_api_check::Mode;
use softwarp_findings::Kind;
use softwarp_ir::intrinsic::transfer::Group;
use softwarp_ir::intrinsic::{MatrixOp, SystemOp, TransferOp};
use softwarp_ir::{Intrinsic, Op, Ordering};
use softwarp_semantics::{Call, Completion, LaneMask, MbarrierEvent, Transfer, each_lane};

use super::access::{Place, Run};
use super::definedness::Spot;
use super::races::Touch;
use super::{Block, Cluster};
use crate::shadow::{Flight, Mbarrier};
use crate::shape::Thread;
use crate::site::{Tag, Usage};

/// One thread's copies of one kind that it has not waited for.
#[derive(Default)]
struct Groups {
    /// How many groups it has closed, which is the number of the open one.
    closed: u64,
    /// Oldest first, each with the number of its group.
    flights: VecDeque<(u64, Flight)>,
}

#[derive(Default)]
pub(super) struct Copies {
    groups: FxHashMap<(u32, Group), Groups>,
    /// The undefined bits that a copy has just read, for the write that follows.
    carried: Option<(Vec<u8>, Tag)>,
}

impl Copies {
    pub(super) fn reset(&mut self) {
        self.groups.clear();
        self.carried = None;
    }

    fn of(&mut self, who: Thread, group: Group) -> &mut Groups {
        self.groups.entry((who.thread, group)).or_default()
    }
}

pub(super) fn reaches_memory(op: MatrixOp) -> bool {
    !matches!(op, MatrixOp::Multiply(_) | MatrixOp::MultiplyInQuads { .. } | MatrixOp::Transpose)
}

impl Block {
    pub(super) fn commit(&mut self, call: &Call, group: Group) {
        if self.launch.stamps.is_some() {
            for lane in call.lanes() {
                self.copies.of(self.who(call.warp, lane), group).closed += 1;
            }
        }
    }

    pub(super) fn wait_for_groups(&mut self, cluster: &mut Cluster, call: &Call, group: Group, pending: u32) {
        let Some(stamps) = self.stamps() else { return };
        for lane in call.lanes() {
            let who = self.who(call.warp, lane);
            let Groups { closed, flights } = self.copies.of(who, group);
            while let Some((_, flight)) = flights.pop_front_if(|(number, _)| *number + u64::from(pending) < *closed) {
                cluster.shared[flight.rank].land(flight, &stamps, who, self.order.now());
            }
        }
    }

    fn mbarrier<'a>(&self, cluster: &'a mut Cluster, address: u32) -> Option<&'a mut Mbarrier> {
        let (rank, offset) = self.locate_shared(cluster, address.into(), 8)?;
        Some(cluster.shared[rank].mbarriers.entry(offset).or_default())
    }

    pub(super) fn use_mbarrier(
        &mut self,
        cluster: &mut Cluster,
        warp: u32,
        lanes: LaneMask,
        address: u32,
        event: MbarrierEvent,
    ) {
        let (Some(stamps), Some(barrier)) = (self.stamps(), self.mbarrier(cluster, address)) else { return };
        match event {
            MbarrierEvent::Init => *barrier = Mbarrier::default(),
            MbarrierEvent::Arrive(ordering) => barrier.arriving.absorb(&self.arrival(warp, lanes, ordering)),
            MbarrierEvent::ArriveAfterCopies => each_lane(lanes).for_each(|lane| {
                let flights = self.copies.of(self.who(warp, lane), Group::Copy).flights.drain(..);
                barrier.expected.extend(flights.map(|(_, flight)| flight));
            }),
            MbarrierEvent::Pass(_) => {
                let first = lanes.trailing_zeros() as usize;
                let now = self.order.now();
                let delivered = std::mem::take(&mut barrier.delivered);
                if !delivered.is_empty() {
                    // The copies become the first waiter's, so the others must follow that thread.
                    barrier.completed.absorb(&self.arrival(warp, 1 << first, Ordering::Release));
                }
                self.order.learn(warp, lanes, &barrier.completed);
                for flight in delivered {
                    cluster.shared[flight.rank].land(flight, &stamps, self.who(warp, first), now);
                }
            }
        }
    }

    pub(super) fn complete_phase(&mut self, cluster: &mut Cluster, address: u32) {
        if let Some(barrier) = self.mbarrier(cluster, address) {
            barrier.completed.absorb(&barrier.arriving);
            barrier.delivered.append(&mut barrier.expected);
        }
    }

    pub(super) fn transfer(
        &mut self,
        cluster: &mut Cluster,
        call: &Call,
        transfer: &Transfer,
        completion: Option<Completion>,
    ) {
        let Op::Intrinsic(intrinsic) = &call.data.op else { return };
        // The first has probes of its own, and a barrier's word is no data.
        if matches!(
            intrinsic,
            Intrinsic::System(SystemOp::Atomic128(..))
                | Intrinsic::Transfer(TransferOp::Mbarrier(..) | TransferOp::ArriveAfterCopies { .. })
        ) {
            return;
        }
        let Some(&site) = self.launch.code.intrinsics.get(&(call.func, call.inst)) else { return };
        let Some((place, address)) = self.locate(cluster, transfer.space, transfer.address, transfer.len) else {
            return;
        };
        let len = match place {
            Place::Global(index) => transfer.len.min(self.buffers[index].allocation.range().end - address),
            Place::Shared(_) | Place::Local => transfer.len,
        };
        let run = Run { first_lane: transfer.lane, lanes: 1, place, address, len };
        let who = self.who(call.warp, transfer.lane);
        if self.launch.kinds.contains(Kind::UninitializedRead) {
            self.transfer_definedness(cluster, intrinsic, site, who, &run, transfer.writes);
        }

        let time = match (intrinsic, place, completion.zip(self.stamps())) {
            // The warp has just met, and every lane may go on to use what any has written.
            (Intrinsic::Matrix(_), ..) => (self.order.now() - 1).max(1),
            (_, Place::Shared(rank), Some((completion, stamps))) => {
                self.take_off(cluster, who, Flight { rank, offset: address, len }, completion);
                stamps.in_flight()
            }
            _ => self.order.now(),
        };
        let races = match place {
            Place::Shared(_) => self.launch.kinds.contains(Kind::SharedRace),
            Place::Global(_) | Place::Local => self.launch.changes_global,
        };
        let touch = Touch {
            site,
            warp: call.warp,
            mode: Mode::new(transfer.writes, transfer.atomic),
            thread_shift: u64::BITS - 1,
            time,
            races,
            footprint: self.launch.takes_footprint,
            values: &[],
        };
        self.touch(cluster, &run, &touch);
    }

    fn take_off(&mut self, cluster: &mut Cluster, who: Thread, flight: Flight, completion: Completion) {
        match completion {
            Completion::Group(group) => {
                let groups = self.copies.of(who, group);
                groups.flights.push_back((groups.closed, flight));
            }
            Completion::Barrier(address) => {
                if let Some(barrier) = self.mbarrier(cluster, address) {
                    barrier.expected.push(flight);
                }
            }
        }
    }

    fn transfer_definedness(
        &mut self,
        cluster: &mut Cluster,
        intrinsic: &Intrinsic,
        site: u32,
        who: Thread,
        run: &Run,
        writes: bool,
    ) {
        let spot = Spot { who, place: run.place, address: run.address };
        let carried = self.copies.carried.take();
        if writes {
            self.define(cluster, who.thread / 32, run);
            if let Some((bits, tag)) = carried.filter(|(bits, _)| bits.len() as u64 <= run.len) {
                self.store_undefined(cluster, spot, site, &bits, tag);
            }
            return;
        }
        let usage = match (intrinsic, run.place) {
            (Intrinsic::System(SystemOp::Printf), Place::Local) => Some(Usage::Print),
            (Intrinsic::Matrix(MatrixOp::LoadFragment(_)), Place::Global(_)) => Some(Usage::Product),
            (Intrinsic::Transfer(TransferOp::Copy { .. } | TransferOp::Bulk { .. }), _) => None,
            _ => return,
        };
        if self.is_defined(cluster, run) {
            return;
        }
        let mut bits = vec![0; run.len as usize];
        match (self.load_undefined(cluster, spot, site, &mut bits), usage) {
            (Some(tag), Some(usage)) => self.report_use(tag, site, usage, who),
            (tag, _) => self.copies.carried = tag.map(|tag| (bits, tag)),
        }
    }
}
