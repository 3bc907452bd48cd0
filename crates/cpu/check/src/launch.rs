//! What all the blocks of one checked launch share.

use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use softwarp_analysis::Scopes;
use softwarp_analysis::roots::RootSet;
use softwarp_api_check::{HostChecker, Sites, Work};
use softwarp_findings::words::demangled;
use softwarp_findings::{Finding, Kind, Kinds, Role};
use softwarp_ir::layout::RESERVED_SHARED;
use softwarp_semantics::{BlockObserver, Deadlock, Launch, LaunchObserver};

use crate::observer::{BlockChecker, Cluster};
use crate::order::Flags;
use crate::shadow::{GlobalShadow, PagePool, StampLayout};
use crate::shape::{Shape, Thread};
use crate::site::Instrumented;
use crate::variants::Choice;

const FLAG_SHARDS: usize = 16;

/// How long a launch must spin, with the host waiting for it, before we stop expecting help from outside.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct LaunchChecker {
    pub host: Arc<HostChecker>,
    pub work: Arc<Work>,
    pub code: Arc<Instrumented>,
    pub kinds: Kinds,
    pub shape: Shape,
    pub scopes: Scopes,
    /// `None` if races are not checked.
    pub stamps: Option<StampLayout>,
    pub takes_footprint: bool,
    pub changes_global: bool,
    /// The bytes of a block's shared window that the kernel may use, the reserved ones included.
    pub shared_len: u32,
    pub global: GlobalShadow,
    flags: [Mutex<Flags>; FLAG_SHARDS],
    /// The clusters of which some block has yet to start.
    pub clusters: Mutex<FxHashMap<u32, Arc<Mutex<Cluster>>>>,
    pub ran_out_of_time: Once,
    pub skipped_ignored: Once,
    hears_host: bool,
    stalled_since: Mutex<Option<Instant>>,
    mistakes: Mutex<FxHashMap<Mistake, Tally>>,
}

/// A kind, and up to two sites or places, that tell the mistakes of a launch apart.
pub type Mistake = (Kind, u32, u32);

struct Tally {
    lowest: Thread,
    finding: Finding,
    /// Whether the collector took it as a new finding, whose text is then ours to improve.
    is_ours: bool,
    uncounted: u64,
}

impl LaunchChecker {
    pub fn new(host: Arc<HostChecker>, work: Arc<Work>, launch: &Launch, choice: Choice, pool: Arc<PagePool>) -> Self {
        let Choice { code, plan, scopes, hears_host } = choice;
        let checks_races = plan.kinds.contains(Kind::SharedRace) || plan.kinds.contains(Kind::GlobalRace);
        let stamps = StampLayout::new(launch.threads_per_block(), code.sites.len(), launch.blocks());
        if checks_races && stamps.is_none() {
            host.findings.gap(format!("races in `{}`, whose grid is too large", demangled(&code.kernel.name)));
        }
        Self {
            host,
            work,
            kinds: plan.kinds,
            shape: Shape::of(launch),
            scopes,
            stamps: stamps.filter(|_| checks_races),
            takes_footprint: plan.contended != RootSet::NONE,
            changes_global: plan.changing != RootSet::NONE,
            shared_len: RESERVED_SHARED + code.kernel.shared_size + launch.dynamic_shared,
            code,
            global: GlobalShadow::new(pool),
            flags: Default::default(),
            clusters: Mutex::default(),
            ran_out_of_time: Once::new(),
            skipped_ignored: Once::new(),
            hears_host,
            stalled_since: Mutex::default(),
            mistakes: Mutex::default(),
        }
    }

    pub fn flags_at(&self, address: u64) -> &Mutex<Flags> {
        &self.flags[(address / 4) as usize % FLAG_SHARDS]
    }

    /// Counts a mistake. The first is recorded at once, in case the launch never ends; the report that stands at
    /// the end is that of the lowest thread, so that it does not depend on the schedule.
    #[cold]
    pub fn report(&self, mistake: Mistake, who: Thread, count: u32, describe: impl FnOnce() -> Finding) {
        if !self.kinds.contains(mistake.0) {
            return;
        }
        let mut mistakes = self.mistakes.lock();
        if let Some(tally) = mistakes.get_mut(&mistake) {
            tally.uncounted += u64::from(count);
            if who < tally.lowest && tally.is_ours {
                (tally.lowest, tally.finding) = (who, self.complete(describe()));
            }
            return;
        }
        let finding = self.complete(describe()).times(count.into());
        let is_ours = self.host.findings.add(finding.clone());
        mistakes.insert(mistake, Tally { lowest: who, finding, is_ours, uncounted: 0 });
    }

    pub fn has_reported(&self, mistake: Mistake) -> bool {
        self.mistakes.lock().contains_key(&mistake)
    }

    fn complete(&self, finding: Finding) -> Finding {
        finding
            .label(Role::Context, self.work.site.trace(), "launched here")
            .in_kernel(&demangled(&self.code.kernel.name))
    }

    pub fn finish(&self) {
        for Tally { finding, is_ours, uncounted, .. } in std::mem::take(&mut *self.mistakes.lock()).into_values() {
            if is_ours {
                self.host.findings.reword(&finding);
            }
            self.host.findings.add(finding.times(uncounted));
            self.host.findings.save();
        }
        let footprints = self.global.finish(&self.host.buffers, &(self.code.clone() as Arc<dyn Sites>));
        if self.scopes.launches_dependents {
            self.work.let_dependents_start();
        }
        self.host.launch_touched(&self.work, footprints, self.scopes.synchronises);
    }
}

/// The launch as the machine sees it.
pub struct Watch(pub Arc<LaunchChecker>);

impl LaunchObserver for Watch {
    fn block_observer(&self) -> Box<dyn BlockObserver> {
        Box::new(BlockChecker::new(self.0.clone()))
    }

    fn is_deadlock(&self, _stall: &Deadlock) -> bool {
        let launch = &self.0;
        if !launch.kinds.contains(Kind::Deadlock) {
            return false;
        }
        if !launch.hears_host && !launch.work.has_rivals {
            return true;
        }
        let mut since = launch.stalled_since.lock();
        if !launch.host.is_only_waiting() {
            *since = None;
        }
        since.get_or_insert_with(Instant::now).elapsed() > PATIENCE
    }
}
