//! The instrumented versions of each kernel, and the choice among them for a launch.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use softwarp_analysis::roots::{Root, RootSet};
use softwarp_analysis::{KernelAnalysis, Scopes, parameter_words};
use softwarp_api_check::{Buffer, HostChecker, Work};
use softwarp_findings::Kind;
use softwarp_ir::{Kernel, Space};
use softwarp_semantics::Launch;

use crate::instrument::{CheckPlan, instrument};
use crate::peers::is_out_of_reach;
use crate::poison::{Poison, is_poisoned};
use crate::site::Instrumented;

/// After this many plans for one kernel, its launches share one that checks everything.
const MAX_PLANS: usize = 6;

/// By the address of the kernel, which its entry keeps alive.
#[derive(Default)]
pub struct Variants(Mutex<FxHashMap<usize, Arc<Mutex<KernelVariants>>>>);

struct KernelVariants {
    kernel: Arc<Kernel>,
    words: Vec<u32>,
    /// By the offsets of the words that are pointers.
    analyses: FxHashMap<Vec<u32>, (KernelAnalysis, VariantsByPlan)>,
}

type VariantsByPlan = FxHashMap<CheckPlan, Arc<Instrumented>>;

pub struct Variant {
    pub code: Arc<Instrumented>,
    pub device: u32,
    pub plan: CheckPlan,
    pub scopes: Scopes,
    /// Whether the kernel can reach memory that the host may write while it runs.
    pub may_read_host_writes: bool,
}

impl Variants {
    /// Gives the launch an instrumented kernel, and the further arguments that it takes.
    pub fn apply(
        &self,
        host: &HostChecker,
        work: &Work,
        device: u32,
        poison: Option<&Poison>,
        launch: &mut Launch,
    ) -> Variant {
        let entry = self.entry(&launch.kernel);
        let KernelVariants { kernel, words, analyses } = &mut *entry.lock();
        let pointed_to = |offset: u32| {
            let word = launch.params.get(offset as usize..)?.first_chunk()?;
            Some((offset, host.buffers.pointed_to(u64::from_le_bytes(*word))?))
        };
        let (pointers, buffers): (Vec<u32>, Vec<Arc<Buffer>>) = words.iter().copied().filter_map(pointed_to).unzip();
        let (analysis, versions) = analyses
            .entry(pointers)
            .or_insert_with_key(|pointers| (KernelAnalysis::new(kernel, pointers), FxHashMap::default()));

        let parameters =
            analysis.roots.pointers.iter().zip(&buffers).map(|(&offset, buffer)| (Root::Param(offset), buffer.clone()));
        let variables =
            kernel.variables.iter().filter(|(_, variable)| matches!(variable.space, Space::Global | Space::Const));
        let variables =
            variables.filter_map(|(var, _)| Some((Root::Var(var), host.buffers.holding(launch.addresses[var])?)));
        let reached: Vec<_> =
            parameters.chain(variables).map(|(root, buffer)| (analysis.roots.only(root), buffer)).collect();

        let mut plan = plan(host, work, poison, analysis, &reached);
        if versions.len() >= MAX_PLANS && !versions.contains_key(&plan) {
            plan = CheckPlan::general(plan.kinds);
        }
        let code = versions.entry(plan).or_insert_with(|| Arc::new(instrument(kernel, analysis, plan))).clone();
        if code.is_single_pass_scan && plan.kinds.contains(Kind::GlobalRace) {
            host.findings.gap(softwarp_api_check::libraries::SCAN_GAP);
        }

        launch.kernel = code.kernel.clone();
        launch.params.resize(code.bounds_offset as usize, 0);
        let pieces = host.pieces.of_launch(work.id());
        for (&offset, buffer) in analysis.roots.pointers.iter().zip(&buffers) {
            let argument = &launch.params[offset as usize..];
            let piece = pieces.iter().find(|piece| argument.starts_with(&piece.pointer.to_le_bytes()));
            let reach = match piece.filter(|_| !buffer.is_freed()) {
                _ if is_out_of_reach(host, device, buffer) => buffer.start()..buffer.start(),
                _ if !plan.kinds.contains(Kind::OutOfBounds) && !buffer.is_freed() => 0..u64::MAX,
                Some(piece) => piece.reach.clone(),
                None => host.buffers.reach(buffer),
            };
            launch.params.extend([reach.start, reach.end - reach.start].into_iter().flat_map(u64::to_le_bytes));
        }
        let may_read_host_writes = analysis.read.meets(RootSet::UNKNOWN)
            || reached.iter().any(|(_, buffer)| buffer.allocation.kind.is_host_visible());
        Variant { code, device, plan, scopes: analysis.scopes, may_read_host_writes }
    }

    fn entry(&self, kernel: &Arc<Kernel>) -> Arc<Mutex<KernelVariants>> {
        let new = || KernelVariants {
            kernel: kernel.clone(),
            words: parameter_words(kernel),
            analyses: FxHashMap::default(),
        };
        self.0.lock().entry(Arc::as_ptr(kernel) as usize).or_insert_with(|| Arc::new(Mutex::new(new()))).clone()
    }
}

fn plan(
    host: &HostChecker,
    work: &Work,
    poison: Option<&Poison>,
    analysis: &KernelAnalysis,
    reached: &[(RootSet, Arc<Buffer>)],
) -> CheckPlan {
    let kinds = host.findings.kinds();
    let roots_where = |test: &dyn Fn(RootSet, &Buffer) -> bool| {
        reached.iter().filter(|(root, buffer)| test(*root, buffer)).fold(RootSet::NONE, |all, (root, _)| all | *root)
    };
    let unknown_if = |condition| if condition { RootSet::UNKNOWN } else { RootSet::NONE };

    // Two arguments may point into one buffer, and so may one with a pointer that the kernel loads.
    let written_buffers: Vec<&Buffer> =
        reached.iter().filter(|(root, _)| root.meets(analysis.written)).map(|(_, buffer)| &**buffer).collect();
    let written = match analysis.written.meets(RootSet::UNKNOWN) {
        true => RootSet::ALL,
        false => {
            let is_written = |_, buffer: &Buffer| written_buffers.iter().any(|&other| std::ptr::eq(other, buffer));
            roots_where(&is_written) | analysis.written | unknown_if(analysis.written != RootSet::NONE)
        }
    };
    let contended = roots_where(&|_, buffer| host.needs_footprint(work, Some(buffer)))
        | unknown_if(host.needs_footprint(work, None));
    let has_poison = |buffer: &Buffer| {
        is_poisoned(&buffer.allocation) && !buffer.is_freed() && poison.is_some_and(|poison| poison.is_left_in(buffer))
    };
    let unwritten =
        roots_where(&|root, buffer| root.meets(analysis.read) && (!buffer.is_initialised() || has_poison(buffer)))
            | RootSet::UNKNOWN;
    let may_be_stale = kinds.contains(Kind::ReadOnlyLoad) && written.meets(analysis.read_only);
    CheckPlan {
        kinds,
        written: if kinds.contains(Kind::GlobalRace) || may_be_stale { written } else { RootSet::NONE },
        contended,
        unwritten,
    }
}
