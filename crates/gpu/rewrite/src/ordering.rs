//! The part that an instruction plays in ordering threads and asynchronous work.

use softwarp_ptx::ast::Operand;
use softwarp_ptx::isa::{Decoded, MemoryOrder, MemoryScope, Synchronization};

use crate::body::Op;

/// A fence, or the fence that an ordered access brings with it.
#[derive(Clone, Copy)]
pub struct ThreadFence {
    pub acquires: bool,
    pub releases: bool,
    /// Whether its scope is wider than the block.
    pub is_far: bool,
}

/// What a thread's asynchronous work is grouped with. The numbers are those of `support/races.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkQueue {
    Copies,
    BulkStores,
    Products,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QueueStep {
    Commit,
    /// Until no more than so many of the latest groups are pending.
    Wait(u64),
    /// A commit, and then a wait for every group.
    Drain,
}

pub enum MbarrierStep<'o, 'a> {
    Signal { releases: bool, expected_bytes: Option<&'o Operand<'a>> },
    Wait,
}

impl<'a> Op<'a> {
    /// Fences between proxies order no threads.
    pub fn fence(&self) -> Option<ThreadFence> {
        let Decoded { form, modifiers, .. } = self.described()?;
        let is_fence = matches!(form.name, "fence" | "membar") && !modifiers.has("mbarrier_init");
        let (acquires, releases) = match modifiers.order {
            _ if !is_fence && self.accesses.is_empty() => return None,
            Some(MemoryOrder::Acquire) => (true, false),
            Some(MemoryOrder::Release) => (false, true),
            Some(MemoryOrder::AcquireRelease) => (true, true),
            _ if is_fence => (true, true),
            _ => return None,
        };
        Some(ThreadFence { acquires, releases, is_far: modifiers.scope != Some(MemoryScope::Block) })
    }

    /// Whether it is a fence for the async proxy that covers shared memory.
    pub fn is_proxy_fence(&self) -> bool {
        let is_async = self.has("async") || self.has("async::generic");
        self.described().is_some_and(|decoded| decoded.form.name == "fence.proxy") && is_async && !self.has("global")
    }

    /// The queue that it puts work in, or acts on.
    pub fn queue(&self) -> Option<WorkQueue> {
        let form = self.described()?.form;
        match form.name.split('.').next()? {
            "wgmma" => Some(WorkQueue::Products),
            "cp" if form.is_bulk => Some(WorkQueue::BulkStores),
            "cp" => Some(WorkQueue::Copies),
            _ => None,
        }
    }

    /// Copies that an mbarrier is going to wait for count as waited for by the thread that says so.
    pub fn queue_step(&self) -> Option<(WorkQueue, QueueStep)> {
        let step = match self.described()?.form.name.rsplit('.').next()? {
            "commit_group" => QueueStep::Commit,
            "wait_group" => QueueStep::Wait(self.operand(0)?.as_int()?),
            "wait_all" | "arrive" => QueueStep::Drain,
            _ => return None,
        };
        Some((self.queue()?, step))
    }

    /// `None` for a bulk copy too, which is followed as an access.
    pub fn mbarrier_step(&self) -> Option<MbarrierStep<'_, 'a>> {
        let decoded = self.described().filter(|decoded| self.mbarrier.is_some() && !decoded.form.is_bulk)?;
        let last = self.instruction.operands.last();
        match decoded.form.name {
            "mbarrier.init" | "mbarrier.inval" => None,
            "mbarrier.test_wait" | "mbarrier.try_wait" => Some(MbarrierStep::Wait),
            "mbarrier.expect_tx" => Some(MbarrierStep::Signal { releases: false, expected_bytes: last }),
            _ => Some(MbarrierStep::Signal { releases: true, expected_bytes: last.filter(|_| self.has("expect_tx")) }),
        }
    }

    /// Whether it orders the accesses of several threads.
    pub fn orders_threads(&self) -> bool {
        self.is_barrier()
            || self.synchronization() == Synchronization::WarpBarrier
            || self.fence().is_some()
            || self.mbarrier.is_some()
    }
}
