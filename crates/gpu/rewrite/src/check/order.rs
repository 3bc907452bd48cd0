//! Keeps each thread's time, and follows what orders the threads of a launch. `support/order.cuh` has the routines.
//!
//! # Terms
//!
//! - A thread's *time* is two counts: the block's barriers so far (its *epoch*), and its *steps* since the last of them.
//! - A *clock* is a vector clock with an entry for each warp of a block (*near*), or for each of 32 slots that all the
//!   warps of the launch share (*far*). An entry has a time, and the lanes that it holds for at that very time.
//!
//! # Steps
//!
//! 1. `__syncthreads` starts an epoch, and `__syncwarp` gives its lanes one later step. Most kernels need no more.
//! 2. Whoever arrives at a named barrier or an mbarrier adds what it knows to that barrier's clock, and takes a step.
//!    Whoever passes it adds that clock to its warp's.
//! 3. A release fence makes what the thread knows ready, and a later atomic write adds it to the flag's clock. An atomic
//!    read sets that clock aside, and an acquire fence takes it. A cluster's barrier is such a flag.
//! 4. An asynchronous access has a *ticket*: its group, or the bytes that its mbarrier has been sent so far. A wait
//!    records up to which ticket it has waited, and when. The access happens before whatever that wait does.
//!
//! # Limits
//!
//! Each can hide a race, and none makes one up.
//!
//! - What a lane acquires counts for its warp, and what comes from another block for its whole block.
//! - What other blocks release to an mbarrier has no phase, so a slow thread may acquire what is meant for the next.
//! - Counts stop at their largest value, and warps share slots and flags share clocks. The log says so when an access is
//!   excused for that reason.

use softwarp_ptx::isa::Synchronization;

use super::Writer;
use crate::access::{Space, ThreadAccess};
use crate::body::Op;
use crate::ordering::{MbarrierStep, QueueStep};
use crate::text::emit;

/// The first arguments of each routine for races.
pub(super) const THREAD: &str = "%softwarp_first, %softwarp_second, %sw_state, %sw_now";

/// The rank that stands for a thread's own block.
pub(super) const OWN_RANK: i32 = -1;

/// The bits of a shared address that do not say which block it is in.
const SHARED_OFFSET: u32 = (1 << 24) - 1;

