//! The choice between the CPU and a GPU.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use softwarp_card::Card;
use softwarp_toolchain::Target;

use crate::driver::{DRIVER, describe};
use crate::options::{DeviceChoice, MachineOptions};

/// With the value `cpu`, makes `--device gpu` choose [`Device::Imitated`].
const DRIVER_VARIABLE: &str = "SOFTWARP_DRIVER";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Cpu,
    Gpu,
    /// The GPU's tools before the CPU device's driver, which is how they are tested without a card.
    Imitated,
}

impl Device {
    pub fn choose(options: &MachineOptions) -> Result<Self> {
        match (options.device, options.cpu_only()) {
            (DeviceChoice::Gpu, _) if env::var_os(DRIVER_VARIABLE).is_some_and(|name| name == "cpu") => {
                Ok(Self::Imitated)
            }
            (DeviceChoice::Gpu, Some(option)) => {
                bail!("{option} is for the CPU device. Leave it out, or use --device cpu")
            }
            (DeviceChoice::Gpu, None) if !gpu_is_present() => {
                bail!("there is no NVIDIA GPU with a driver here, or CUDA_VISIBLE_DEVICES hides it. Use --device cpu")
            }
            (DeviceChoice::Gpu, None) => Ok(Self::Gpu),
            (DeviceChoice::Auto, None) if gpu_is_present() => Ok(Self::Gpu),
            (DeviceChoice::Auto | DeviceChoice::Cpu, _) => Ok(Self::Cpu),
        }
    }

    /// What programs for this device are compiled for. On a GPU this starts the driver, which takes a while.
    pub fn target(self, options: &MachineOptions) -> Result<Target> {
        if self != Self::Gpu {
            return Ok(Target::cpu(options.card().unwrap_or_else(Card::standard).capability()));
        }
        let capabilities = describe(DRIVER)?.into_iter().map(|gpu| gpu.capability.0 * 10 + gpu.capability.1);
        Ok(Target { capability: capabilities.min().context("the driver sees no GPU. Use --device cpu")?, native: true })
    }
}

/// Looks for the device files of Linux or WSL, which costs nothing beside starting the driver.
pub fn gpu_is_present() -> bool {
    let hidden = env::var_os("CUDA_VISIBLE_DEVICES").is_some_and(|list| list.is_empty() || list == "-1");
    let is_card = |entry: fs::DirEntry| {
        entry
            .file_name()
            .to_str()
            .and_then(|name| name.strip_prefix("nvidia"))
            .is_some_and(|n| n.parse::<u32>().is_ok())
    };
    let in_wsl = || Path::new("/dev/dxg").exists() && Path::new("/usr/lib/wsl/lib").join(DRIVER).exists();
    !hidden && (fs::read_dir("/dev").is_ok_and(|entries| entries.flatten().any(is_card)) || in_wsl())
}
