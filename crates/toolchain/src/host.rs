//! The programs that the machine already has: the search of PATH, and the C++ compiler.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::flags::split_option;
use crate::{Error, Result};

/// The newest versions that NVIDIA's headers accept.
const NEWEST_GCC: u32 = 15;
const NEWEST_CLANG: u32 = 20;
const OLDEST_GCC: u32 = 7;

/// The first executable of that name on PATH.
pub fn find_program(name: impl AsRef<OsStr>) -> Option<PathBuf> {
    programs_named(name.as_ref()).into_iter().next()
}

pub(crate) fn programs_named(name: &OsStr) -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join(name))
        .filter(|path| is_executable(path))
        .collect()
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

/// The programs that a build with these flags may run on the host's side: compilers, the assembler and the linker.
pub(crate) fn tools(flags: &[OsString]) -> Result<Vec<PathBuf>> {
    let named_by = |(index, flag): (usize, &OsString)| match split_option(flag.to_str()?) {
        ("-ccbin" | "--compiler-bindir", attached) => attached.map(OsString::from).or(flags.get(index + 1).cloned()),
        _ => None,
    };
    let compiler = match flags.iter().enumerate().filter_map(named_by).next_back().or(env::var_os("NVCC_CCBIN")) {
        Some(named) => PathBuf::from(named),
        None => HostCompiler::find()?.path,
    };
    // The name is that of a program on PATH, of a file, or of a folder.
    let mut tools = vec![compiler.join("gcc"), compiler.join("g++")];
    tools.extend([compiler.as_os_str(), "as".as_ref(), "ld".as_ref()].into_iter().filter_map(find_program));
    tools.push(compiler);
    tools.retain(|tool| is_executable(tool));
    Ok(tools)
}

pub(crate) fn major_version(compiler: &Path) -> Option<u32> {
    let output = Command::new(compiler).arg("-dumpversion").output().ok()?;
    String::from_utf8(output.stdout).ok()?.trim().split('.').next()?.parse().ok()
}

/// The C++ compiler that nvcc hands host code to.
#[derive(Debug)]
pub struct HostCompiler {
    pub path: PathBuf,
    pub version: u32,
    /// Whether NVIDIA's headers accept it without being told to.
    pub supported: bool,
}

impl HostCompiler {
    /// The default `g++`; if that is too new for nvcc, an older one or clang; failing those, the new one all the same.
    pub fn find() -> Result<Self> {
        let probe = |name: &str, newest: u32| {
            let path = find_program(name)?;
            let version = major_version(&path)?;
            Some(Self { path, version, supported: version <= newest })
        };
        let older_gcc = || (OLDEST_GCC..=NEWEST_GCC).rev().find_map(|major| probe(&format!("g++-{major}"), NEWEST_GCC));
        match probe("g++", NEWEST_GCC) {
            Some(default) if default.supported => Ok(default),
            default => older_gcc().or(default).or_else(|| probe("clang++", NEWEST_CLANG)).ok_or(Error::NoHostCompiler),
        }
    }
}