impl<'a> Writer<'_, 'a> {
    pub(super) fn checks_races(&self) -> bool {
        self.in_kernel() && self.plan.checks_races()
    }

    fn has_clocks(&self) -> bool {
        self.layout.clocks != 0
    }

    /// `%sw_who` is the thread's stamp without a time, `%sw_now` has that too, and `%sw_past` is its epoch alone.
    pub(super) fn start_time(&mut self) {
        emit!(self.text, ".reg .b64 %sw_who, %sw_now, %sw_past; .reg .b32 %sw_time, %sw_groups<3>;");
        emit!(self.text, "mad.wide.u32 %sw_who, %sw_thread, {}, %sw_block;", 1u32 << self.fields.thread);
        emit!(
            self.text,
            "mov.u32 %sw_groups0, 0; mov.u32 %sw_groups1, 0; mov.u32 %sw_groups2, 0; mov.u32 %sw_time, 0;"
        );
        emit!(self.text, ".reg .b32 %sw_cluster_parity; mov.u32 %sw_cluster_parity, 0;");
        self.start_epoch();
    }

    fn start_epoch(&mut self) {
        let first = 1u32 << self.fields.step_bits();
        let last = (1u32 << (self.fields.pending - self.fields.time)) - first;
        emit!(self.text, "and.b32 %sw_time, %sw_time, {last}; add.u32 %sw_time, %sw_time, {first};");
        emit!(self.text, "min.u32 %sw_time, %sw_time, {last};");
        self.update_now();
        emit!(self.text, "mov.b64 %sw_past, %sw_x;");
    }

    fn step(&mut self) {
        emit!(self.text, "or.b32 %sw_a, %sw_time, {};", (1u32 << self.fields.step_bits()) - 1);
        emit!(self.text, "add.u32 %sw_time, %sw_time, 1; min.u32 %sw_time, %sw_time, %sw_a;");
        self.update_now();
    }

    fn update_now(&mut self) {
        let shift = self.fields.time;
        emit!(self.text, "cvt.u64.u32 %sw_x, %sw_time; shl.b64 %sw_x, %sw_x, {shift}; or.b64 %sw_now, %sw_who, %sw_x;");
    }

    pub(super) fn changes_order(&self, op: &Op<'a>) -> bool {
        let is_step = op.orders_threads() || op.queue_step().is_some() || op.is_proxy_fence();
        self.checks_races() && (is_step || self.flag_access(op).is_some())
    }

    /// An access through which fences may be connected.
    pub(super) fn flag_access<'o>(&self, op: &'o Op<'a>) -> Option<&'o ThreadAccess<'a>> {
        op.accesses.first().filter(|access| access.is_strong() && self.survey.features.has_fences)
    }

    /// The lanes of a matrix instruction act at one time.
    pub(super) fn join_lanes(&mut self, op: &Op<'a>) {
        if self.checks_races()
            && self.has_clocks()
            && op.is_collective()
            && op.queue().is_some() | !op.accesses.is_empty()
        {
            emit!(self.text, "redux.sync.max.u32 %sw_time, %sw_time, -1;");
            self.update_now();
        }
    }

    pub(super) fn order_before(&mut self, op: &Op<'a>) {
        if !self.changes_order(op) {
            return;
        }
        match op.synchronization() {
            Synchronization::Barrier | Synchronization::Arrival if self.survey.features.has_named_barriers => {
                emit!(self.text, "mov.b32 %sw_kept, {};", op.sources()[0]);
                emit!(self.text, "call (%sw_rank), softwarp_arrive_named, ({THREAD}, %sw_kept);");
                self.step();
            }
            Synchronization::ClusterBarrier if op.has("arrive") => {
                emit!(self.text, "call softwarp_arrive_cluster, ({THREAD}, %sw_cluster_parity);");
                self.step();
            }
            Synchronization::WarpBarrier => self.meet_lanes(op),
            _ => {}
        }
        if op.is_proxy_fence() && self.plan.shared_races {
            emit!(self.text, "call softwarp_proxy_fence, (%sw_state, %sw_now);");
        }
        if let Some(fence) = op.fence() {
            // What a fence acquires, it also releases.
            if fence.acquires && op.accesses.is_empty() {
                emit!(self.text, "call softwarp_acquire, ({THREAD}, {});", u32::from(fence.is_far));
            }
            if fence.releases {
                emit!(self.text, "call softwarp_release, ({THREAD}, {});", u32::from(fence.is_far));
                self.step();
            }
        }
        if let Some(access) = self.flag_access(op) {
            self.flag_address(op, access);
            if access.writes() {
                emit!(self.text, "call softwarp_signal, ({THREAD}, %sw_flag);");
            }
        }
        if op.mbarrier.is_some() {
            self.follow_queue(op);
        }
        if let Some(step) = op.mbarrier_step() {
            self.mbarrier_offset(op);
            if let MbarrierStep::Signal { releases, expected_bytes } = step {
                let bytes = expected_bytes.map_or_else(|| "0".to_owned(), ToString::to_string);
                emit!(self.text, "mov.b32 %sw_a, {bytes};");
                self.current_parity();
                emit!(
                    self.text,
                    "call softwarp_arrive, ({THREAD}, %sw_rank, %sw_kept, %sw_a, {}, %sw_b);",
                    u32::from(releases)
                );
                self.step();
            }
        }
    }

    pub(super) fn order_after(&mut self, op: &Op<'a>) {
        if !self.changes_order(op) {
            return;
        }
        match op.synchronization() {
            Synchronization::Barrier if self.survey.features.has_named_barriers => {
                emit!(self.text, "call softwarp_pass_named, ({THREAD}, %sw_kept, %sw_rank);");
            }
            Synchronization::ClusterBarrier if op.has("wait") => {
                emit!(self.text, "call softwarp_pass_cluster, ({THREAD}, %sw_cluster_parity);");
                emit!(self.text, "xor.b32 %sw_cluster_parity, %sw_cluster_parity, 1;");
            }
            _ => {}
        }
        if op.is_block_barrier() {
            self.start_epoch();
        }
        if self.flag_access(op).is_some() && !op.results().is_empty() {
            let acquires = op.fence().filter(|fence| fence.acquires);
            if acquires.is_some() || !self.survey.habits.unused.contains(&op.number()) {
                emit!(self.text, "call softwarp_observe, ({THREAD}, %sw_flag);");
            }
            if let Some(fence) = acquires {
                emit!(self.text, "call softwarp_acquire, ({THREAD}, {});", u32::from(fence.is_far));
            }
        }
        if let (Some(MbarrierStep::Wait), Some(passed)) = (op.mbarrier_step(), op.operand(0)) {
            let end = self.text.new_label();
            emit!(self.text, "@!{passed} bra {end};");
            match op.operand(2).filter(|_| op.has("parity")) {
                Some(parity) => emit!(self.text, "and.b32 %sw_b, {parity}, 1;"),
                None => {
                    self.mbarrier_offset(op);
                    self.current_parity();
                    emit!(self.text, "xor.b32 %sw_b, %sw_b, 1;");
                }
            }
            emit!(self.text, "call softwarp_pass, ({THREAD}, %sw_kept, %sw_b);\n{end}:");
        }
        if op.mbarrier.is_none() {
            self.follow_queue(op);
        }
    }

    /// Sets `%sw_b` to the parity of the phase that the mbarrier at `%sw_near` is in.
    fn current_parity(&mut self) {
        emit!(self.text, "mbarrier.test_wait.parity.shared.b64 %sw_p, [%sw_near], 0; selp.b32 %sw_b, 1, 0, %sw_p;");
    }

    /// A lane that its mask leaves out goes on alone.
    fn meet_lanes(&mut self, op: &Op<'a>) {
        emit!(
            self.text,
            "mov.u32 %sw_a, %lanemask_eq; mov.b32 %sw_b, {};
            and.b32 %sw_c, %sw_a, %sw_b; setp.eq.u32 %sw_p, %sw_c, 0; selp.b32 %sw_b, %sw_a, %sw_b, %sw_p;
            redux.sync.max.u32 %sw_time, %sw_time, %sw_b;",
            op.sources()[0]
        );
        self.step();
    }

    fn follow_queue(&mut self, op: &Op<'a>) {
        let followed = op.queue_step().filter(|&(queue, _)| self.layout.progress[queue as usize] != 0);
        let Some((queue, step)) = followed else { return };
        let queue = queue as u32;
        if matches!(step, QueueStep::Commit | QueueStep::Drain) {
            emit!(self.text, "add.u32 %sw_groups{queue}, %sw_groups{queue}, 1;");
        }
        let pending = match step {
            QueueStep::Commit => return,
            QueueStep::Wait(pending) => pending,
            QueueStep::Drain => 0,
        };
        emit!(self.text, "max.u32 %sw_a, %sw_groups{queue}, {pending}; sub.u32 %sw_a, %sw_a, {pending};");
        emit!(self.text, "call softwarp_waited, (%sw_state, %sw_now, {queue}, %sw_a);");
    }

    /// Sets `%sw_kept` to where an instruction's mbarrier lies in its block, and `%sw_rank` to that block.
    pub(super) fn mbarrier_offset(&mut self, op: &Op<'a>) {
        if let Some(mbarrier) = &op.mbarrier {
            self.own_address(
                op,
                &ThreadAccess { is_remote: mbarrier.is_remote || mbarrier.space == Space::Generic, ..*mbarrier },
            );
            emit!(self.text, "and.b32 %sw_kept, %sw_near, {SHARED_OFFSET};");
        }
    }

    /// Sets `%sw_flag` to a global address, or to an offset in shared memory.
    fn flag_address(&mut self, op: &Op<'a>, access: &ThreadAccess<'a>) {
        let end = self.text.new_label();
        if access.space != Space::Shared {
            op.emit_address(self.text, access, "%sw_flag", 64);
        }
        if access.space == Space::Generic {
            let space = if self.plan.is_clustered() { "shared::cluster" } else { "shared" };
            emit!(self.text, "isspacep.{space} %sw_p, %sw_flag; @!%sw_p bra {end};");
        }
        if matches!(access.space, Space::Shared | Space::Generic) {
            self.own_address(op, &ThreadAccess { is_remote: true, ..*access });
            emit!(self.text, "and.b32 %sw_near, %sw_near, {SHARED_OFFSET}; cvt.u64.u32 %sw_flag, %sw_near;\n{end}:");
        }
    }
}
