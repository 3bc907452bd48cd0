//! Counts a launch: swaps its kernel for the instrumented one, and collects what that counted.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use softwarp_device::Function;
use softwarp_findings::words::demangled;
use softwarp_ir as ir;
use softwarp_profile::Work;
use softwarp_profile::instruction::Class;
use softwarp_profile::work::{Kernel, Resources};
use softwarp_protocol::events::{WorkId, WorkInfo, WorkKind};
use softwarp_semantics::Launch;

use crate::instrument::instrument;
use crate::observer::LaunchCounter;
use crate::plan::CountPlan;

#[derive(Default)]
pub(crate) struct Counting {
    /// By the runtime's number for the kernel.
    kernels: Mutex<FxHashMap<u64, Arc<Instrumented>>>,
    running: Mutex<FxHashMap<WorkId, Running>>,
}

struct Running {
    kernel: Arc<Instrumented>,
    counter: LaunchCounter,
    carveout: Option<u32>,
}

struct Instrumented {
    code: Arc<ir::Kernel>,
    plan: Arc<CountPlan>,
    about: Kernel,
}

impl Counting {
    pub fn start(&self, work: &WorkInfo<'_>, function: &Function, launch: &mut Launch) {
        let Some(kernel) = self.instrumented(function.kernel()) else { return };
        let counter = LaunchCounter::new(kernel.plan.clone(), launch.grid);
        launch.kernel = kernel.code.clone();
        launch.observer = Some(Arc::new(counter.clone()));
        self.running.lock().insert(work.id, Running { kernel, counter, carveout: function.carveout() });
    }

    /// What the work did, if it is a launch that was counted.
    pub fn finish(&self, work: &WorkInfo<'_>, succeeded: bool) -> Option<Work> {
        let WorkKind::Launch(launch) = &work.kind else { return None };
        let Running { kernel, counter, carveout } = self.running.lock().remove(&work.id)?;
        let (lines, locality) = counter.finish();
        Some(Work {
            kernel: kernel.about.clone(),
            shape: launch.into(),
            lines,
            locality,
            carveout,
            incomplete: !succeeded,
        })
    }

    /// `None` only if marks take the kernel past a limit of lowering. Its launches are then reported as incomplete.
    fn instrumented(&self, kernel: &softwarp_device::Kernel) -> Option<Arc<Instrumented>> {
        if let Some(known) = self.kernels.lock().get(&kernel.id()) {
            return Some(known.clone());
        }
        let marked = kernel.library().program().ok()?.lower_marked(kernel.name(), |instruction| {
            Class::of(instruction.opcode, &instruction.modifiers, instruction.guard.is_some()).to_bits()
        });
        let mut code = marked.ok()?;
        let plan = instrument(&mut code);
        let softwarp_device::Resources { registers, barriers, spill_store_bytes, spill_load_bytes, reported, .. } =
            kernel.resources();
        let resources = reported.then_some(Resources { registers, spill_store_bytes, spill_load_bytes });
        let about = Kernel { name: demangled(kernel.name()), place: plan.start.clone(), resources, barriers };
        let new = Arc::new(Instrumented { code: Arc::new(code), plan: Arc::new(plan), about });
        Some(self.kernels.lock().entry(kernel.id()).or_insert(new).clone())
    }
}
