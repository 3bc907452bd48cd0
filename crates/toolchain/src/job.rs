//! One build of an executable from sources, as either compiler sees it.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use softwarp_cache::Cache;

use crate::architecture::Target;
use crate::{Error, Result, messages};

pub(crate) struct Job<'a> {
    pub cache: &'a Cache,
    /// The first source, as the user named it.
    pub source: &'a Path,
    /// The other sources, objects and options.
    pub flags: &'a [OsString],
    pub target: Target,
    pub scratch: &'a Path,
}

impl Job<'_> {
    pub fn executable(&self) -> PathBuf {
        self.scratch.join("program")
    }

    /// Where the compilers' standard output collects, which is the linker's list of its inputs.
    pub fn listing(&self) -> PathBuf {
        self.scratch.join("listing")
    }

    /// Runs a compiler, whose messages pass through to standard error.
    pub fn run(&self, compiler: &mut Command) -> Result<()> {
        let listing = File::options().create(true).append(true).open(self.listing());
        let listing = listing.map_err(|reason| self.cache.unusable(reason))?;
        let status = messages::run(compiler.env("TMPDIR", self.scratch).stdin(Stdio::null()).stdout(listing));
        let status = status.map_err(|reason| Error::Start { program: compiler.get_program().into(), reason })?;
        if status.success() { Ok(()) } else { Err(Error::Compile(self.source.to_owned())) }
    }
}
