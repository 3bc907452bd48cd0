//! The memory that intrinsics touch, asynchronous copies and products above all.
//!
//! Such work uses shared memory from its issue until some thread has waited for it. Its stamps are before nothing in
//! the meantime, and then become that thread's.
//!
//! Bulk copies and `wgmma` also work in another *proxy* than loads and stores, and are ordered after those only through
//! a `fence.proxy.async`. The PTX manual asks for it more often than the hardware does, and CUTLASS, FlashAttention and
//! Triton leave it out after a `cp.async`, and after a read that is known to be complete. So do we.

use softwarp_api_check::Mode;
use softwarp_api_check::wording::RaceCause;
use softwarp_findings::Kind;
use softwarp_ir::intrinsic::transfer::AsyncOrder;
use softwarp_ir::intrinsic::{MatrixOp, SystemOp, TransferOp};
use softwarp_ir::{Intrinsic, Op, Space};
use softwarp_semantics::{Call, Completion, LaneMask, Transfer, each_lane};

use super::block::{CheckedBlock, GroupKind, GroupedRange};
use super::probe::{AccessDetails, LaneRun, Storage, ThreadBytes};
use crate::libraries::Library;
use crate::shadow::{AsyncRange, ClusterShadow, Conflict, StampLayout};
use crate::shape::Thread;
use crate::site::{Agent, SiteKind, Usage};

pub(super) fn reaches_memory(op: MatrixOp) -> bool {
    !matches!(op, MatrixOp::Multiply(_) | MatrixOp::MultiplyInQuads { .. } | MatrixOp::Transpose)
}

impl CheckedBlock {
    pub(super) fn commit(&mut self, warp: u32, lanes: LaneMask, kind: GroupKind) {
        if self.launch.stamps.is_some() {
            for lane in each_lane(lanes) {
                self.copies.of(self.who(warp, lane), kind).closed += 1;
            }
        }
    }

    pub(super) fn wait_for_groups(
        &mut self,
        cluster: &mut ClusterShadow,
        warp: u32,
        lanes: LaneMask,
        kind: GroupKind,
        pending: u32,
    ) {
        let Some(stamps) = self.stamps() else { return };
        for lane in each_lane(lanes) {
            let who = self.who(warp, lane);
            let groups = self.copies.of(who, kind);
            groups.waits += 1;
            while let Some(due) = groups.ranges.pop_front_if(|oldest| oldest.group + u64::from(pending) < groups.closed)
            {
                cluster.shared[due.range.rank].complete(due.range, &stamps, who, self.order.now());
            }
        }
    }

    pub(super) fn order_async(&mut self, cluster: &mut ClusterShadow, call: &Call, order: AsyncOrder) {
        match order {
            AsyncOrder::ProxyFence if self.stamps().is_some() => {
                let blocks = self.block_of_rank(0)..self.block_of_rank(cluster.shared.len());
                self.order.proxy_fence(call.warp, call.active, blocks);
            }
            AsyncOrder::ProxyFence => {}
            AsyncOrder::ProductFence => {
                self.copies.fenced |= 1 << call.warp;
                self.copies.ever_fenced |= 1 << call.warp;
            }
            AsyncOrder::ProductCommit => self.commit(call.warp, call.active & 1, GroupKind::Products),
            AsyncOrder::ProductWait { pending } => {
                self.copies.fenced &= !(1 << call.warp);
                self.wait_for_groups(cluster, call.warp, call.active & 1, GroupKind::Products, pending);
            }
        }
    }

    /// A warp is about to issue a `wgmma`.
    pub(super) fn check_product_fence(&self, call: &Call) {
        let Some(&site) = self.launch.code.intrinsics.get(&(call.func, call.inst)) else { return };
        let has_new_registers = self.launch.code.agent(site) == Agent::Product { has_new_registers: true };
        let fenced = if has_new_registers { self.copies.fenced } else { self.copies.ever_fenced };
        if fenced >> call.warp & 1 == 0 {
            self.launch.report_unfenced_product(site, self.who(call.warp, call.first_lane()));
        }
    }

    pub(super) fn transfer(
        &mut self,
        cluster: &mut ClusterShadow,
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
            Storage::Global(index) => transfer.len.min(self.buffers[index].allocation.range().end - address),
            Storage::Shared(_) | Storage::Local => transfer.len,
        };
        let run = LaneRun { first_lane: transfer.lane, lanes: 1, place, address, len };
        let who = self.who(call.warp, transfer.lane);
        if self.launch.kinds.contains(Kind::UninitializedRead) {
            self.transfer_definedness(cluster, intrinsic, site, who, &run, transfer.writes);
        }

