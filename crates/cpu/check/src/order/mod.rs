//! Happens-before among the threads of a launch, after the PTX memory model.
//!
//! Each block counts its own time, which advances whenever one of its threads lets others know of its past. Whole
//! barriers and whole-warp syncs are a single number each. Only partial barriers, fences and atomics need a
//! [`Clock`], so most kernels never make one.

mod clock;
mod flags;

use softwarp_ir::Scope;
use softwarp_semantics::{ALL_LANES, LaneMask, each_lane};

pub use clock::Clock;
pub use flags::Flags;

/// Block, cluster and device. Within a launch, the system is no wider than the device.
const LEVELS: usize = 3;

pub fn level(scope: Scope) -> usize {
    (scope as usize).min(LEVELS - 1)
}

/// What a thread knows, and hands on at a barrier.
#[derive(Clone, Default)]
pub struct Knowledge {
    /// The accesses that happen before the thread's next one.
    seen: Clock,
    /// For each level, the accesses that came before a fence, and that any atomic write now releases.
    fenced: [Clock; LEVELS],
    /// For each level, what atomic reads have found, and the next fence acquires.
    unacquired: [Clock; LEVELS],
}

impl Knowledge {
    pub fn absorb(&mut self, other: &Self) {
        self.seen.absorb(&other.seen);
        let mine = self.fenced.iter_mut().chain(&mut self.unacquired);
        for (mine, theirs) in mine.zip(other.fenced.iter().chain(&other.unacquired)) {
            mine.absorb(theirs);
        }
    }

    /// What is left of it after an arrival that releases nothing by itself.
    pub fn relaxed(self) -> Self {
        Self { seen: self.fenced[0].clone(), ..self }
    }
}

/// A fence of some lanes. Most are never followed by an atomic write, so a lane's own clock is made only then.
struct Fence {
    lanes: LaneMask,
    level: usize,
    inherited: Clock,
    time: u64,
}

#[derive(Default)]
struct Warp {
    live: LaneMask,
    /// Every lane knows of every other's accesses before this time.
    synced: u64,
    common: Knowledge,
    /// The lanes that know more than the warp does, with an entry in `own`.
    informed: LaneMask,
    own: Vec<Knowledge>,
    fences: Vec<Fence>,
}

impl Warp {
    fn own_of(&self, lanes: LaneMask) -> impl Iterator<Item = &Knowledge> {
        each_lane(lanes & self.informed).map(|lane| &self.own[lane])
    }

    fn forget_own(&mut self) {
        for lane in each_lane(std::mem::take(&mut self.informed)) {
            self.own[lane] = Knowledge::default();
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
    common: Knowledge,
    warps: Vec<Warp>,
    /// Whether any warp holds a clock or a fence.
    has_clocks: bool,
    /// Whether any warp has synchronised since the last barrier.
    has_warp_syncs: bool,
}

impl BlockOrder {
    pub fn start(&mut self, block: u32, threads: u32) {
        (self.block, self.now, self.barrier, self.common) = (block, 1, 0, Knowledge::default());
        self.warps.resize_with(threads.div_ceil(32) as usize, Warp::default);
        for (index, warp) in (0..).zip(&mut self.warps) {
            (warp.live, warp.synced) = (ALL_LANES >> (32 * index + 32u32).saturating_sub(threads), 0);
            if self.has_clocks {
                warp.forget_own();
                warp.common = Knowledge::default();
            }
        }
        (self.has_clocks, self.has_warp_syncs) = (false, false);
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
        self.has_clocks | self.has_warp_syncs | !self.common.seen.is_empty()
    }

    /// Whether all lanes of a warp know the same of other threads.
    #[inline]
    pub fn is_unanimous(&self, warp: u32) -> bool {
        self.warps[warp as usize].informed == 0
    }

    /// Whether the access that `thread` of `block` made at `time` happens before what `observer` does next.
    #[inline]
    pub fn knows(&self, observer: u32, block: u32, thread: u32, time: u64) -> bool {
        let warp = &self.warps[observer as usize / 32];
        let in_warp = thread / 32 == observer / 32 && time < warp.synced;
        if block == self.block && (thread == observer || time < self.barrier || in_warp) {
            return true;
        }
        let covers = |knowledge: &Knowledge| knowledge.seen.covers(block, thread, time);
        covers(&self.common) || covers(&warp.common) || warp.own_of(1 << (observer % 32)).any(covers)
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
                self.common.absorb(&std::mem::take(&mut self.warps[index].common));
            }
        }
        self.has_warp_syncs = false;
        self.barrier = self.tick();
    }

