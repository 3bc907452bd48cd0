//! Races between the threads of a launch.

use softwarp_findings::{Finding, Kind, Role, Trace};

use super::Memory;
use crate::Mode;

pub struct Race {
    pub kind: Kind,
    pub memory: Option<Memory>,
    pub address: u64,
    /// The size in which to count elements.
    pub element: u64,
    pub sides: [Side; 2],
    pub distance: Distance,
}

pub struct Side {
    pub trace: Trace,
    pub thread: String,
    pub mode: Mode,
    /// Whether it is an asynchronous copy or product that has not been waited for.
    pub in_flight: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Distance {
    OneWarp,
    OneBlock,
    Further,
}

impl Distance {
    /// Between two threads, each given by the number of its block and its number in that block.
    pub fn between([(first_block, first), (second_block, second)]: [(u32, u32); 2]) -> Self {
        match (first_block == second_block, first / 32 == second / 32) {
            (true, true) => Self::OneWarp,
            (true, false) => Self::OneBlock,
            (false, _) => Self::Further,
        }
    }
}

/// Why two accesses have no order, where a checker can tell more than that they have none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RaceCause {
    /// The thread has waited for its groups, but the copy was in none.
    NotCommitted,
    /// The thread has waited for its groups, but not for this one.
    WaitCount,
    /// The copy's mbarrier has been waited for, but not in the copy's phase.
    Phase,
    /// A phase of the copy's mbarrier ended without it.
    TooFewBytes,
    /// A copy is issued while the memory is still in use.
    IssuedEarly,
    /// A `wgmma` has not been waited for.
    Product,
    /// The accesses are in order, but no proxy fence stands between them.
    ProxyFence,
    /// Another lane of the first thread's warp has signalled in its place.
    OtherLaneSignals,
    Volatile,
    /// This run's order of a lock's holders hid the race.
    LockFence,
}

impl RaceCause {
    fn help(self) -> &'static str {
        match self {
            Self::NotCommitted => "a wait covers only committed copies: put a `commit_group` after this one",
            Self::WaitCount => {
                "the wait leaves this copy pending: its count is how many of the latest groups may stay so"
            }
            Self::Phase => {
                "check the wait's parity, which flips with every phase since the mbarrier's `init`, and the expected bytes"
            }
            Self::TooFewBytes => {
                "the mbarrier's phase ended before this copy: `expect_tx` must count the bytes of all its copies"
            }
            Self::IssuedEarly => {
                "issue the copy only after a barrier that follows the other access; if there is an mbarrier, check its parity"
            }
            Self::Product => {
                "a `wgmma` reads its operands until `wgmma.wait_group`: wait for it before they are released or overwritten"
            }
            Self::ProxyFence => {
                "bulk copies and `wgmma` work in the async proxy: put `fence.proxy.async` after the ordinary access, before the barrier"
            }
            Self::OtherLaneSignals => {
                "a lane's arrival or flag covers only its own accesses: put `__syncwarp()` before it, or let every lane arrive"
            }
            Self::Volatile => {
                "`volatile` neither orders accesses nor makes an update atomic: use an atomic, a barrier, or a flag with `__threadfence()`"
            }
            Self::LockFence => {
                "every holder of a lock needs a `__threadfence()` after taking it and another before releasing it"
            }
        }
    }
}

impl Race {
    pub fn describe_cause(&self, cause: Option<RaceCause>) -> Finding {
        match cause {
            None => self.describe(),
            Some(cause @ RaceCause::LockFence) => self
                .describe()
                .note("a lock ordered them in this run, and would not with its holders the other way round")
                .help(cause.help()),
            Some(cause) => self.describe().help(cause.help()),
        }
    }

    pub fn describe(&self) -> Finding {
        let memory = self.memory.as_ref();
        let position = memory.map_or("memory".to_owned(), |memory| memory.position(self.address, self.element));
        let both = if self.sides.iter().all(|side| side.mode.writes()) { "two writes" } else { "a read and a write" };
        let mut finding = Finding::new(self.kind, format!("{both} race on {position}")).help(self.help());
        for side in &self.sides {
            let how = if side.in_flight { ", asynchronously, and that has not been waited for" } else { "" };
            let label = format!("{} {} it{how}", side.thread, side.mode.verb());
            finding = finding.label(Role::Fault, side.trace.clone(), label);
        }
        match memory {
            Some(memory) => memory.explain(finding),
            None => finding,
        }
    }

    fn help(&self) -> &'static str {
        let [first, second] = &self.sides;
        let is_one_line = first.trace == second.trace;
        if first.in_flight || second.in_flight {
            "wait for the asynchronous copy first: `__syncthreads()` does not"
        } else if first.mode.is_atomic() && second.mode.is_atomic() {
            "the scope of an atomic must include both threads: use one for the whole device"
        } else if is_one_line && first.mode.writes() && second.mode.writes() {
            "give each thread a location of its own, or update this one with an atomic such as `atomicAdd`"
        } else if is_one_line {
            "update it with an atomic such as `atomicAdd`, or put a barrier between the read and the write"
        } else if self.distance == Distance::OneWarp {
            "put `__syncthreads()` between the accesses; even the lanes of one warp need `__syncwarp()`"
        } else if self.distance == Distance::OneBlock {
            "put `__syncthreads()` between the two accesses; a loop needs one at its end as well"
        } else if self.kind == Kind::SharedRace {
            "put `cluster.sync()` between the accesses of different blocks"
        } else {
            "blocks run in no order: use another buffer or launch, or pass a flag with `__threadfence()` on both sides"
        }
    }
}
