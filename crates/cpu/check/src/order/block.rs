//! The clocks of one block's threads, and what each kind of synchronisation does to them.

use std::ops::Range;

use softwarp_ir::Scope;
use softwarp_semantics::{ALL_LANES, LaneMask, each_lane};

use super::clock::VectorClock;

/// Block, cluster and device. Within a launch, the system is no wider than the device.
const LEVELS: usize = 3;

pub fn level(scope: Scope) -> usize {
    (scope as usize).min(LEVELS - 1)
}

/// A clock keeps what proxy fences have covered of a block under this second number, which no real block has. It then
/// travels through every barrier, fence and atomic with no code of its own.
fn fenced_twin(block: u32) -> u32 {
    !block
}

/// How a read takes in what it finds released.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Acquisition {
    Acquire,
    /// A relaxed read of a flag.
    Flag,
    /// A relaxed attempt to take a lock, which promises nothing until a fence follows.
    Lock,
}

/// The vector clocks of a thread, which it also hands on at a barrier.
#[derive(Clone, Default)]
pub struct ThreadClocks {
    /// The accesses that happen before the thread's next one.
    current: VectorClock,
    /// For each level, the accesses that came before a fence, and that any atomic write now releases.
    fence_release: [VectorClock; LEVELS],
    /// For each level, what atomic reads have found, and the next fence acquires.
    fence_acquire: [VectorClock; LEVELS],
    /// What reads of flags have found. The thread's volatile and atomic accesses follow it even without a fence, since
    /// they bypass the cache that a fence would invalidate.
    observed: VectorClock,
}

impl ThreadClocks {
    pub fn join(&mut self, other: &Self) {
        self.current.join(&other.current);
        self.observed.join(&other.observed);
        let mine = self.fence_release.iter_mut().chain(&mut self.fence_acquire);
        for (mine, theirs) in mine.zip(other.fence_release.iter().chain(&other.fence_acquire)) {
            mine.join(theirs);
        }
    }

    /// What is left of it after an arrival that releases nothing by itself.
    pub fn relaxed(self) -> Self {
        Self { current: self.fence_release[0].clone(), ..self }
    }
}

/// A fence of some lanes. Most are never followed by an atomic write, so a lane's own clock is made only then.
struct PendingFence {
    lanes: LaneMask,
    level: usize,
    inherited: VectorClock,
    time: u64,
}

#[derive(Default)]
struct WarpOrder {
    live: LaneMask,
    /// Every lane knows of every other's accesses before this time.
    synced: u64,
    common: ThreadClocks,
    /// The lanes that know more than the warp does, with an entry in `own`.
    diverged: LaneMask,
    own: Vec<ThreadClocks>,
    fences: Vec<PendingFence>,
}

impl WarpOrder {
    fn own_of(&self, lanes: LaneMask) -> impl Iterator<Item = &ThreadClocks> {
        each_lane(lanes & self.diverged).map(|lane| &self.own[lane])
    }

    fn forget_own(&mut self) {
        for lane in each_lane(std::mem::take(&mut self.diverged)) {
            self.own[lane] = ThreadClocks::default();
        }
        self.fences.clear();
    }
}

/// The order among the threads of one block, and what they know of other blocks.
#[derive(Default)]
pub struct BlockOrder {
    block: u32,
    now: u64,
    /// Every thread knows of every other's accesses before this time.
    barrier: u64,
    common: ThreadClocks,
    warps: Vec<WarpOrder>,
    /// Whether any warp holds a clock or a fence.
    has_clocks: bool,
    /// Whether any warp has synchronised since the last barrier.
    has_warp_syncs: bool,
}

impl BlockOrder {
    pub fn start(&mut self, block: u32, threads: u32) {
        self.block = block;
        self.now = 1;
        self.barrier = 0;
        self.common = ThreadClocks::default();
        self.warps.resize_with(threads.div_ceil(32) as usize, WarpOrder::default);
        for (index, warp) in (0..).zip(&mut self.warps) {
            warp.live = ALL_LANES >> (32 * index + 32u32).saturating_sub(threads);
            warp.synced = 0;
            if self.has_clocks {
                warp.forget_own();
                warp.common = ThreadClocks::default();
            }
        }
        self.has_clocks = false;
        self.has_warp_syncs = false;
    }

    #[inline]
    pub fn block(&self) -> u32 {
        self.block
    }

    /// The time of the accesses that are made now; never 0.
    #[inline]
    pub fn now(&self) -> u64 {
        self.now
    }

    #[inline]
    pub fn barrier_time(&self) -> u64 {
        self.barrier
    }

