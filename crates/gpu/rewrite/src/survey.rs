//! What a kernel does, as far as it decides which twin suits a launch.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use softwarp_analysis::KernelAnalysis;
use softwarp_analysis::memory_op::MemoryOp;
use softwarp_analysis::uses::UseGraph;
use softwarp_api_check::Mode;
use softwarp_api_check::libraries::LibraryCode;
use softwarp_findings::{Libraries, Trace};
use softwarp_ir as ir;
use softwarp_ir::intrinsic::matrix::Fragment;
use softwarp_ptx::ast::StateSpace;
use softwarp_ptx::isa::{self, Effect, Synchronization};

use crate::Result;
use crate::access::{AccessShape, Action, Space, ThreadAccess};
use crate::blind_spots::BlindSpot;
use crate::body::Op;
use crate::frame::LocalFrame;
use crate::habits::Habits;
use crate::origins::{AddressRoot, Origins};
use crate::outline::KernelOutline;
use crate::unit::{Source, Unit};

/// It holds for every launch in which the same parameters are pointers.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub(crate) origins: Origins,
    pub(crate) habits: Habits,
    pub(crate) fragments: FxHashMap<u32, Fragment>,
    /// What its accesses to global memory are traced to.
    pub pointers: Vec<Pointer>,
    pub shared: SharedUse,
    /// `None` if what it writes there cannot all be followed.
    pub frame: Option<LocalFrame>,
    pub features: Features,
    /// The instructions with accesses to memory that a checking twin does not check.
    pub unchecked: BTreeSet<String>,
    /// Those with accesses that a counting twin does not count.
    pub uncounted: BTreeSet<String>,
    pub blind_spots: BTreeSet<BlindSpot>,
}

#[derive(Clone, Debug)]
pub struct Pointer {
    pub source: PointerSource,
    /// The first instruction that uses it in each [`Mode`].
    pub uses: [Option<Trace>; 4],
    /// The size of its smallest access.
    pub granule: u32,
    /// The planes that its accesses need.
    pub planes: [bool; 3],
    pub has_read_only_loads: bool,
}

/// The accesses whose stamps replace each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plane {
    Writes,
    Reads,
    Atomics,
}

impl Plane {
    pub const ALL: [Self; 3] = [Self::Writes, Self::Reads, Self::Atomics];

    /// Reads do not conflict with each other, nor do atomic writes, so their cells have room for two threads' stamps.
    pub fn stamps(self) -> u32 {
        if self == Self::Writes { 1 } else { 2 }
    }

