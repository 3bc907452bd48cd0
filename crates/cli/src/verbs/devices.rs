//! `softwarp devices`: what a program would see, asked of the library that the program would load, and the cards.

use std::io::{self, Write};

use anyhow::Result;
use softwarp_card::{Card, Origin};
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
            let card = options.card().map_or("", |card| &card.name);
            for (name, value) in [(softwarp_protocol::settings::VARIABLE, &*settings), (softwarp_card::VARIABLE, card)]
            {
                // SAFETY: this process has one thread so far.
                unsafe { std::env::set_var(name, value) };
            }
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
    list_cards(&mut io::stdout())?;
    Ok(Exit::SUCCESS)
}

fn list_cards(out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\nThe CPU device imitates any of these cards, with --card NAME:")?;
    let mut row = |[name, capability, multiprocessors, shared, memory, figures]: [&str; 6]| {
        writeln!(out, "{name:16} {capability:>10} {multiprocessors:>15} {shared:>12} {memory:>10}  {figures}")
    };
    row(["name", "capability", "multiprocessors", "shared/block", "memory", "figures"])?;
    for card in Card::all() {
        let mark = if card.name == Card::standard().name { " (default)" } else { "" };
        let origin = if card.origin == Origin::Recorded { "recorded" } else { "published" };
        let times = if card.rates.is_some() { ", with times" } else { "" };
        row([
            &format!("{}{mark}", card.name),
            &format!("{}.{}", card.capability() / 10, card.capability() % 10),
            &card.multiprocessors().to_string(),
            &format!("{} KiB", card.max_shared_bytes() / 1024),
            &size::format(card.memory_bytes),
            &format!("{origin}{times}"),
        ])?;
    }
    Ok(())
}
