//! What can go wrong, each with its way out.

use std::io;
use std::path::{Path, PathBuf};

use crate::messages;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cache(#[from] softwarp_cache::Error),
    #[error("cannot fetch {what}: {reason}\n{advice}")]
    Fetch { what: String, reason: String, advice: String },
    #[error("cannot read {}: {reason}", shown(.path))]
    Read { path: PathBuf, reason: io::Error },
    #[error(
        "{} is in {encoding}, which softwarp and its compilers do not read. Save it as UTF-8, or convert it with \
         `iconv -f {encoding} -t UTF-8`",
        shown(.path)
    )]
    Encoding { path: PathBuf, encoding: &'static str },
    #[error(
        "`{0}` is no option for a program that is to be run, which is built into the cache. Leave it out, or give it \
         to `softwarp nvcc`"
    )]
    OtherOutput(&'static str),
    #[error("cannot start {}: {reason}", shown(.program))]
    Start { program: PathBuf, reason: io::Error },
    #[error("there is no C++ compiler on PATH. Install g++ (on Debian and Ubuntu: apt install g++)")]
    NoHostCompiler,
    #[error("there is no clang++ {oldest} or newer on PATH. Install one, or name it in SOFTWARP_CLANG")]
    NoClang { oldest: u32 },
    #[error("{0} is not the nvcc of a CUDA 12 or 13 toolkit. Correct or unset SOFTWARP_NVCC")]
    NotAToolkit(PathBuf),
    #[error("{path} is not the shared library of LLVM {oldest} or newer. Correct or unset SOFTWARP_LLVM")]
    NotLlvm { path: PathBuf, oldest: u32 },
    /// The compiler has already said why.
    #[error("{} did not compile", shown(.0))]
    Compile(PathBuf),
}

pub type Result<T> = std::result::Result<T, Error>;

fn shown(path: &Path) -> String {
    messages::printable(&path.to_string_lossy(), false)
}
