//! How this process ends: with a status, or by the signal that ended the user's program.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use softwarp_findings::Ending;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub const SUCCESS: Self = Self::Code(0);
    pub const FAILURE: Self = Self::Code(softwarp_protocol::settings::FAILURE_STATUS);
    /// As `timeout` has it.
    const TIMED_OUT: Self = Self::Code(124);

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

impl From<Ending> for Exit {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Status(status) => Self::Code(status),
            Ending::Signal(signal) => Self::Signal(signal),
            Ending::TimedOut => Self::TIMED_OUT,
        }
    }
}

pub fn ending_of(status: ExitStatus) -> Ending {
    status.signal().map_or(Ending::Status(status.code().unwrap_or_default()), Ending::Signal)
}
