//! Decides which checks a launch gets.

use std::ops::Range;
use std::sync::Arc;

use softwarp_abi::attribute::launch::CLUSTER;
use softwarp_api_check::{Buffer, HostChecker, Mode, Piece};
use softwarp_findings::Kind;
use softwarp_rewrite::check::{Binding, BlockStorage, MAX_RACE_SITES, Shadows, TwinPlan};
use softwarp_rewrite::{Pointer, PointerSource, Survey};

use super::CheckedLaunch;
use crate::code::word_at;
use crate::device::DriverContext;
use crate::driver;

/// The largest buffer whose bytes get a bitmap, which is copied to the host after each launch.
const MAX_MAPPED_BYTES: u64 = 4 << 30;

/// The same for races between streams.
const MAX_FOOTPRINT_BYTES: u64 = 256 << 20;

pub struct Planner<'a> {
    pub survey: &'a Survey,
    /// The buffers that the survey's pointers lead to, each once.
    pub targets: Vec<PointerTarget>,
    /// For each pointer, the position of its target, or else what it holds.
    pub bindings: Vec<Result<usize, Binding>>,
    /// For each pointer, the addresses that it may reach in its target.
    pub bounds: Vec<Range<u64>>,
    /// The pieces of pools that the arguments point to.
    pub pieces: Arc<[Piece]>,
    /// Checks that were asked for and are left out, each with why.
    pub dropped: Vec<(&'static str, String)>,
    plan: TwinPlan,
}

pub struct PointerTarget {
    pub buffer: Arc<Buffer>,
    pub start: u64,
    pub length: u64,
    pub shadows: Shadows,
    /// The modes in which the kernel uses it.
    pub modes: [bool; 4],
}

/// Whether the driver knows an address, which we may not.
pub fn is_device_memory(address: u64) -> bool {
    address != 0 && driver::knows(address)
}

impl<'a> Planner<'a> {
    pub fn new(host: &HostChecker, device: &DriverContext, subject: CheckedLaunch<'a>) -> Self {
        let survey = &**subject.survey;
        let wants = |kind| host.findings.wants(kind);
        let features = survey.features;
        let cluster =
            subject.launch.attribute(CLUSTER).or(subject.ptx.outline.cluster).filter(|_| features.uses_clusters);
        // Only a state in global memory is within reach of other blocks, and knows where the launch's flags are.
        let orders_blocks = cluster.is_some() || features.has_fences || features.has_cluster_barriers;
        let is_global = orders_blocks && !features.has_unseen_order;
        let plan = TwinPlan {
            threads: subject.launch.threads(),
            reserved_shared: device.reserved_shared,
            static_shared: subject.kernel.static_shared,
            dynamic_shared: subject.launch.shared,
            // Rounded up, so that grids of about one size share a twin.
            block_bits: (subject.launch.blocks().ilog2() + 1).next_multiple_of(6).min(32),
            cluster: cluster.unwrap_or([1; 3]),
            storage: if is_global { BlockStorage::Global } else { BlockStorage::Shared },
            divisions: wants(Kind::DivisionByZero),
            pointers: Vec::new(),
            shared_races: survey.shared.race_granule.is_some() && wants(Kind::SharedRace),
            shared_definedness: survey.shared.has_loads && wants(Kind::UninitializedRead),
            local_definedness: survey.frame.is_some() && wants(Kind::UninitializedRead),
            barriers: survey.features.can_diverge && wants(Kind::BarrierDivergence),
            masks: wants(Kind::WarpMask),
        };
        let mut planner = Self {
            survey,
            targets: Vec::new(),
            bindings: Vec::new(),
            bounds: Vec::new(),
            pieces: host.pieces.of_launch(subject.work.id()),
            dropped: Vec::new(),
            plan,
        };
        for pointer in &survey.pointers {
            let address = match &pointer.source {
                PointerSource::Parameter(offset) => word_at(subject.arguments, *offset),
                PointerSource::Variable(name) => subject.ptx.address_of(name),
            };
            let binding = address.ok_or(Binding::Unknown).and_then(|address| planner.bind(host, pointer, address));
            planner.bounds.push(binding.map_or(0..0, |target| planner.bounds_of(address, target)));
            planner.bindings.push(binding);
        }
        for target in 0..planner.targets.len() {
            planner.choose_shadows(host, subject, target);
        }
        if features.is_library_scan {
            // No race there could be the user's, and the twin would take several times as long to compile.
            planner.forgo_races();
        }
        planner.drop_unsound();
        if survey.shared.has_other_reads && wants(Kind::UninitializedRead) {
            planner
                .dropped
                .push(("uninitialised shared memory", "where matrix instructions or copies read it".to_owned()));
        }
        if features.has_unfollowed_frame && wants(Kind::UninitializedRead) {
            planner.dropped.push(("uninitialised local memory", "whose writes cannot all be followed".to_owned()));
        }
        if (features.has_bulk_copies || features.has_tensor_copies) && wants(Kind::GlobalRace) {
            planner.dropped.push(("races in global memory", "where bulk copies reach it".to_owned()));
        }
        if !survey.unchecked.is_empty() {
            planner.dropped.push(("some accesses to memory", format!("those of {}", Survey::list(&survey.unchecked))));
        }
        planner
    }

