//! `softwarp nvcc`: NVIDIA's compiler, with its flags rewritten so that softwarp can run the result.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;

use anyhow::{Result, anyhow};
use softwarp_toolchain::{TARGET_VARIABLE, Target, Toolkit};

use crate::exit::Exit;
use crate::storage;

pub fn run(arguments: &[OsString]) -> Result<Exit> {
    let target = env::var(TARGET_VARIABLE).map_or(Ok(Target::CPU), |text| text.parse());
    let target = target.map_err(|error| anyhow!("{TARGET_VARIABLE}: {error}"))?;
    let cache = storage::open()?;
    let status = Toolkit::obtain(&cache)?.run(&cache, arguments, target)?;
    Ok(status.code().map(Exit::Code).or(status.signal().map(Exit::Signal)).unwrap_or(Exit::FAILURE))
}
