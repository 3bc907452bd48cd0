//! Builds source files into an executable in the cache.
//!
//! The request (compilers, folder, sources, flags) leads to the list of files that its last build read. The request
//! and those files' present state then name the executable.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

use softwarp_cache::{Cache, Key};

use crate::architecture::Target;
use crate::inputs::Inputs;
use crate::job::Job;
use crate::{Error, Result, Toolkit, clang, flags, host, source};

const PROGRAMS: &str = "programs";
const INPUTS: &str = "inputs";
/// Counts the changes to how a file is built.
const RECIPE: u32 = 4;
/// The variables that change what the compilers make. nvcc's profile reads those from `INCLUDES` on.
const VARIABLES: [&str; 14] = [
    "NVCC_CCBIN",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "LD_RUN_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "SOURCE_DATE_EPOCH",
    "INCLUDES",
    "SYSTEM_INCLUDES",
    "LIBRARIES",
    "CUDAFE_FLAGS",
    "PTXAS_FLAGS",
];
/// The options with which nvcc makes something other than an executable, or puts it elsewhere.
const OTHER_OUTPUTS: &str = "-o --output-file -c --compile -dc --device-c -dw --device-w -dlink --device-link -E \
    --preprocess -M --generate-dependencies -MM --generate-nonsystem-dependencies -MF --dependency-output -ptx --ptx \
    -cubin --cubin -fatbin --fatbin -cuda --cuda -lib --lib -shared --shared -run --run -dryrun --dryrun -V --version \
    -h --help";
/// Twice, so that GNU ld also lists the members of archives, which in a thin archive are files of their own.
const LIST_LINKED_FILES: [&str; 4] = ["-Xlinker", "--trace", "-Xlinker", "--trace"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compiler {
    #[default]
    Nvcc,
    Clang,
}

/// The executable for `source` and `flags`, which may name further sources and objects. It is built unless all that
/// the last build read is as it was.
pub fn build(cache: &Cache, compiler: Compiler, source: &Path, flags: &[OsString], target: Target) -> Result<PathBuf> {
    let unreadable = |reason| Error::Read { path: source.to_owned(), reason };
    fs::read(source).map_err(unreadable)?;
    let flags = &flags::expand(flags);
    if let Some(option) = flags::first_of(flags, &Vec::from_iter(OTHER_OUTPUTS.split_whitespace())) {
        return Err(Error::OtherOutput(option));
    }
    let mut programs = host::tools(flags)?;
    programs.push(match compiler {
        Compiler::Nvcc => Toolkit::locate_nvcc(cache)?,
        Compiler::Clang => clang::find()?,
    });
    let request = Key::new()
        .with((RECIPE, &programs, target, source, flags))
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

    source::check_encoding(source)?;
    let scratch = cache.stage()?;
    let staging = cache.stage()?;
    let started = SystemTime::now();
    let all_flags = [flags.clone(), LIST_LINKED_FILES.map(OsString::from).into()].concat();
    let job = Job { cache, source, flags: &all_flags, target, scratch: scratch.path() };
    let rules = match compiler {
        Compiler::Clang => clang::compile(&job)?,
        Compiler::Nvcc => compile_with_nvcc(&job)?,
    };
    fs::rename(job.executable(), staging.path().join(name)).map_err(|_| Error::Compile(source.to_owned()))?;

    let linked = fs::read(job.listing()).map_err(|reason| cache.unusable(reason))?;
    let inputs = Inputs::of_build(cache, &rules, &linked, flags, programs.into_iter().chain([source.to_owned()]));
    // A file edited during the build may not be what was compiled, so that executable gets a name that no lookup finds.
    let key = match inputs.edited_since(cache, started) {
        true => request.clone().with(started),
        false => inputs.fingerprint(cache, &request, flags),
    };
    let folder = cache.commit(PROGRAMS, &key, staging)?;
    cache.put(INPUTS, &request, &inputs.to_bytes()).map_err(|reason| cache.unusable(reason))?;
    Ok(folder.join(name))
}

/// Gives the Makefile rules that name what the sources include.
fn compile_with_nvcc(job: &Job) -> Result<Vec<u8>> {
    let toolkit = Toolkit::obtain(job.cache)?;
    let mut arguments = [&[job.source.into()], job.flags].concat();
    let others = flags::own_arguments(&arguments).skip(1).filter(|(_, argument)| flags::is_source(argument.as_ref()));
    let sources: Vec<_> = [0].into_iter().chain(others.map(|(index, _)| index)).collect();
    for &index in sources.iter().rev() {
        let source = Path::new(&arguments[index]);
        source::check_encoding(source)?;
        if source::needs_plain_name(source) {
            let replacement = source::plain_copy(job.cache, source, &job.scratch.join(format!("source{index}")))?;
            arguments.splice(index..=index, replacement);
        }
    }

    let rules = job.scratch.join("rules");
    let flags = toolkit.read_flags(job.cache, &arguments, job.target)?;
    let nvcc = || toolkit.command(job.cache, &flags, job.target);
    job.run(nvcc()?.arg("-o").arg(job.executable()).args(["-MD", "-MF"]).arg(&rules))?;
    if sources.len() == 1 {
        return Ok(fs::read(rules).map_err(|reason| job.cache.unusable(reason))?);
    }
    // With several sources, each one's rule has overwritten the one before.
    let listed = nvcc()?.arg("-M").env("TMPDIR", job.scratch).output();
    let listed = listed.map_err(|reason| Error::Start { program: toolkit.nvcc.clone(), reason })?;
    if listed.status.success() { Ok(listed.stdout) } else { Err(Error::Compile(job.source.to_owned())) }
}
