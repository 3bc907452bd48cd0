//! Builds a `.cu` file into an executable in the cache.
//!
//! The request (compiler, folder, file, flags) leads to the list of files that its last build read. The request and
//! those files' present contents then name the executable.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;
use std::{env, fs, io};

use softwarp_cache::{Cache, Key};

use crate::flags::{Flags, Target};
use crate::inputs::Inputs;
use crate::{Error, Result, Toolkit, clang};

const PROGRAMS: &str = "programs";
const INPUTS: &str = "inputs";
const LINKS: &str = "links";
/// Counts the changes to how a file is built.
const RECIPE: u32 = 2;
/// The variables that change what the compilers make.
const VARIABLES: [&str; 7] = [
    "NVCC_APPEND_FLAGS",
    "NVCC_PREPEND_FLAGS",
    "NVCC_CCBIN",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "LD_RUN_PATH",
];
/// nvcc pastes names into shell commands and into its own lists, where these characters would take effect.
const SPECIAL: &[u8] = b"\"`$\\,;\n";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compiler {
    #[default]
    Nvcc,
    Clang,
}

/// One run of a compiler.
pub(crate) struct Job<'a> {
    /// The file as the user named it.
    name: &'a Path,
    pub source: &'a Path,
    pub flags: &'a [OsString],
    pub target: Target,
    pub scratch: &'a Path,
    pub executable: &'a Path,
    /// Where the compiler lists the files that it read, as Makefile rules.
    pub rules: &'a Path,
}

impl Job<'_> {
    /// Runs a compiler, whose messages pass through to standard error.
    pub fn run(&self, command: &mut Command) -> Result<()> {
        self.run_into(command, io::stderr().into())
    }

    fn run_into(&self, command: &mut Command, output: Stdio) -> Result<()> {
        let status = command.stdin(Stdio::null()).stdout(output).status();
        let status = status.map_err(|reason| Error::Start { program: command.get_program().into(), reason })?;
        status.success().then_some(()).ok_or_else(|| Error::Compile(self.name.to_owned()))
    }
}

/// The executable for `source`, built unless the file, its headers and the flags are as they were.
pub fn build(cache: &Cache, compiler: Compiler, source: &Path, flags: &[OsString], target: Target) -> Result<PathBuf> {
    let unreadable = |reason| Error::Read { path: source.to_owned(), reason };
    let text = fs::read(source).map_err(unreadable)?;
    let program = match compiler {
        Compiler::Nvcc => Toolkit::locate_nvcc(cache)?,
        Compiler::Clang => clang::find()?,
    };
    let request = Key::new()
        .with((RECIPE, &program, target, source, flags))
        .with(env::current_dir().map_err(unreadable)?)
        .with(VARIABLES.map(env::var_os));
    let name = source.file_stem().unwrap_or("program".as_ref());
    let cached = || {
        let inputs = Inputs::from_bytes(&cache.get(INPUTS, &request)?);
        Some(cache.folder(PROGRAMS, &inputs.fingerprint(cache, &request, flags))?.join(name))
    };
    if let Some(executable) = cached() {
        return Ok(executable);
    }
    let _lock = cache.lock(&request)?;
    if let Some(executable) = cached() {
        return Ok(executable);
    }

    let scratch = cache.stage()?;
    let staging = cache.stage()?;
    let executable = scratch.path().join("program");
    let rules = scratch.path().join("rules");
    let started = SystemTime::now();
    let job =
        Job { name: source, source, flags, target, scratch: scratch.path(), executable: &executable, rules: &rules };
    match compiler {
        Compiler::Clang => clang::compile(cache, &job)?,
        Compiler::Nvcc if is_special(source) => compile_plain_copy(cache, &job, &text)?,
        Compiler::Nvcc => compile_with_nvcc(cache, &job)?,
    }
    fs::rename(&executable, staging.path().join(name)).map_err(|_| Error::Compile(source.to_owned()))?;

    let inputs = Inputs::of_build(cache, &fs::read(&rules).unwrap_or_default(), flags, [source.to_owned(), program]);
    // A file edited during the build may not be what was compiled, so that executable gets a name that no lookup finds.
    let key = match inputs.edited_since(cache, started) {
        true => request.clone().with(started),
        false => inputs.fingerprint(cache, &request, flags),
    };
    let folder = cache.commit(PROGRAMS, &key, staging)?;
    cache.put(INPUTS, &request, &inputs.to_bytes()).map_err(|reason| cache.unusable(reason))?;
    Ok(folder.join(name))
}

fn compile_with_nvcc(cache: &Cache, job: &Job) -> Result<()> {
    let toolkit = Toolkit::obtain(cache)?;
    let arguments = [&[job.source.into()], job.flags].concat();
    let nvcc = || toolkit.command(cache, &arguments, job.target);
    job.run(nvcc()?.env("TMPDIR", job.scratch).arg("-o").arg(job.executable).args(["-MD", "-MF"]).arg(job.rules))?;
    if Flags::parse(job.flags).sources().next().is_some() {
        // With several sources, each one's rule has overwritten the one before.
        let rules = fs::File::create(job.rules).map_err(|reason| cache.unusable(reason))?;
        job.run_into(nvcc()?.arg("-M"), rules.into())?;
    }
    Ok(())
}

fn is_special(source: &Path) -> bool {
    let special = |path: &Path| path.as_os_str().as_bytes().iter().any(|byte| SPECIAL.contains(byte));
    source.as_os_str().as_bytes().starts_with(b"-")
        || special(source)
        || source.canonicalize().is_ok_and(|path| special(&path))
}

/// Compiles a copy of the source under a plain name. Its lines keep their true file, and its headers are found
/// through a link to its folder, which lasts so that reports can quote them.
fn compile_plain_copy(cache: &Cache, job: &Job, text: &[u8]) -> Result<()> {
    let unusable = |reason| cache.unusable(reason);
    let source = std::path::absolute(job.source).map_err(unusable)?;
    let folder = source.parent().unwrap_or(&source);
    let fill = |entry: &Path| symlink(folder, entry.join("folder")).map_err(unusable);
    let link = cache.folder_or_fill(LINKS, &Key::new().with(folder), fill)?.join("folder");

    // ptxas cannot read a name with a double quote in it, however that is escaped.
    let has_quote = folder.as_os_str().as_bytes().contains(&b'"');
    let shown = if has_quote { link.join(source.file_name().unwrap_or_default()) } else { source.clone() };
    let escape = |&byte| format!("\\{:03o}", if byte == b'"' { b'\'' } else { byte });
    let line = format!("#line 1 \"{}\"\n", String::from_iter(shown.as_os_str().as_bytes().iter().map(escape)));
    let copy = job.scratch.join("source.cu");
    fs::write(&copy, [line.as_bytes(), text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)].concat())
        .map_err(unusable)?;
    compile_with_nvcc(cache, &Job { source: &copy, flags: &[&["-I".into(), link.into()], job.flags].concat(), ..*job })
}
