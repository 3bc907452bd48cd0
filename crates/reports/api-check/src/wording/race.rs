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
    /// Whether it is an asynchronous copy that has not been waited for.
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

impl Race {
    pub fn describe(&self) -> Finding {
        let memory = self.memory.as_ref();
        let position = memory.map_or("memory".to_owned(), |memory| memory.position(self.address, self.element));
        let both = if self.sides.iter().all(|side| side.mode.writes()) { "two writes" } else { "a read and a write" };
        let mut finding = Finding::new(self.kind, format!("{both} race on {position}")).help(self.help());
        for side in &self.sides {
            let how = if side.in_flight { ", in a copy that nobody has waited for" } else { "" };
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
