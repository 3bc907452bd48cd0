//! What the command line has decided for this run.

use std::sync::LazyLock;

use softwarp_cache::Cache;
use softwarp_protocol::settings::{Settings, VARIABLE};

use crate::host;

pub fn settings() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
        Settings::from_env().unwrap_or_else(|error| {
            host::print_error(&format!("softwarp: ignoring {VARIABLE}, which is malformed: {error}\n"));
            Settings::default()
        })
    });
    &SETTINGS
}

pub fn cache() -> Option<&'static Cache> {
    // The command line has opened the same cache, and has said so if it is unusable.
    static CACHE: LazyLock<Option<Cache>> = LazyLock::new(|| Cache::open(settings().cache.as_ref()?).ok());
    CACHE.as_ref()
}
