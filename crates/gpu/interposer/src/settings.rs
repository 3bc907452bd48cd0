//! What the command line has asked for.

use std::sync::LazyLock;

use softwarp_protocol::settings::Settings;

pub fn settings() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings::from_env().unwrap_or_default());
    &SETTINGS
}