    /// Whether any thread knows more than its own past and what came before the last barrier.
    #[inline]
    pub fn has_finer_order(&self) -> bool {
        self.has_clocks | self.has_warp_syncs | !self.common.current.is_empty() | !self.common.observed.is_empty()
    }

    /// Whether all lanes of a warp know the same of other threads.
    #[inline]
    pub fn is_uniform(&self, warp: u32) -> bool {
        self.warps[warp as usize].diverged == 0
    }

    /// Whether the access that `thread` of `block` made at `time` happens before what `observer` does next.
    #[inline]
    pub fn happens_before(&self, observer: u32, block: u32, thread: u32, time: u64) -> bool {
        let warp = &self.warps[observer as usize / 32];
        let in_warp = thread / 32 == observer / 32 && time < warp.synced;
        if block == self.block && (thread == observer || time < self.barrier || in_warp) {
            return true;
        }
        self.any_clocks(observer, |clocks| clocks.current.covers(block, thread, time))
    }

    /// Whether the access was released before a flag that `observer` has read, with or without a fence after that.
    pub fn is_observed(&self, observer: u32, block: u32, thread: u32, time: u64) -> bool {
        self.any_clocks(observer, |clocks| clocks.observed.covers(block, thread, time))
    }

    /// Whether the access happens before some proxy fence that happens before what `observer` does next.
    pub fn is_proxy_fenced(&self, observer: u32, block: u32, thread: u32, time: u64) -> bool {
        self.any_clocks(observer, |clocks| clocks.current.covers(fenced_twin(block), thread, time))
    }

    /// Whether the access of another block happens before what any thread of this one does next.
    pub fn any_thread_follows(&self, block: u32, thread: u32, time: u64) -> bool {
        (0..self.warps.len() as u32).any(|warp| self.inherited(warp, ALL_LANES).current.covers(block, thread, time))
    }

    #[inline]
    fn any_clocks(&self, observer: u32, test: impl Fn(&ThreadClocks) -> bool) -> bool {
        let warp = &self.warps[observer as usize / 32];
        test(&self.common) || test(&warp.common) || warp.own_of(1 << (observer % 32)).any(test)
    }

    pub fn has_ended(&self) -> bool {
        self.warps.iter().all(|warp| warp.live == 0)
    }

    pub fn live(&self, warp: u32) -> LaneMask {
        self.warps[warp as usize].live
    }

    pub fn exit(&mut self, warp: u32, lanes: LaneMask) {
        self.warps[warp as usize].live &= !lanes;
    }

    pub fn is_everyone(&self, lanes: &[LaneMask]) -> bool {
        self.warps.iter().zip(lanes).all(|(warp, lanes)| warp.live & !lanes == 0)
    }

    /// All threads have met, and those that have exited count as having come.
    pub fn sync_block(&mut self) {
        if std::mem::take(&mut self.has_clocks) {
            for index in 0..self.warps.len() {
                self.pool_warp(index as u32);
                self.common.join(&std::mem::take(&mut self.warps[index].common));
            }
        }
        self.has_warp_syncs = false;
        self.barrier = self.tick();
    }

    pub fn sync_lanes(&mut self, warp: u32, lanes: LaneMask) {
        // A whole warp needs no clock, and a single lane has nobody to meet.
        if self.warps[warp as usize].live & !lanes == 0 {
            self.pool_warp(warp);
            self.has_warp_syncs = true;
            self.warps[warp as usize].synced = self.tick();
        } else if !lanes.is_power_of_two() {
            let pooled = self.publish(warp, lanes);
            self.update(warp, lanes, |own| own.clone_from(&pooled));
        }
    }

    /// All that these lanes know, their own past included.
    pub fn publish(&mut self, warp: u32, lanes: LaneMask) -> ThreadClocks {
        let mut published = self.gather(warp, lanes);
        let time = self.tick();
        published.current.join(&self.past(warp, lanes, time));
        published
    }

    pub fn receive(&mut self, warp: u32, lanes: LaneMask, clocks: &ThreadClocks) {
        self.update(warp, lanes, |own| own.join(clocks));
    }