    pub fn sync_lanes(&mut self, warp: u32, lanes: LaneMask) {
        if self.warps[warp as usize].live & !lanes == 0 {
            self.pool_warp(warp);
            self.has_warp_syncs = true;
            self.warps[warp as usize].synced = self.tick();
        } else if !lanes.is_power_of_two() {
            let pooled = self.tell(warp, lanes);
            self.update(warp, lanes, |own| own.clone_from(&pooled));
        }
    }

    /// All that these lanes know, their own past included.
    pub fn tell(&mut self, warp: u32, lanes: LaneMask) -> Knowledge {
        let mut told = self.gather(warp, lanes);
        let time = self.tick();
        told.seen.absorb(&self.past(warp, lanes, time));
        told
    }

    pub fn learn(&mut self, warp: u32, lanes: LaneMask, knowledge: &Knowledge) {
        self.update(warp, lanes, |own| own.absorb(knowledge));
    }

    pub fn fence(&mut self, warp: u32, lanes: LaneMask, scope: Scope, (acquires, releases): (bool, bool)) {
        let level = level(scope);
        let informed = self.warps[warp as usize].informed & lanes;
        let time = self.tick();
        for lanes in each_lane(informed).map(|lane| 1 << lane).chain([lanes & !informed]).filter(|&lanes| lanes != 0) {
            let known = self.inherited(warp, lanes);
            let mut seen = known.seen;
            if acquires && known.unacquired[..=level].iter().any(|found| !found.is_empty()) {
                known.unacquired[..=level].iter().for_each(|found| seen.absorb(found));
                self.update(warp, lanes, |own| own.seen = seen.clone());
            }
            if releases {
                seen.absorb(&self.past(warp, 0, 0));
                let fences = &mut self.warps[warp as usize].fences;
                for fence in fences.iter_mut().filter(|fence| fence.level <= level) {
                    fence.lanes &= !lanes;
                }
                fences.retain(|fence| fence.lanes != 0);
                fences.push(Fence { lanes, level, inherited: seen, time });
                self.has_clocks = true;
            }
        }
    }

    /// What an atomic write of one thread releases at each level.
    pub fn release(&mut self, thread: u32, releases: bool) -> [Clock; LEVELS] {
        let warp = thread / 32;
        let lane = 1 << (thread % 32);
        if !releases {
            return self.gather(warp, lane).fenced;
        }
        let seen = self.tell(warp, lane).seen;
        std::array::from_fn(|_| seen.clone())
    }

    /// An atomic read of these lanes has found what was released at a level.
    pub fn acquire(&mut self, warp: u32, lanes: LaneMask, level: usize, found: &Clock, acquires: bool) {
        self.update(warp, lanes, |own| if acquires { &mut own.seen } else { &mut own.unacquired[level] }.absorb(found));
    }

    fn tick(&mut self) -> u64 {
        self.now += 1;
        self.now
    }

    /// What the lanes know of their own block without a clock.
    fn past(&self, warp: u32, lanes: LaneMask, time: u64) -> Clock {
        Clock::of_warp(self.block, self.barrier, warp, &[(ALL_LANES, self.warps[warp as usize].synced), (lanes, time)])
    }

    fn inherited(&self, warp: u32, lanes: LaneMask) -> Knowledge {
        let warp = &self.warps[warp as usize];
        let mut known = self.common.clone();
        for part in std::iter::once(&warp.common).chain(warp.own_of(lanes)) {
            known.absorb(part);
        }
        known
    }

    /// What the lanes have learnt, and what their own fences have made ready for release.
    fn gather(&self, warp: u32, lanes: LaneMask) -> Knowledge {
        let mut known = self.inherited(warp, lanes);
        for fence in self.warps[warp as usize].fences.iter().filter(|fence| fence.lanes & lanes != 0) {
            let mut before = Clock::of_warp(self.block, 0, warp, &[(fence.lanes & lanes, fence.time)]);
            before.absorb(&fence.inherited);
            known.fenced[..=fence.level].iter_mut().for_each(|fenced| fenced.absorb(&before));
        }
        known
    }

    fn pool_warp(&mut self, index: u32) {
        let warp = &self.warps[index as usize];
        if warp.informed != 0 || !warp.fences.is_empty() {
            let pooled = self.gather(index, ALL_LANES);
            let warp = &mut self.warps[index as usize];
            warp.common = pooled;
            warp.forget_own();
        }
    }

    fn update(&mut self, warp: u32, lanes: LaneMask, change: impl Fn(&mut Knowledge)) {
        self.has_clocks = true;
        let warp = &mut self.warps[warp as usize];
        if lanes == ALL_LANES {
            return change(&mut warp.common);
        }
        warp.own.resize_with(32, Knowledge::default);
        warp.informed |= lanes;
        for lane in each_lane(lanes) {
            change(&mut warp.own[lane]);
        }
    }
}
