//! Tells which version of CUDA the program was built against, from the libraries that it asks for.

use std::sync::LazyLock;

use softwarp_os::loader::library_names;

/// Whether the program was built against CUDA 12, where a few functions of the same name take other arguments.
pub fn is_cuda_12() -> bool {
    static IS_CUDA_12: LazyLock<bool> = LazyLock::new(|| {
        let names = library_names();
        let is_used = |library: &[u8]| names.iter().any(|name| name.as_bytes().ends_with(library));
        is_used(b"libcudart.so.12") && !is_used(b"libcudart.so.13")
    });
    *IS_CUDA_12
}