    /// An acquire fence takes in what earlier atomic reads found, and a release fence saves the clock for later
    /// atomic writes.
    pub fn fence(&mut self, warp: u32, lanes: LaneMask, scope: Scope, (acquires, releases): (bool, bool)) {
        let level = level(scope);
        let diverged = self.warps[warp as usize].diverged & lanes;
        let time = self.tick();
        // Lanes with clocks of their own are taken one by one, and the rest together.
        for lanes in each_lane(diverged).map(|lane| 1 << lane).chain([lanes & !diverged]).filter(|&lanes| lanes != 0) {
            let known = self.inherited(warp, lanes);
            let mut current = known.current;
            if acquires && known.fence_acquire[..=level].iter().any(|found| !found.is_empty()) {
                for found in &known.fence_acquire[..=level] {
                    current.join(found);
                }
                self.update(warp, lanes, |own| own.current = current.clone());
            }
            if releases {
                current.join(&self.past(warp, 0, 0));
                // This fence covers all that the lanes' earlier ones did, unless those have a wider scope.
                let fences = &mut self.warps[warp as usize].fences;
                for fence in fences.iter_mut().filter(|fence| fence.level <= level) {
                    fence.lanes &= !lanes;
                }
                fences.retain(|fence| fence.lanes != 0);
                fences.push(PendingFence { lanes, level, inherited: current, time });
                self.has_clocks = true;
            }
        }
    }

    /// What an atomic write of one thread releases at each level.
    pub fn release(&mut self, thread: u32, releases: bool) -> [VectorClock; LEVELS] {
        let warp = thread / 32;
        let lane = 1 << (thread % 32);
        if !releases {
            return self.gather(warp, lane).fence_release;
        }
        let current = self.publish(warp, lane).current;
        std::array::from_fn(|_| current.clone())
    }

    /// An atomic read of these lanes has found what was released at a level.
    pub fn acquire(&mut self, warp: u32, lanes: LaneMask, level: usize, found: &VectorClock, how: Acquisition) {
        self.update(warp, lanes, |own| {
            if how == Acquisition::Acquire {
                return own.current.join(found);
            }
            own.fence_acquire[level].join(found);
            if how == Acquisition::Flag {
                own.observed.join(found);
            }
        });
    }

    /// Marks as fenced all that these lanes know of the blocks that share memory with them.
    pub fn proxy_fence(&mut self, warp: u32, lanes: LaneMask, cluster: Range<u32>) {
        let known = self.publish(warp, lanes).current;
        let mut fenced = VectorClock::default();
        for block in cluster {
            fenced.join(&known.renamed(block, fenced_twin(block)));
        }
        self.update(warp, lanes, |own| own.current.join(&fenced));
    }

    fn tick(&mut self) -> u64 {
        self.now += 1;
        self.now
    }

    /// What the lanes know of their own block without a clock.
    fn past(&self, warp: u32, lanes: LaneMask, time: u64) -> VectorClock {
        VectorClock::of_warp(
            self.block,
            self.barrier,
            warp,
            &[(ALL_LANES, self.warps[warp as usize].synced), (lanes, time)],
        )
    }

    /// The join of the block's, the warp's and these lanes' own clocks.
    fn inherited(&self, warp: u32, lanes: LaneMask) -> ThreadClocks {
        let warp = &self.warps[warp as usize];
        let mut known = self.common.clone();
        for part in std::iter::once(&warp.common).chain(warp.own_of(lanes)) {
            known.join(part);
        }
        known
    }

    /// What the lanes have received, and what their own fences have made ready for release.
    fn gather(&self, warp: u32, lanes: LaneMask) -> ThreadClocks {
        let mut known = self.inherited(warp, lanes);
        for fence in self.warps[warp as usize].fences.iter().filter(|fence| fence.lanes & lanes != 0) {
            let mut before = VectorClock::of_warp(self.block, 0, warp, &[(fence.lanes & lanes, fence.time)]);
            before.join(&fence.inherited);
            for released in &mut known.fence_release[..=fence.level] {
                released.join(&before);
            }
        }
        known
    }

    /// Joins the clocks of a warp's lanes into one, which they then share.
    fn pool_warp(&mut self, index: u32) {
        let warp = &self.warps[index as usize];
        if warp.diverged != 0 || !warp.fences.is_empty() {
            let pooled = self.gather(index, ALL_LANES);
            let warp = &mut self.warps[index as usize];
            warp.common = pooled;
            warp.forget_own();
        }
    }

    fn update(&mut self, warp: u32, lanes: LaneMask, change: impl Fn(&mut ThreadClocks)) {
        self.has_clocks = true;
        let warp = &mut self.warps[warp as usize];
        if lanes == ALL_LANES {
            return change(&mut warp.common);
        }
        warp.own.resize_with(32, ThreadClocks::default);
        warp.diverged |= lanes;
        for lane in each_lane(lanes) {
            change(&mut warp.own[lane]);
        }
    }
}