        let mut time = self.order.now();
        if matches!(intrinsic, Intrinsic::Matrix(_)) {
            // The warp has just met, and every lane may go on to use what any has written.
            time = (time - 1).max(1);
        }
        if let (Storage::Shared(rank), Some(stamps)) = (place, self.stamps()) {
            let range = AsyncRange { issuer: who, rank, offset: address, len, writes: transfer.writes };
            if self.start_async(cluster, &stamps, site, range, completion) {
                time = stamps.in_flight();
            }
        }
        let races = match place {
            Storage::Shared(_) => self.launch.kinds.contains(Kind::SharedRace),
            Storage::Global(_) | Storage::Local => self.launch.checks_global_races,
        };
        let details = AccessDetails {
            site,
            warp: call.warp,
            mode: Mode::new(transfer.writes, transfer.atomic),
            is_strong: false,
            read_only: false,
            thread_shift: u64::BITS - 1,
            time,
            races,
            footprint: self.launch.takes_footprint,
            values: &[],
        };
        self.record(cluster, &run, &details);
    }

    /// Returns whether the access is asynchronous.
    fn start_async(
        &mut self,
        cluster: &mut ClusterShadow,
        stamps: &StampLayout,
        site: u32,
        range: AsyncRange,
        completion: Option<Completion>,
    ) -> bool {
        let agent = self.launch.code.agent(site);
        if matches!(agent, Agent::BulkCopy | Agent::Product { .. }) {
            self.check_proxy_fences(cluster, stamps, site, &range);
        }
        let kind = match (agent, completion) {
            (Agent::Product { .. }, _) if range.issuer.thread.is_multiple_of(32) => GroupKind::Products,
            (_, Some(Completion::Group(group))) => GroupKind::Copies(group),
            (_, Some(Completion::Barrier(address))) => {
                self.issue_for_mbarrier(cluster, site, address, range);
                return true;
            }
            (_, None) => return false,
        };
        let groups = self.copies.of(range.issuer, kind);
        match groups.ranges.back_mut() {
            // A product reads its operands 16 bytes at a time.
            Some(last)
                if kind == GroupKind::Products
                    && last.group == groups.closed
                    && last.range.offset + last.range.len == range.offset =>
            {
                last.range.len += range.len;
            }
            _ => groups.ranges.push_back(GroupedRange { range, site, group: groups.closed, waits: groups.waits }),
        }
        true
    }

    /// Reports the ordinary accesses that happen before one in the async proxy, with no proxy fence in between.
    fn check_proxy_fences(&self, cluster: &ClusterShadow, stamps: &StampLayout, site: u32, range: &AsyncRange) {
        let code = &self.launch.code;
        if code.site(site).library == Some(Library::MemcpyAsync) {
            return;
        }
        let issuer = range.issuer.thread;
        for writes in [true, false].into_iter().filter(|&writes| writes || range.writes) {
            for (old, address) in cluster.shared[range.rank].stamps(range.offset, range.len, writes) {
                let needs_fence = match code.site(stamps.site(old)).kind {
                    SiteKind::Access(access) => writes || access.needs_proxy_fence,
                    SiteKind::Intrinsic(agent) => writes && agent == Agent::Thread,
                    _ => false,
                };
                let Thread { block, thread } = stamps.who(old);
                let time = stamps.time(old);
                if needs_fence
                    && !self.order.is_proxy_fenced(issuer, block, thread, time)
                    && self.order.happens_before(issuer, block, thread, time)
                {
                    let new = stamps.pack(range.issuer, site, false, self.order.now());
                    let conflict = Conflict { address, sides: [(old, writes), (new, range.writes)] };
                    return self.launch.report_race(Space::Shared, stamps, conflict, || Some(RaceCause::ProxyFence));
                }
            }
        }
    }

    fn transfer_definedness(
        &mut self,
        cluster: &mut ClusterShadow,
        intrinsic: &Intrinsic,
        site: u32,
        who: Thread,
        run: &LaneRun,
        writes: bool,
    ) {
        let warp = who.thread / 32;
        let target = ThreadBytes { who, place: run.place, address: run.address };
        let carried = self.copies.carried.take();
        if writes {
            self.define(cluster, warp, run);
            let is_copy = matches!(intrinsic, Intrinsic::Transfer(TransferOp::Copy { .. } | TransferOp::Bulk { .. }));
            if let Some((bits, tag)) = carried.filter(|(bits, _)| is_copy && bits.len() as u64 <= run.len) {
                self.store_undefined(cluster, target, site, &bits, tag);
            }
            return;
        }
        if self.is_defined(cluster, warp, run) {
            return;
        }
        let load = |block: &mut Self| {
            let mut bits = vec![0; run.len as usize];
            block.load_undefined(cluster, target, site, &mut bits).map(|tag| (bits, tag))
        };
        match intrinsic {
            // The probe that follows works out which registers get the bits.
            Intrinsic::Matrix(_) => self.undefined_operands |= 1 << warp,
            Intrinsic::System(SystemOp::Printf) if run.place == Storage::Local => {
                if let Some((_, tag)) = load(self) {
                    self.report_use(tag, site, Usage::Print, who);
                }
            }
            // A reduction writes in pieces, and reports no write of its own.
            Intrinsic::Transfer(TransferOp::Copy { .. } | TransferOp::Bulk { reduction: None, .. }) => {
                self.copies.carried = load(self);
            }
            _ => {}
        }
    }
}
