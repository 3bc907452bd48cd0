//! Barriers, masks and waits that go wrong.

use softwarp_api_check::{Sites, wording};
use softwarp_findings::words::{counted, runs};
use softwarp_findings::{Finding, Kind, Role};
use softwarp_ir::Loc;
use softwarp_semantics::{Deadlock, LaneMask, Position, Wait, each_lane};

use crate::launch::LaunchChecker;
use crate::shape::Thread;

/// The most places that the report of a deadlock shows.
const MAX_PLACES: usize = 6;

impl LaunchChecker {
    pub fn report_missing_lane(&self, site: u32, who: Thread, mask: LaneMask) {
        self.report((Kind::WarpMask, site, 1), who, 1, || {
            wording::missing_lane(self.code.trace(site), &self.shape.name(who), who.thread % 32, mask)
        });
    }

    /// `calls` are the barriers at which the threads of a block have met, each with the lanes of every warp.
    pub fn report_divergence(&self, block: u32, calls: &[(Loc, [LaneMask; 32])]) {
        let mut calls = calls.to_vec();
        calls.sort_by_key(|&(loc, _)| loc);
        let mistake = (Kind::BarrierDivergence, calls[0].0.0, calls[1].0.0);
        self.report(mistake, Thread { block, thread: 0 }, 1, || {
            let barriers = calls.iter().map(|(loc, warps)| {
                (self.code.trace_of(*loc), threads((0..).zip(warps.iter().copied()), "waits here", "wait here"))
            });
            wording::divergence(&self.shape.block_name(block), barriers)
        });
    }

    pub(super) fn describe_deadlock(&self, deadlock: &Deadlock) -> Finding {
        let mut finding = Finding::new(Kind::Deadlock, "no thread of the launch can make progress");
        let mut places: Vec<(&Position, Vec<(u32, LaneMask)>)> = Vec::new();
        for position in &deadlock.threads {
            let key = |at: &Position| (at.block, at.loc, at.wait);
            match places.iter_mut().find(|(first, _)| key(first) == key(position)) {
                Some((_, warps)) => warps.push((position.warp, position.lanes)),
                None => places.push((position, vec![(position.warp, position.lanes)])),
            }
        }
        for (position, warps) in places.into_iter().take(MAX_PLACES) {
            let (one, many) = if position.wait.is_some() { ("waits", "wait") } else { ("spins", "spin") };
            let reason = match position.wait {
                None => "on memory that nothing changes".to_owned(),
                Some(Wait::Barrier { arrived_warps, expected_warps, .. }) => {
                    format!(
                        "at a barrier that {arrived_warps} of {} have reached",
                        counted(expected_warps.into(), "warp")
                    )
                }
                Some(Wait::Warp { missing }) => {
                    format!("for lanes {}", runs(each_lane(missing).map(|lane| lane as u32)))
                }
                Some(Wait::Cluster) => "for the rest of the cluster".to_owned(),
            };
            let block = self.shape.block_name(self.shape.block_number(position.block));
            let label = format!("in {block}, {} {reason}", threads(warps, one, many));
            finding = finding.label(Role::Fault, self.code.trace_of(position.loc), label);
        }
        if deadlock.unstarted_blocks == 0 {
            return finding.help("check that each thread that is waited for reaches the same barrier, mask or flag");
        }
        let resident = counted(deadlock.spinning_blocks, "block");
        let waiting = deadlock.unstarted_blocks;
        finding
            .note(format!(
                "the card holds {resident} of this launch at once, and the other {waiting} start only as those end"
            ))
            .help("split the kernel in two, or launch no more blocks than fit, with `cudaLaunchCooperativeKernel`")
    }
}

/// "threads 0-63 wait", numbered through the block.
fn threads(warps: impl IntoIterator<Item = (u32, LaneMask)>, one: &str, many: &str) -> String {
    let lanes = |(warp, lanes)| each_lane(lanes).map(move |lane| 32 * warp + lane as u32);
    let mut numbers: Vec<u32> = warps.into_iter().flat_map(lanes).collect();
    numbers.sort_unstable();
    if numbers.len() == 1 {
        format!("thread {} {one}", numbers[0])
    } else {
        format!("threads {} {many}", runs(numbers))
    }
}