    fn bind(&mut self, host: &HostChecker, pointer: &Pointer, address: u64) -> Result<usize, Binding> {
        let is_argument = matches!(pointer.source, PointerSource::Parameter(_));
        // A pointer just past one buffer may as well be the start of memory that we do not know.
        let buffer = host.buffers.pointed_to(address).filter(|buffer| buffer.holds(address));
        let Some(buffer) = buffer else {
            return Err(if is_argument && !is_device_memory(address) { Binding::Stray } else { Binding::Unknown });
        };
        let reach = host.buffers.reach(&buffer);
        let position = self.targets.iter().position(|target| target.start == reach.start).unwrap_or_else(|| {
            let start = reach.start;
            let length = reach.end - reach.start;
            self.targets.push(PointerTarget { buffer, start, length, shadows: Shadows::default(), modes: [false; 4] });
            self.targets.len() - 1
        });
        for mode in Mode::ALL {
            self.targets[position].modes[mode as usize] |= pointer.has(mode);
        }
        Ok(position)
    }

    fn bounds_of(&self, pointer: Option<u64>, target: usize) -> Range<u64> {
        let PointerTarget { start, length, .. } = self.targets[target];
        match self.pieces.iter().find(|piece| Some(piece.pointer) == pointer && length > 0) {
            Some(piece) => piece.reach.start.max(start)..piece.reach.end.min(start + length),
            None => start..start + length,
        }
    }

    /// The pointers that lead to a target.
    pub fn pointers_to(&self, target: usize) -> impl Iterator<Item = &'a Pointer> {
        let bound = self.survey.pointers.iter().zip(&self.bindings);
        bound.filter(move |(_, binding)| **binding == Ok(target)).map(|(pointer, _)| pointer)
    }

    fn choose_shadows(&mut self, host: &HostChecker, subject: CheckedLaunch, position: usize) {
        let PointerTarget { ref buffer, length, .. } = self.targets[position];
        if length == 0 {
            return;
        }
        let planes @ [writes, reads, atomics] =
            [0, 1, 2].map(|plane| self.pointers_to(position).any(|it| it.planes[plane]));
        let wants = |kind| host.findings.wants(kind);
        let can_race =
            (writes || (atomics && (reads || self.survey.features.has_block_atomics))) && wants(Kind::GlobalRace);
        let granule = self.pointers_to(position).map(|pointer| pointer.granule).min();
        let mut shadows = Shadows {
            race_granule: granule.filter(|_| can_race),
            planes: planes.map(|is_used| is_used && can_race),
            written: !buffer.is_initialised(),
            footprint: host.needs_footprint(subject.work, Some(buffer)) && length == buffer.size(),
        };
        if shadows.written && (length > MAX_MAPPED_BYTES || self.has_unseen_writes()) {
            shadows.written = false;
            buffer.assume_written();
            self.dropped.push(("uninitialised global memory", "whose writes cannot all be followed".to_owned()));
        }
        if shadows.footprint && length > MAX_FOOTPRINT_BYTES {
            shadows.footprint = false;
            self.dropped.push(("races between streams", "whose buffers are too large".to_owned()));
        }
        self.targets[position].shadows = shadows;
    }

    /// Leaves out the checks that would raise false alarms in this kernel.
    fn drop_unsound(&mut self) {
        let features = self.survey.features;
        if features.has_unseen_order {
            self.drop_races("which synchronises inside a function, or with an instruction that softwarp does not know");
        } else if features.accesses > MAX_RACE_SITES {
            self.drop_races("which has too many accesses");
        }
        if self.survey.shared.has_unseen_writes && std::mem::take(&mut self.plan.shared_definedness) {
            self.dropped.push(("uninitialised shared memory", "whose writes cannot all be followed".to_owned()));
        }
        let follows_some = self.plan.shared_races || self.targets.iter().any(|it| it.shadows != Shadows::default());
        if features.has_untraced_accesses && follows_some {
            let why = "through pointers that are read from memory or passed to a function".to_owned();
            self.dropped.push(("races and uninitialised reads", why));
        }
    }

    pub fn drop_races(&mut self, why: &str) {
        if self.checks_races() {
            self.dropped.push(("races", why.to_owned()));
        }
        self.forgo_races();
    }

    fn forgo_races(&mut self) {
        self.plan.shared_races = false;
        for target in self.targets.iter_mut() {
            target.shadows.race_granule = None;
            target.shadows.planes = [false; 3];
        }
    }

    /// Moves the shadows out of shared memory, or else gives up the check that takes the most. Returns whether it could.
    pub fn lighten(&mut self, reason: &str) -> bool {
        if self.plan.storage == BlockStorage::Shared && !self.survey.features.has_unseen_order {
            self.plan.storage = BlockStorage::Global;
            return true;
        }
        let TwinPlan { shared_races, shared_definedness, barriers, .. } = &mut self.plan;
        let checks = [
            (shared_races, "races in shared memory"),
            (shared_definedness, "uninitialised shared memory"),
            (barriers, "divergent barriers"),
        ];
        let dropped = checks.into_iter().find_map(|(is_on, name)| std::mem::take(is_on).then_some(name));
        self.dropped.extend(dropped.map(|name| (name, format!("because {reason}"))));
        dropped.is_some()
    }

    pub fn plan(&self) -> TwinPlan {
        let binding = |bound: &Result<usize, Binding>| match *bound {
            Ok(target) => Binding::Buffer(self.targets[target].shadows),
            Err(binding) => binding,
        };
        TwinPlan { pointers: self.bindings.iter().map(binding).collect(), ..self.plan.clone() }
    }

    pub fn checks_races(&self) -> bool {
        self.plan.shared_races || self.targets.iter().any(|target| target.shadows.race_granule.is_some())
    }

    pub fn needs_table(&self) -> bool {
        self.survey.features.has_untraced_accesses
            || self.survey.features.has_tensor_copies
            || self.bindings.iter().any(Result::is_err)
    }

    pub fn has_unseen_writes(&self) -> bool {
        let mut unbound = self.survey.pointers.iter().zip(&self.bindings).filter(|(_, binding)| binding.is_err());
        self.survey.features.has_unseen_writes || unbound.any(|(pointer, _)| pointer.writes())
    }
}
