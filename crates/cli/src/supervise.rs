//! Waits for the user's program, passes signals on to it, and stops it when its time is up.
//!
//! The program stays in our process group, so the terminal works for it as usual.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{io, thread};

use libc::c_int;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use softwarp_findings::Ending;

use crate::exit::ending_of;
use crate::processes::{self, Descendants};

/// These end the run, and go to every descendant.
const ENDING_SIGNALS: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
/// These mean what the program says, and go to it alone.
const USER_SIGNALS: [c_int; 2] = [libc::SIGUSR1, libc::SIGUSR2];
/// The time after the deadline in which running kernels say where their threads are.
const LAST_WORDS: Duration = Duration::from_millis(500);
/// The time that descendants get to clean up, once a signal has ended the program.
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(2);

struct Signal {
    number: c_int,
    /// What the terminal sends goes to the whole process group, so the program has that already.
    is_from_terminal: bool,
}

struct Supervisor {
    program: u32,
    /// The program's, once it has ended.
    status: Option<ExitStatus>,
    descendants: Descendants,
    signals: Receiver<Signal>,
    is_interrupted: bool,
}

/// Runs the program, and gives the descendants that outlive it the time to `linger`. Returns how it ended, and the
/// processes that are still running.
pub fn run(mut command: Command, timeout: Option<Duration>, linger: Duration) -> io::Result<(Ending, Vec<u32>)> {
    // SAFETY: the closure makes one system call. With it, the program ends even if we are killed outright.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
    let descendants = Descendants::adopt();
    // What `nohup` or a shell has set to be ignored stays so, for the program to inherit.
    let heard = ENDING_SIGNALS.into_iter().chain(USER_SIGNALS).filter(|&signal| !processes::is_ignored(signal));
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(heard.chain([libc::SIGCHLD]))?;
    let program = command.spawn()?.id();
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let signal =
            |info: libc::siginfo_t| Signal { number: info.si_signo, is_from_terminal: info.si_code == libc::SI_KERNEL };
        signals.forever().try_for_each(|info| sender.send(signal(info)))
    })?;

    let mut supervisor = Supervisor { program, status: None, descendants, signals: receiver, is_interrupted: false };
    supervisor.wait(timeout.map(|timeout| timeout + LAST_WORDS), |supervisor| supervisor.status.is_some());
    let Some(status) = supervisor.status else {
        eprintln!("softwarp: stopped the program at its time limit of {} s", timeout.unwrap_or_default().as_secs_f64());
        supervisor.kill();
        return Ok((Ending::TimedOut, Vec::new()));
    };
    supervisor.wait(Some(linger), |supervisor| supervisor.is_interrupted || supervisor.is_alone());
    if supervisor.is_interrupted {
        supervisor.wait(Some(TIME_TO_CLEAN_UP), Supervisor::is_alone);
        supervisor.kill();
    }
    Ok((ending_of(status), supervisor.descendants.list()))
}

impl Supervisor {
    /// Handles signals until `is_done` holds or the time is up.
    fn wait(&mut self, time: Option<Duration>, is_done: impl Fn(&Self) -> bool) {
        let start = Instant::now();
        while !is_done(self) {
            let left = time.map_or(Duration::MAX, |time| time.saturating_sub(start.elapsed()));
            let Some(signal) = self.signals.recv_timeout(left).ok() else { return };
            self.handle(&signal);
            if left.is_zero() {
                return;
            }
        }
    }

    fn handle(&mut self, signal: &Signal) {
        if ENDING_SIGNALS.contains(&signal.number) {
            self.is_interrupted = true;
            if !signal.is_from_terminal {
                self.descendants.signal(signal.number);
            }
        } else if USER_SIGNALS.contains(&signal.number) && self.status.is_none() {
            processes::send(self.program, signal.number);
        }
        self.reap();
    }

    fn reap(&mut self) {
        while let Some((pid, status)) = processes::reap() {
            if pid == self.program {
                self.status = Some(status);
            }
        }
    }

    fn is_alone(&self) -> bool {
        self.descendants.list().is_empty()
    }

    fn kill(&mut self) {
        self.descendants.kill();
        self.wait(Some(TIME_TO_CLEAN_UP), Self::is_alone);
        // A container's first process may never collect what we leave to it.
        self.reap();
    }
}
