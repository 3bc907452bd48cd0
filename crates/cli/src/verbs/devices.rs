//! `softwarp devices`: what a program would see, asked of the library that the program would load.

use std::io::{self, Write};

use anyhow::Result;
use softwarp_protocol::settings::Verb;

use crate::device::Device;
use crate::driver::{DRIVER, Description, describe};
use crate::exit::Exit;
use crate::options::MachineOptions;
use crate::{environment, libraries, size, storage};

pub fn run(options: &MachineOptions) -> Result<Exit> {
    let driver = match Device::choose(options)? {
        Device::Gpu => DRIVER.into(),
        Device::Cpu | Device::Imitated => {
            let cache = storage::open()?;
            let settings = environment::settings(&cache, options, Verb::Run).to_env()?;
            // SAFETY: this process has one thread so far.
            unsafe { std::env::set_var(softwarp_protocol::settings::VARIABLE, settings) };
            libraries::CUDA.unpack(&cache)?.join(DRIVER)
        }
    };
    for (ordinal, device) in describe(driver)?.into_iter().enumerate() {
        let Description { name, capability: (major, minor), multiprocessors, memory, .. } = device;
        let memory = size::format(memory);
        writeln!(
            io::stdout(),
            "{ordinal}: {name}, compute capability {major}.{minor}, {multiprocessors} multiprocessors, {memory}"
        )?;
    }
    Ok(Exit::SUCCESS)
}
