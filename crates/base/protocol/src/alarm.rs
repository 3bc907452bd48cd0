//! How a process tells `softwarp check` that it is running unchecked.
//!
//! Such a process may have lost its settings, or be unable to write a file, so the alarm needs neither. The command
//! line listens on an abstract socket that is named after its own process, and a process tries each of its ancestors.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use softwarp_os::procfs;

/// Longer messages are cut.
const MAX_MESSAGE_BYTES: usize = 4096;

/// The end that the command line holds.
pub struct Alarms(UnixDatagram);

impl Alarms {
    pub fn listen() -> io::Result<Self> {
        let socket = UnixDatagram::bind_addr(&address(std::process::id())?)?;
        socket.set_nonblocking(true)?;
        Ok(Self(socket))
    }

    /// The messages so far. The system keeps only the first few, and one is enough to fail the check.
    pub fn take(&self) -> Vec<String> {
        let mut buffer = [0; MAX_MESSAGE_BYTES];
        let receive = || {
            let length = self.0.recv(&mut buffer).ok()?;
            Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
        };
        std::iter::from_fn(receive).collect()
    }
}

/// A connection to the nearest enclosing check.
pub struct Alarm(UnixDatagram);

impl Alarm {
    /// `None` if this process does not run under `softwarp check`.
    pub fn find() -> Option<Self> {
        let socket = UnixDatagram::unbound().ok()?;
        socket.set_nonblocking(true).ok()?;
        procfs::ancestors().find(|&pid| address(pid).and_then(|address| socket.connect_addr(&address)).is_ok())?;
        Some(Self(socket))
    }

    /// Fails the check. `what` follows "not checked:".
    pub fn raise(&self, what: &str) {
        // A full queue holds other alarms, and a closed socket has no verdict left to change.
        let _ = self.0.send(what.as_bytes());
    }
}

/// The time of its start tells a process from those with its number in other containers.
fn address(pid: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("softwarp-check-{pid}-{}", procfs::start_time(pid).unwrap_or_default()))
}
