//! Whether a program can come to have more than its default stream.
//!
//! Races between streams need to know which bytes each kernel touched, which costs time, and a kernel may be launched
//! before the stream that will race with it is made. So that is skipped only where the loaded code has no way to make
//! one.

use softwarp_inspect::modules;

/// How the names start of the functions that make a stream or a context, or that can find one that does.
const MAKERS: [&str; 10] = [
    "cudaStreamCreate",
    "cuStreamCreate",
    "cuCtxCreate",
    "cuGreenCtx",
    "cudaGetDriverEntryPoint",
    "cuGetProcAddress",
    "dlopen",
    "dlmopen",
    "dlsym",
    "dlvsym",
];

/// How the names end of the functions for which stream 0 is the thread's own.
const PER_THREAD: [&str; 2] = ["_ptds", "_ptsz"];

pub(crate) fn may_be_created() -> bool {
    let makes_streams = |name: &str| {
        MAKERS.iter().any(|start| name.starts_with(start)) || PER_THREAD.iter().any(|end| name.ends_with(end))
    };
    modules::loaded(makes_streams).iter().any(|module| module.is_programs() && !module.imports.is_empty())
}