    pub fn cell_bytes(self) -> u32 {
        8 * self.stamps()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PointerSource {
    /// With its offset.
    Parameter(u32),
    Variable(String),
}

#[derive(Clone, Debug, Default)]
pub struct SharedUse {
    /// The size of the smallest access that can race, if there is any.
    pub race_granule: Option<u32>,
    pub planes: [bool; 3],
    /// The size of the smallest element that a thread accesses.
    pub tag_granule: Option<u32>,
    /// Whether a thread loads values from it, and whether a matrix instruction or a copy reads it.
    pub has_loads: bool,
    pub has_other_reads: bool,
    /// The largest alignment of a variable.
    pub alignment: u32,
    pub has_unseen_writes: bool,
    /// The queues of asynchronous work that use it.
    pub(crate) queues: [bool; 3],
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Features {
    /// Some access to global memory has no known root.
    pub has_untraced_accesses: bool,
    /// It may write global memory that no [`Pointer`] accounts for.
    pub has_unseen_writes: bool,
    /// It orders threads inside a function, or with an instruction that we do not know.
    pub has_unseen_order: bool,
    pub has_fences: bool,
    pub has_block_fences: bool,
    /// It has atomic accesses to global memory whose scope is one block.
    pub has_block_atomics: bool,
    pub has_warp_barriers: bool,
    pub has_named_barriers: bool,
    /// It has named barriers or mbarriers.
    pub has_barrier_objects: bool,
    pub has_cluster_barriers: bool,
    /// It names the shared memory of a cluster, or its barrier.
    pub uses_clusters: bool,
    /// Its generic addresses may lie in other blocks of the cluster.
    pub maps_generic_addresses: bool,
    /// It loads from local memory that has no tags.
    pub has_unfollowed_frame: bool,
    pub has_tensor_copies: bool,
    /// A bulk copy reads or writes global memory.
    pub has_bulk_copies: bool,
    pub prints: bool,
    /// How many barriers it has.
    pub barriers: usize,
    /// It has several barriers, each of which the whole block must reach together.
    pub can_diverge: bool,
    /// It may wait for another thread, block or kernel, or for the host.
    pub can_poll: bool,
    /// It polls, and some or all of its accesses are lines of CUB or Thrust.
    pub has_library_scan: bool,
    pub is_library_scan: bool,
    /// It reads a clock or sleeps, and so may be meant to take its time.
    pub keeps_time: bool,
    /// It changes something that cannot be put back: the heap, or a surface.
    pub is_irreversible: bool,
    pub waits_for_earlier_kernel: bool,
    pub lets_later_kernel_start: bool,
    /// How many accesses the kernel's own body has.
    pub accesses: usize,
}

impl Features {
    /// Whether it orders threads by more than `__syncthreads` and `__syncwarp`.
    pub fn has_clocks(&self) -> bool {
        self.has_fences || self.has_barrier_objects || self.has_cluster_barriers
    }
}

impl Pointer {
    pub fn has(&self, mode: Mode) -> bool {
        self.uses[mode as usize].is_some()
    }

    pub fn writes(&self) -> bool {
        self.has(Mode::Write) || self.has(Mode::AtomicWrite)
    }
}

impl Survey {
    /// Names instructions in a sentence: "`a`, `b`".
    pub fn list(names: &BTreeSet<String>) -> String {
        names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
    }

    /// `pointers` are those of the outline's words that hold an address.
    pub fn of(source: Source, outline: &KernelOutline, pointers: &[u32]) -> Result<Self> {
        let unit = Unit::gather(source)?;
        let analysis = KernelAnalysis::new(&outline.lowered.kernel, pointers);
        let origins = Origins::of(&unit, &outline.lowered, &analysis);
        let habits = Habits::of(unit.kernel(), &outline.lowered, &analysis, &origins);
        let frame = LocalFrame::of(&unit, &origins);
        let mut survey = Self { origins, habits, frame, fragments: outline.lowered.fragments(), ..Self::default() };
        for variable in unit.all_variables().filter(|variable| variable.space == StateSpace::Shared) {
            survey.shared.alignment = survey.shared.alignment.max(variable.alignment());
        }
        for body in &unit.bodies {
            let constants = body.constants();
            for op in body.ops() {
                survey.note_op(op, body.header.is_kernel);
                survey.blind_spots.extend(BlindSpot::of(op, &constants, unit.bodies.len() > 1));
                for access in &op.accesses {
                    survey.note_access(op, access, body.header.is_kernel);
                }
            }
        }
        survey.features.can_poll = polls(&outline.lowered.kernel);
        let features = &mut survey.features;
        if features.can_poll {
            let mut installed = Libraries::default();
            let accessing = unit.ops().filter(|op| !op.accesses.is_empty());
            let libraries = Vec::from_iter(accessing.map(|op| unit.library_code(op, &mut installed)));
            features.has_library_scan = libraries.contains(&Some(LibraryCode::Algorithm));
            features.is_library_scan = libraries.iter().all(|&library| library == Some(LibraryCode::Algorithm));
        }
        let mut in_functions = unit.bodies[1..].iter().flat_map(|body| body.ops()).flat_map(|op| &op.accesses);
        features.has_unseen_order |= features.has_fences && in_functions.any(ThreadAccess::is_strong);
        features.can_diverge = features.barriers > 1
            && !(features.has_unseen_order || features.has_barrier_objects || features.uses_clusters)
            && unit.ops().filter(|op| op.is_barrier()).all(|op| op.is("bar") || op.has("aligned"));
        Ok(survey)
    }

    /// The bytes of the arguments that decide which memory a launch touches and where its threads meet, unless what it
    /// reads from memory has a say in that too.
    pub fn steering_bytes(&self, arguments: &[u8]) -> Option<Vec<u8>> {
        let ranges = self.habits.steering.as_ref().filter(|_| !self.features.has_untraced_accesses)?;
        if self.features.has_tensor_copies {
            return Some(arguments.to_vec());
        }
        Some(ranges.iter().filter_map(|range| arguments.get(range.clone())).flatten().copied().collect())
    }

    /// The position in [`Self::pointers`] of a root in global memory.
    pub(crate) fn position(&self, root: &AddressRoot) -> Option<usize> {
        self.pointers.iter().position(|pointer| match (&pointer.source, root) {
            (PointerSource::Parameter(offset), AddressRoot::Parameter(wanted)) => offset == wanted,
            (PointerSource::Variable(name), AddressRoot::Global(wanted)) => name == wanted,
            _ => false,
        })
    }

    pub(crate) fn synchronises(&self, access: &ThreadAccess) -> bool {
        self.habits.synchronises(&self.origins, access)
    }

    pub(crate) fn plane(&self, access: &ThreadAccess) -> Plane {
        match (access.writes(), self.synchronises(access)) {
            (true, false) => Plane::Writes,
            (true, true) => Plane::Atomics,
            (false, _) => Plane::Reads,
        }
    }

    /// Whether an access takes part in the checks for races. The global end of a bulk copy does not, nor the source of
    /// one between two blocks.
    pub(crate) fn can_race(&self, access: &ThreadAccess) -> bool {
        match self.origins.space(access) {
            Space::Shared => !self.habits.race_free.contains(&access.instruction) && !access.goes_to_mbarrier,
            _ => !matches!(access.shape, AccessShape::Bulk(_)),
        }
    }

    fn note_op(&mut self, op: &Op, in_kernel: bool) {
        let features = &mut self.features;
        let form = op.described().map(|decoded| decoded.form);
        let is_remote = op.names_other_blocks();
        let synchronization = op.synchronization();
        // A block's state is given back where its threads leave the kernel's own body.
        let needs_state = op.orders_threads() || op.is_proxy_fence() || op.queue().is_some() || op.is("exit");
        let is_unknown = form.is_none() && (op.has_unknown_effects() || synchronization != Synchronization::None);
        features.has_unseen_order |=
            (needs_state && !in_kernel) || is_unknown || (op.has_effect(Effect::Mbarrier) && op.mbarrier.is_none());
        features.has_fences |= op.fence().is_some();
        features.has_block_fences |= op.fence().is_some_and(|fence| !fence.is_far);
        features.has_warp_barriers |= synchronization == Synchronization::WarpBarrier;
        features.has_cluster_barriers |= synchronization == Synchronization::ClusterBarrier;
        features.has_named_barriers |=
            matches!(synchronization, Synchronization::Barrier | Synchronization::Arrival) && !op.is_block_barrier();
        features.has_barrier_objects |= features.has_named_barriers || op.mbarrier.is_some();
        features.uses_clusters |= is_remote || features.has_cluster_barriers;
        features.maps_generic_addresses |= op.maps_address() && !op.has("shared::cluster");
        features.barriers += usize::from(op.is_barrier());
        features.keeps_time |= op.is("nanosleep") || op.reads_any(&["%clock", "%clock64", "%globaltimer"]);
        features.prints |= op.callee() == Some("vprintf");
        features.waits_for_earlier_kernel |= op.synchronization() == Synchronization::AwaitsPrerequisites;
        features.lets_later_kernel_start |= op.synchronization() == Synchronization::LaunchesDependents;
        features.is_irreversible |= op.has_effect(Effect::Surface) || matches!(op.callee(), Some("malloc" | "free"));

        features.has_unseen_writes |= op.may_write_unseen(isa::Space::Global) || op.has_effect(Effect::Surface);
        self.shared.has_unseen_writes |=
            op.may_write_unseen(isa::Space::Shared) || op.has_effect(Effect::Mbarrier) || is_remote;

        // The hardware keeps a tensor copy within its map, and all that it moves is counted by its other end.
        let is_tensor_copy = op.accesses.iter().any(|access| matches!(access.shape, AccessShape::Tile(_)));
        features.has_tensor_copies |= is_tensor_copy;
        let is_described = |access: &ThreadAccess| matches!(access.shape, AccessShape::Described { .. });
        if op.has_unknown_effects() || (!op.unmodelled.is_empty() && !is_tensor_copy) {
            self.uncounted.insert(op.name());
            self.unchecked.insert(op.name());
        } else if !in_kernel && op.accesses.iter().any(is_described) {
            self.unchecked.insert(op.name());
        }
    }

    fn note_access(&mut self, op: &Op, access: &ThreadAccess, in_kernel: bool) {
        self.features.accesses += usize::from(in_kernel);
        let space = self.origins.space(access);
        self.blind_spots.extend((access.is_volatile && self.synchronises(access)).then_some(BlindSpot::BesideFlag));
        self.shared.has_unseen_writes |= access.writes()
            && (space == Space::Generic || (space == Space::Shared && !(in_kernel && access.is_small())));
        // The requests of a fragment depend on its space.
        if space == Space::Generic && matches!(access.shape, AccessShape::Matrix { .. }) {
            self.uncounted.insert(op.name());
        }
        self.features.has_bulk_copies |= matches!(access.shape, AccessShape::Bulk(_)) && space != Space::Shared;
        // An atomic read is stamped only where plain reads are.
        let is_stamped = self.can_race(access) && (access.writes() || !self.synchronises(access));
        let plane = self.plane(access) as usize;
        let root = self.origins.root(access);
        let source = match (root, space) {
            (Some(AddressRoot::Parameter(offset)), _) => PointerSource::Parameter(*offset),
            (Some(AddressRoot::Global(name)), _) => PointerSource::Variable(name.clone()),
            (_, Space::Shared) => {
                self.shared.planes[plane] |= is_stamped && in_kernel;
                return self.note_shared(op, access);
            }
            (_, Space::Local) => {
                let has_tags = in_kernel && self.frame.is_some();
                self.features.has_unfollowed_frame |= !access.writes() && !has_tags;
                return;
            }
            (_, Space::Const) => return,
            (_, Space::Global | Space::Generic) => {
                self.features.has_untraced_accesses = true;
                self.features.has_unseen_writes |= access.writes();
                return;
            }
        };
        self.features.has_block_atomics |= access.has_block_scope;
        let position = root.and_then(|root| self.position(root)).unwrap_or_else(|| {
            self.pointers.push(Pointer {
                source,
                uses: Default::default(),
                granule: access.size,
                planes: [false; 3],
                has_read_only_loads: false,
            });
            self.pointers.len() - 1
        });
        let pointer = &mut self.pointers[position];
        pointer.granule = pointer.granule.min(access.size);
        pointer.planes[plane] |= is_stamped;
        pointer.has_read_only_loads |= access.is_read_only;
        pointer.uses[access.mode() as usize].get_or_insert_with(|| op.trace());
    }

    fn note_shared(&mut self, op: &Op, access: &ThreadAccess) {
        let can_race = self.can_race(access);
        let shared = &mut self.shared;
        if can_race {
            shared.race_granule = Some(shared.race_granule.map_or(access.size, |known| known.min(access.size)));
        }
        if access.is_small() {
            shared.tag_granule = Some(shared.tag_granule.map_or(access.element, |known| known.min(access.element)));
        }
        let is_plain = access.shape == AccessShape::Plain;
        shared.has_loads |= is_plain && matches!(access.action, Action::Load | Action::Atomic);
        shared.has_other_reads |= !is_plain && !access.writes();
        if let Some(queue) = op.queue().filter(|_| op.mbarrier.is_none()) {
            shared.queues[queue as usize] = true;
        }
    }
}

/// Whether global memory that another thread may change is read in a loop, or in a function, which may be called in one.
fn polls(kernel: &ir::Kernel) -> bool {
    kernel.functions.iter().any(|(func, function)| {
        let graph = UseGraph::new(function);
        let can_poll = |&inst: &ir::Inst| {
            let data = &function.insts[inst];
            let is_global = |op: MemoryOp| matches!(op.access.space, ir::Space::Global | ir::Space::Generic);
            MemoryOp::of(function, data).is_some_and(|op| op.reads() && op.is_strong() && is_global(op))
                && data.results.iter().any(|&result| !graph.users(result).is_empty())
        };
        let repeats = |block: ir::Block| func != ir::Kernel::ENTRY || graph.cfg.loop_of[block].is_some();
        function.blocks.iter().any(|(block, data)| repeats(block) && data.insts.iter().any(can_poll))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The survey of a kernel whose parameters, two pointers and a number, are in `%rd0` to `%rd2`.
    fn survey(code: &str) -> Result<Survey> {
        let text = format!(
            ".version 8.0 .target sm_90 .address_size 64
            .entry k(.param .u64 a, .param .u64 b, .param .u64 c) {{
                .reg .b64 %rd<9>; .reg .b32 %r<4>; .reg .pred %p;
                ld.param.u64 %rd0, [a]; ld.param.u64 %rd1, [b]; ld.param.u64 %rd2, [c];
                cvta.to.global.u64 %rd3, %rd0; cvta.to.global.u64 %rd4, %rd1; setp.eq.u64 %p, %rd2, 0;
                {code}
            }}"
        );
        let module = &softwarp_ptx::Module::index(text)?;
        Survey::of(Source { module, kernel: "k", addresses: &[] }, &KernelOutline::of(module, "k")?, &[0, 8])
    }

    #[test]
    fn a_store_is_traced_only_where_there_is_no_doubt() {
        let second = Some(PointerSource::Parameter(8));
        for (address, wanted) in [
            ("add.s64 %rd5, %rd2, %rd4;", second.clone()),
            ("mov.u64 %rd5, %rd4; again: add.s64 %rd5, %rd5, 4; setp.ne.u64 %p, %rd5, %rd2; @%p bra again;", second),
            ("add.s64 %rd5, %rd2, 4;", None),
            ("selp.b64 %rd5, %rd3, %rd4, %p;", None),
            ("sub.s64 %rd6, %rd4, %rd3; add.s64 %rd5, %rd3, %rd6;", None),
            ("mov.u64 %rd5, %rd4; @%p mov.u64 %rd5, %clock64;", None),
        ] {
            let survey = survey(&format!("{address} st.global.u32 [%rd5], 0;")).unwrap();
            assert_eq!(survey.features.has_unseen_writes, wanted.is_none(), "{address}");
            assert_eq!(survey.pointers.first().map(|pointer| pointer.source.clone()), wanted, "{address}");
        }
    }

    #[test]
    fn only_a_loop_that_uses_what_it_reads_polls() {
        let polls = |code| survey(code).unwrap().features.can_poll;
        assert!(polls("again: ld.volatile.global.u32 %r0, [%rd3]; setp.eq.u32 %p, %r0, 0; @%p bra again;"));
        assert!(!polls("again: atom.global.add.u32 %r0, [%rd3], 1; @%p bra again;"));
        assert!(!polls("atom.global.add.u32 %r0, [%rd3], 1; setp.eq.u32 %p, %r0, 0; @%p bra end; end: ret;"));
    }

    #[test]
    fn only_the_arguments_behind_addresses_and_branches_steer() {
        let arguments = [[1; 8], [2; 8], [3; 8]].concat();
        let steering = |code: &str| {
            let bytes =
                survey(&format!("ld.global.u32 %r0, [%rd3]; {code} end: ret;")).unwrap().steering_bytes(&arguments);
            bytes.map(|bytes| Vec::from_iter(BTreeSet::from_iter(bytes)))
        };
        assert_eq!(steering("st.global.u32 [%rd4], %r0; st.global.u64 [%rd4+8], %rd2;"), Some(vec![1, 2]));
        assert_eq!(steering("@%p st.global.u32 [%rd4], %r0;"), Some(vec![1, 2, 3]));
        for by_data in [
            "mad.wide.u32 %rd5, %r0, 4, %rd4; st.global.u32 [%rd5], 0;",
            "setp.eq.u32 %p, %r0, 0; @%p bra end; st.global.u32 [%rd4], 0;",
            "div.u32 %r1, 7, %r0; st.global.u32 [%rd4], %r1;",
            "shfl.sync.idx.b32 %r1, %r0, 0, 31, -1; mad.wide.u32 %rd5, %r1, 4, %rd4; st.global.u32 [%rd5], 0;",
            "mov.u32 %r1, %smid; mad.wide.u32 %rd5, %r1, 4, %rd4; st.global.u32 [%rd5], %r0;",
        ] {
            assert_eq!(steering(by_data), None, "{by_data}");
        }
    }

    #[test]
    fn effects_that_twins_do_not_follow_are_named() {
        let survey = survey(
            "ld.global.u32 %r0, [%rd3]; prefetch.global.L2 [%rd3]; cp.async.ca.shared.global [%r0], [%rd3], 4;
            ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%r0]; ld.shared::cluster.u32 %r0, [%r1];
            wmma.load.c.sync.aligned.row.m8n8k32.global.s32 {%r0, %r1}, [%rd3]; discard.global.L2 [%rd3], 128;",
        );
        let survey = survey.unwrap();
        assert_eq!(Survey::list(&survey.unchecked), "`discard`");
        assert_eq!(Survey::list(&survey.uncounted), "`discard`");
    }

    #[test]
    fn only_the_doubtful_form_of_an_instruction_opens_a_blind_spot() {
        use BlindSpot::{ClusterScope, NarrowMask, RelaxedArrival};
        for (doubtful, sound, spot) in [
            ("bar.warp.sync 0xffff;", "mov.u32 %r0, -1; bar.warp.sync %r0;", NarrowMask),
            ("barrier.cluster.arrive.relaxed;", "barrier.cluster.arrive;", RelaxedArrival),
            ("red.cluster.global.add.u32 [%rd3], 1;", "red.cluster.shared.add.u32 [%r0], 1;", ClusterScope),
        ] {
            assert_eq!(survey(doubtful).unwrap().blind_spots, [spot].into());
            assert_eq!(survey(sound).unwrap().blind_spots, [].into());
        }
    }

    #[test]
    fn a_frame_has_tags_only_if_every_store_to_it_is_seen() {
        let frame = |code: &str| {
            let own =
                ".local .align 4 .b8 depot[16]; mov.u64 %rd5, depot; and.b64 %rd6, %rd2, 12; add.u64 %rd5, %rd5, %rd6;
                st.local.u16 [depot], 1; ld.local.u32 %r0, [%rd5]; st.global.u32 [%rd3], %r0;";
            let survey = survey(&format!("{own} {code}")).unwrap();
            assert_eq!(survey.features.has_unfollowed_frame, survey.frame.is_none());
            survey.frame.map(|frame| (frame.bytes, frame.granule))
        };
        assert_eq!(frame(""), Some((16, 2)));
        assert_eq!(frame("ld.global.u64 %rd7, [%rd4]; st.u32 [%rd7], 0;"), None);
    }

    #[test]
    fn an_instruction_that_the_table_lacks_may_write_anything() {
        let survey = survey("st.global.tomorrow.u32 [%rd3], %r0;").unwrap();
        assert_eq!(Survey::list(&survey.unchecked), "`st.global.tomorrow.u32`");
        assert!(survey.features.has_unseen_writes && survey.shared.has_unseen_writes);
    }

    #[test]
    fn an_instruction_that_cannot_be_lowered_does_not_stop_the_analysis() {
        let survey =
            survey("tomorrow.b32 %r0, %r1; mad.wide.u32 %rd5, %r0, 4, %rd4; st.global.u32 [%rd5], 0;").unwrap();
        assert_eq!(survey.pointers[0].source, PointerSource::Parameter(8));
    }

    #[test]
    fn an_indirect_call_is_refused() {
        assert_eq!(survey("call %rd2, (), prototype;").unwrap_err(), crate::Error::Uses("function pointers"));
    }
}
