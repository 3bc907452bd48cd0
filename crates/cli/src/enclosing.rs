//! A softwarp that runs inside another, as when a test script under `softwarp check` calls `softwarp run`.

use softwarp_protocol::settings::{Settings, Verb};

/// The settings of the `check` or `profile` that this process is part of, if that is still going on.
pub fn tool() -> Option<Settings> {
    let settings = Settings::from_env().ok()?;
    (settings.verb != Verb::Run && settings.results.as_ref()?.is_dir()).then_some(settings)
}

/// Makes `settings` carry out the enclosing tool's job, and report to it.
pub fn join(tool: Settings, settings: &mut Settings) {
    settings.results = tool.results;
    settings.deadline = tool.deadline;
    settings.ignore = tool.ignore;
    settings.kernels = tool.kernels;
    settings.skip = tool.skip;
    settings.count = tool.count;
}
