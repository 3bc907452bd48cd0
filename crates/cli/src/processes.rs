//! The processes of a run: the program and all its descendants, even those whose parents have ended.

use std::collections::HashSet;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::{c_int, pid_t};
use softwarp_os::procfs;

pub struct Descendants {
    /// Children that we had before the run, such as the `tee` of `softwarp check ./app 2> >(tee log)`.
    inherited: HashSet<u32>,
}

impl Descendants {
    /// From now on, an orphan among our descendants becomes our child, and not that of `init`.
    pub fn adopt() -> Self {
        // SAFETY: this request takes a plain value.
        unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
        Self { inherited: procfs::descendants(&HashSet::new()).into_iter().collect() }
    }

    /// Those that are running, parents first.
    pub fn list(&self) -> Vec<u32> {
        procfs::descendants(&self.inherited)
    }

    pub fn signal(&self, signal: c_int) {
        for pid in self.list() {
            send(pid, signal);
        }
    }

    /// Each is stopped before any is killed, so that none starts another or reacts to a death.
    pub fn kill(&self) {
        let mut stopped = HashSet::new();
        loop {
            let new: Vec<u32> = self.list().into_iter().filter(|&pid| stopped.insert(pid)).collect();
            if new.is_empty() {
                break;
            }
            for pid in new {
                send(pid, libc::SIGSTOP);
            }
        }
        for pid in stopped {
            send(pid, libc::SIGKILL);
        }
    }
}

/// A child that has ended, if there is one, and its status.
pub fn reap() -> Option<(u32, ExitStatus)> {
    let mut status = 0;
    // SAFETY: the pointer is to a live integer.
    let pid = unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG) };
    (pid > 0).then(|| (pid as u32, ExitStatus::from_raw(status)))
}

pub fn send(pid: u32, signal: c_int) {
    // SAFETY: `kill` takes plain values.
    unsafe { libc::kill(pid as pid_t, signal) };
}

/// Whether this process ignores the signal.
pub fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
