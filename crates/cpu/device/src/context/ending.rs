//! Waiting for a context's work, and ending the context or the whole platform.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use softwarp_protocol::events::EXIT_GRACE;

use super::Context;
use crate::{Error, Platform, Result, capture, report};

/// How long cancelled work is given to stop when the process ends.
const STOP_TIME: Duration = Duration::from_secs(1);

impl Context {
    /// Waits for all the work of the context.
    pub fn synchronize(&self) -> Result<()> {
        self.check()?;
        capture::forbid_in(self.id)?;
        self.drain()
    }

    /// Waits for the context's work, then frees all that it owns.
    pub fn destroy(&self) {
        if !self.is_active() {
            return;
        }
        // A sticky error ends with the context.
        let _ = self.drain();
        self.generation.store(0, Ordering::Release);
        capture::abandon_in(self.id);
        let streams = std::mem::take(&mut *self.streams.lock());
        streams.close();
        self.close_legacy_stream();
        self.loaded.clear();
        self.services.reset();
        self.platform.memory.free_all_in(self.id);
        self.limits.reset();
        self.peers.lock().clear();
        self.flags.store(0, Ordering::Relaxed);
        *self.fault.lock() = None;
        self.faulted.store(false, Ordering::Release);
    }

    /// Stops the work that the program left behind, after letting it run for `grace`.
    fn abandon(&self, grace: Duration) {
        let ends = self.streams.lock().ends();
        let wait = |time| {
            let deadline = Instant::now() + time;
            ends.iter().all(|point| point.wait_until(deadline))
        };
        if !wait(grace) {
            if let Some(tool) = self.platform().tool() {
                tool.work_cancelled();
            }
            self.fail(Error::Deinitialized);
            wait(STOP_TIME);
        }
        if self.services.has_output() {
            report::note("a kernel's printf output was lost: call cudaDeviceSynchronize before the program ends");
        }
    }
}

impl Platform {
    /// Stops all work, because the process is ending. Later calls fail with [`Error::Deinitialized`].
    pub fn end(&self) {
        self.refuse_calls();
        let grace = if self.tool().is_some() { EXIT_GRACE } else { Duration::ZERO };
        for context in self.contexts() {
            context.abandon(grace);
        }
        if let Some(tool) = self.tool() {
            tool.exit();
        }
    }
}
