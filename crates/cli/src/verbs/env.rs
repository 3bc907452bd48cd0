//! `softwarp env`: the environment of `run`, as commands for a POSIX shell.

use std::io::{self, Write};

use anyhow::Result;
use softwarp_protocol::settings::Verb;

use crate::device::Device;
use crate::environment::Environment;
use crate::exit::Exit;
use crate::options::MachineOptions;
use crate::program::Linkage;
use crate::storage;

pub fn run(options: &MachineOptions) -> Result<Exit> {
    let device = Device::choose(options)?;
    let environment = Environment::new(&storage::open()?, options, device, Verb::Run, &Linkage::default())?;
    for (name, value) in environment.variables()? {
        let value = shlex::bytes::try_quote(value.as_encoded_bytes())?;
        io::stdout().write_all(&[b"export ", name.as_bytes(), b"=", &value, b"\n"].concat())?;
    }
    Ok(Exit::SUCCESS)
}
