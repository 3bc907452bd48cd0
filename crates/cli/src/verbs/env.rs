//! `softwarp env`: the environment of `run`, as commands for a POSIX shell.

use std::io::{self, Write};

use anyhow::Result;
use softwarp_protocol::settings::Verb;

use crate::device::Device;
use crate::environment::Environment;
use crate::exit::Exit;
use crate::options::MachineOptions;
use crate::program::Linkage;
use crate::{enclosing, storage};

pub fn run(options: &MachineOptions) -> Result<Exit> {
    let device = Device::choose(options)?;
    let tool = enclosing::tool();
    let verb = tool.as_ref().map_or(Verb::Run, |tool| tool.verb);
    let mut environment = Environment::new(&storage::open()?, options, device, verb, &Linkage::default())?;
    if let Some(tool) = tool {
        enclosing::join(tool, &mut environment.settings);
    }
    for (name, value) in environment.variables()? {
        let value = shlex::bytes::try_quote(value.as_encoded_bytes())?;
        io::stdout().write_all(&[b"export ", name.as_bytes(), b"=", &value, b"\n"].concat())?;
    }
    Ok(Exit::SUCCESS)
}
