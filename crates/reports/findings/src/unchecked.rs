//! A process that runs under `softwarp check`, but whose settings say otherwise.

use std::sync::Once;

use softwarp_protocol::alarm::Alarm;
use softwarp_protocol::settings::{Settings, VARIABLE, Verb};

use crate::Process;

pub struct Unchecked {
    alarm: Alarm,
    reason: String,
    raised: Once,
}

impl Unchecked {
    /// `None` unless this process is one.
    pub fn detect(settings: &Settings) -> Option<Self> {
        let reason = match settings.verb {
            Verb::Check => return None,
            Verb::Profile => "runs under `softwarp profile`".to_owned(),
            Verb::Run => format!("was started without the check's {VARIABLE}. Pass that variable on"),
        };
        Some(Self { alarm: Alarm::find()?, reason, raised: Once::new() })
    }

    /// Keeps the check from passing.
    pub fn raise(&self) {
        self.raised.call_once(|| self.alarm.raise(&format!("{}, which {}", Process::current(), self.reason)));
    }
}
