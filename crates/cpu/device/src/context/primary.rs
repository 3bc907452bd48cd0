//! Each device's primary context, which is active while it has users.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use softwarp_protocol::settings::MAX_DEVICES;

use super::Context;
use crate::{Device, Error, Platform, Result};

/// By the ordinal of the device.
static PRIMARIES: [Primary; MAX_DEVICES as usize] =
    [const { Primary { context: OnceLock::new(), users: Mutex::new(PrimaryUsers { retained: 0, runtime: false }) } };
        _];

struct Primary {
    context: OnceLock<Arc<Context>>,
    users: Mutex<PrimaryUsers>,
}

struct PrimaryUsers {
    retained: u32,
    /// The runtime API counts as one user, until the device is reset.
    runtime: bool,
}

impl Device {
    fn primary_slot(&self) -> &'static Primary {
        &PRIMARIES[self.ordinal() as usize]
    }

    /// The primary context, which is the same object whether or not it is active.
    pub fn primary(&'static self) -> Result<&'static Arc<Context>> {
        let platform = Platform::get()?;
        Ok(self.primary_slot().context.get_or_init(|| Context::inactive(platform, self, true)))
    }

    pub fn retain_primary(&'static self) -> Result<&'static Arc<Context>> {
        self.add_user(|users| users.retained += 1)
    }

    /// The primary context, active, for the runtime API.
    pub fn use_primary(&'static self) -> Result<&'static Arc<Context>> {
        self.add_user(|users| users.runtime = true)
    }

    fn add_user(&'static self, add: impl FnOnce(&mut PrimaryUsers)) -> Result<&'static Arc<Context>> {
        let primary = self.primary()?;
        let mut users = self.primary_slot().users.lock();
        add(&mut users);
        primary.activate();
        Ok(primary)
    }

    pub fn release_primary(&'static self) -> Result<()> {
        let mut users = self.primary_slot().users.lock();
        users.retained = users.retained.checked_sub(1).ok_or(Error::InvalidContext)?;
        if users.retained == 0 && !users.runtime {
            self.primary()?.destroy();
        }
        Ok(())
    }

    /// Destroys everything in the primary context. Its next user starts afresh.
    pub fn reset_primary(&'static self) -> Result<()> {
        let mut users = self.primary_slot().users.lock();
        users.runtime = false;
        self.primary()?.destroy();
        Ok(())
    }
}
