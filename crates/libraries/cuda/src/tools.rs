//! Chooses the tool that the verb asks for.

use std::sync::{Arc, LazyLock, OnceLock};

use softwarp_check::Checker;
use softwarp_device::{Tool, settings};
use softwarp_protocol::settings::{Settings, Verb};

static TOOL: LazyLock<Option<Arc<dyn Tool>>> = LazyLock::new(|| create(settings()));
static CHECKER: OnceLock<Arc<Checker>> = OnceLock::new();

fn create(settings: &'static Settings) -> Option<Arc<dyn Tool>> {
    match settings.verb {
        _ if settings.driver.is_some() => None,
        Verb::Run => None,
        Verb::Profile => Some(crate::profile::PROFILER.clone()),
        Verb::Check => Some(CHECKER.get_or_init(|| Arc::new(Checker::new(settings))).clone()),
    }
}

pub fn get() -> Option<&'static Arc<dyn Tool>> {
    TOOL.as_ref()
}

/// The tool, if it is `check`'s.
pub fn checker() -> Option<&'static Checker> {
    get().and_then(|_| CHECKER.get()).map(|checker| &**checker)
}
