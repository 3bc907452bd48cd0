//! Carries the layer that gives a CPU build of PyTorch a `cuda` device.
//!
//! The layer is the folder `layer`, and none of it is Rust. On `PYTHONPATH`, its `sitecustomize.py` waits for
//! `import torch`. `softwarp_torch` then compiles `backend` for that PyTorch and loads it, and lets extensions build
//! against `include`. Besides the CUDA runtime, the backend uses only the functions in `softwarp-cuda`'s `tensors`.

#![forbid(unsafe_code)]

use std::path::{Path, PathBuf};
use std::{fs, io};

use softwarp_cache::{Cache, Error, Key};

const SECTION: &str = "pytorch";

macro_rules! layer_files {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../layer/", $path)))),*] };
}

/// The path and text of each file.
const FILES: &[(&str, &str)] = layer_files![
    "sitecustomize.py",
    "softwarp_torch/__init__.py",
    "softwarp_torch/bindings.py",
    "softwarp_torch/build.py",
    "softwarp_torch/extensions.py",
    "softwarp_torch/native.py",
    "softwarp_torch/operators.py",
    "backend/backend.cpp",
    "backend/device.h",
    "backend/generator.h",
    "backend/memory.h",
    "backend/operators.h",
    "backend/softwarp.h",
    "backend/stable.h",
    "include/softwarp/aten_cuda.h",
    "include/softwarp/c10_cuda.h",
];

/// The folder to put on `PYTHONPATH`. The layer keeps what it compiles beside it.
pub fn unpack(cache: &Cache) -> Result<PathBuf, Error> {
    let fill = |folder: &Path| write(folder).map_err(|reason| cache.unusable(reason));
    cache.folder_or_fill(SECTION, &Key::new().with(FILES), fill)
}

fn write(folder: &Path) -> io::Result<()> {
    FILES.iter().try_for_each(|(name, text)| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        if name.ends_with(".py") {
            // A file in the way keeps Python from adding bytecode, which the cache would take for damage.
            fs::write(path.with_file_name("__pycache__"), "")?;
        }
        fs::write(path, text)
    })
}
