//! `softwarp doctor`: what is installed, what is missing and how to get it. It fetches nothing.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::thread;

use anyhow::Result;
use softwarp_toolchain::{HostCompiler, Toolkit, find_clang, find_nvrtc, llvm};

use crate::device::gpu_is_present;
use crate::driver::{DRIVER, Description, describe};
use crate::exit::Exit;
use crate::storage;

enum Health {
    Present(String),
    /// Missing, but optional or fetched at first use.
    Absent(String),
    Broken(String),
}

pub fn run() -> Result<Exit> {
    let mut rows = vec![("CPU", cpu()), ("GPU", gpu()), ("C++ compiler", host_compiler())];
    match storage::open() {
        Ok(cache) => {
            let toolkit = Toolkit::find(&cache);
            let nvrtc = find_nvrtc(&cache, toolkit.as_ref().ok().and_then(Option::as_ref));
            let writable = cache.stage().map(|_| Some(cache.root().to_owned()));
            rows.extend([
                ("cache", fetchable(writable)),
                ("nvcc", fetchable(toolkit.map(|toolkit| Some(toolkit?.nvcc)))),
                ("NVRTC", fetchable(anyhow::Ok(nvrtc))),
                ("LLVM", fetchable(llvm::find(&cache))),
            ]);
        }
        Err(error) => rows.push(("cache", Health::Broken(error.to_string()))),
    }
    let no_clang = |error| Health::Absent(format!("only --compiler clang needs it: {error}"));
    rows.push(("clang", find_clang().map_or_else(no_clang, |path| Health::Present(path.display().to_string()))));

    for (name, state) in &rows {
        let (mark, text) = match state {
            Health::Present(text) => ("ok", text),
            Health::Absent(text) => ("absent", text),
            Health::Broken(text) => ("PROBLEM", text),
        };
        writeln!(io::stdout(), "{name:13}{mark:9}{text}")?;
    }
    Ok(if rows.iter().any(|(_, state)| matches!(state, Health::Broken(_))) { Exit::FAILURE } else { Exit::SUCCESS })
}

fn fetchable(found: Result<Option<PathBuf>, impl Display>) -> Health {
    match found {
        Ok(Some(path)) => Health::Present(path.display().to_string()),
        Ok(None) => Health::Absent("fetched at first use, or by `softwarp setup`".to_owned()),
        Err(error) => Health::Broken(error.to_string()),
    }
}

fn cpu() -> Health {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    Health::Present(format!("{}, {cores} threads", std::env::consts::ARCH))
}

fn gpu() -> Health {
    if !gpu_is_present() {
        return Health::Absent("programs run on the CPU".to_owned());
    }
    match describe(DRIVER) {
        Ok(gpus) => Health::Present(Vec::from_iter(gpus.into_iter().map(card)).join("; ")),
        Err(error) => Health::Broken(format!("{error:#}. Reinstall NVIDIA's driver, or use --device cpu")),
    }
}

fn card(Description { name, capability: (major, minor), cuda, .. }: Description) -> String {
    let note = if major < 8 { ", too old for its kernels to be checked or counted" } else { "" };
    format!("{name}, compute capability {major}.{minor}{note}, driver for CUDA {}.{}", cuda.0, cuda.1)
}

fn host_compiler() -> Health {
    match HostCompiler::find() {
        Ok(HostCompiler { path, version, supported }) => {
            let note = if supported { "" } else { ", newer than nvcc knows. If it fails, install g++-15 beside it" };
            Health::Present(format!("{}, version {version}{note}", path.display()))
        }
        Err(error) => Health::Broken(error.to_string()),
    }
}
