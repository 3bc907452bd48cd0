//! Tells the source files of the toolkit and the system from the user's own.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// Parts of a path that mark installed code, even where the files are not on this machine.
const INSTALLED: &[&str] = &[
    "/usr/include/",
    "/usr/lib/",
    "/usr/local/cuda",
    "/include/c++/",
    "/include/cccl/",
    "/include/crt/",
    "/include/ATen/",
    "/include/c10/",
    "/include/pybind11/",
    "/include/softwarp/",
    "/include/torch/",
    "/sysdeps/",
    "/csu/",
    "/nptl/",
    "/rustc/",
    "/.cargo/registry/",
    "/site-packages/",
    "/dist-packages/",
    "/usr/local/src/conda/",
    "/feedstock_root/",
    "/Python-3.",
];

/// A folder that holds this file is a toolkit's folder of headers.
const TOOLKIT_HEADER: &str = "cuda_runtime_api.h";

/// The toolkit's and the system's source files.
#[derive(Default)]
pub struct Libraries {
    known: HashMap<PathBuf, bool>,
}

impl Libraries {
    pub fn own(&mut self, file: &Path) -> bool {
        *self.known.entry(file.to_owned()).or_insert_with(|| {
            let text = file.to_string_lossy();
            let mut folders = file.ancestors().skip(1).filter(|folder| folder.is_absolute());
            INSTALLED.iter().any(|part| text.contains(part))
                || folders.any(|folder| folder.join(TOOLKIT_HEADER).exists())
        })
    }
}
