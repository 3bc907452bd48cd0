//! How this process ends: with a status, or by the signal that ended the user's program.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub const SUCCESS: Self = Self::Code(0);
    pub const FAILURE: Self = Self::Code(softwarp_protocol::settings::FAILURE_STATUS);
    /// As `timeout` has it.
    pub const TIMED_OUT: Self = Self::Code(124);

    pub fn now(self) -> ! {
        match self {
            Self::Code(code) => std::process::exit(code),
            Self::Signal(signal) => {
                // SAFETY: these calls take plain values. The limit keeps our core dump from replacing the program's.
                unsafe {
                    libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
                    libc::signal(signal, libc::SIG_DFL);
                    libc::raise(signal);
                }
                std::process::exit(128 + signal)
            }
        }
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status.code().map(Self::Code).or(status.signal().map(Self::Signal)).unwrap_or(Self::FAILURE)
    }
}
