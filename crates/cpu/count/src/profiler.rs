//! The tool that the runtime runs under `softwarp profile`.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use softwarp_device::{Function, Tool};
use softwarp_findings::words::demangled;
use softwarp_ir as ir;
use softwarp_profile::instruction::Class;
use softwarp_profile::work::{Kernel, Resources};
use softwarp_profile::{Recorder, Work};
use softwarp_protocol::events::{Allocation, Listener, StreamId, WorkId, WorkInfo, WorkKind};
use softwarp_protocol::settings::Settings;
use softwarp_semantics::Launch;

use crate::instrument::instrument;
use crate::observer::LaunchCounter;
use crate::plan::Plan;

pub struct Profiler {
    recorder: Recorder,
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
    plan: Arc<Plan>,
    about: Kernel,
}

impl Profiler {
    pub fn new(settings: &Settings) -> Self {
        Self { recorder: Recorder::new(settings), kernels: Mutex::default(), running: Mutex::default() }
    }

    pub fn recorder(&self) -> &Recorder {
        &self.recorder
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

impl Tool for Profiler {
    /// A launch outside the window keeps its plain code, and its full speed.
    fn observe(&self, work: &WorkInfo<'_>, function: &Function, launch: &mut Launch) {
        if self.recorder.wants(work.id)
            && let Some(kernel) = self.instrumented(function.kernel())
        {
            let counter = LaunchCounter::new(kernel.plan.clone(), launch.grid);
            launch.kernel = kernel.code.clone();
            launch.observer = Some(Arc::new(counter.clone()));
            self.running.lock().insert(work.id, Running { kernel, counter, carveout: function.carveout() });
        }
    }
}

impl Listener for Profiler {
    fn finished(&self, work: &WorkInfo<'_>, succeeded: bool) {
        let WorkKind::Launch(launch) = &work.kind else { return };
        let Some(Running { kernel, counter, carveout }) = self.running.lock().remove(&work.id) else { return };
        let (lines, locality) = counter.finish();
        let counted = Work {
            kernel: kernel.about.clone(),
            shape: launch.into(),
            lines,
            locality,
            carveout,
            incomplete: !succeeded,
        };
        self.recorder.counted(work.id, counted, None);
    }

    fn call_started(&self, name: &'static str) {
        self.recorder.call_started(name);
    }

    fn call_finished(&self, name: &'static str, status: u32) {
        self.recorder.call_finished(name, status);
    }

    fn allocated(&self, allocation: &Allocation) {
        self.recorder.allocated(allocation);
    }

    fn freed(&self, allocation: &Allocation) {
        self.recorder.freed(allocation);
    }

    fn default_stream_created(&self, stream: StreamId) {
        // Any earlier, the program might not have registered the code that chooses the card.
        self.recorder.runs_on(|| softwarp_device::card().clone());
        self.recorder.default_stream_created(stream);
    }

    fn submitted(&self, work: &WorkInfo<'_>, after: &[WorkId]) {
        self.recorder.submitted(work, after);
    }

    fn synchronized(&self, work: &[WorkId]) {
        self.recorder.synchronized(work);
    }
}
