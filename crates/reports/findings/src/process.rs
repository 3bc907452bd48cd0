//! The process in which a finding was made.

use std::{env, fmt};

use serde::{Deserialize, Serialize};

/// Commands are cut to this many characters in a sentence.
const LONGEST_SHOWN: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Where it worked when it first used CUDA, which is what relative paths start from.
    pub folder: String,
}

impl Process {
    pub fn current() -> Self {
        Self::of(std::process::id(), env::current_dir().unwrap_or_default().display().to_string())
    }

    /// A running process.
    pub fn with_id(pid: u32) -> Self {
        Self::of(pid, String::new())
    }

    fn of(pid: u32, folder: String) -> Self {
        let command = softwarp_os::procfs::command_line(pid).iter().map(|word| word.display().to_string()).collect();
        Self { pid, command, folder }
    }

    /// The command as a shell would take it.
    pub fn command_line(&self) -> String {
        shlex::try_join(self.command.iter().map(String::as_str)).unwrap_or_default()
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.command_line();
        let more = if line.chars().count() > LONGEST_SHOWN { "..." } else { "" };
        write!(f, "process {} (`{line:.LONGEST_SHOWN$}{more}`)", self.pid)
    }
}
