//! Chooses the tool that the verb asks for.

use std::sync::{Arc, LazyLock, OnceLock};

use softwarp_check::Checker;
use softwarp_device::{Tool, settings};
use softwarp_findings::Unchecked;
use softwarp_protocol::events::{Allocation, Listener, WorkId, WorkInfo};
use softwarp_protocol::settings::{Settings, Verb};

static TOOL: LazyLock<Option<Arc<dyn Tool>>> = LazyLock::new(|| create(settings()));
static CHECKER: OnceLock<Arc<Checker>> = OnceLock::new();

fn create(settings: &'static Settings) -> Option<Arc<dyn Tool>> {
    if settings.verb == Verb::Check && settings.driver.is_some() {
        // This is the driver behind the interposer, whose search for leaks must pass over our records too.
        softwarp_inspect::heap::marks::start();
    }
    match settings.verb {
        _ if settings.driver.is_some() => None,
        Verb::Run => Unchecked::detect(settings).map(|unchecked| Arc::new(Bystander(unchecked)) as Arc<dyn Tool>),
        Verb::Profile => {
            Unchecked::detect(settings).inspect(Unchecked::raise);
            Some(crate::profile::PROFILER.clone())
        }
        Verb::Check => Some(CHECKER.get_or_init(|| Arc::new(Checker::new(settings))).clone()),
    }
}

/// Tells an enclosing check of work that it does not see. Merely asking about the device, as `nvidia-smi` does, is none.
struct Bystander(Unchecked);

impl Tool for Bystander {}

impl Listener for Bystander {
    fn allocated(&self, _allocation: &Allocation) {
        self.0.raise();
    }

    fn submitted(&self, _work: &WorkInfo<'_>, _after: &[WorkId]) {
        self.0.raise();
    }
}

pub fn get() -> Option<&'static Arc<dyn Tool>> {
    TOOL.as_ref()
}

/// The tool, if it is `check`'s.
pub fn checker() -> Option<&'static Checker> {
    get().and_then(|_| CHECKER.get()).map(|checker| &**checker)
}
