//! Whose file a piece of code came from, which decides the advice when the CPU device cannot run it.

use std::env;
use std::path::{Path, PathBuf};

use softwarp_os::loader;

/// Where the system's packages and NVIDIA's installers put their files.
const SYSTEM: [&str; 7] = ["/usr/bin", "/usr/lib", "/usr/lib64", "/lib", "/lib64", "/opt/nvidia", "/usr/local/cuda"];

/// The executable or library that holds `address`. What is in neither is the executable's doing.
pub fn file_at(address: usize) -> PathBuf {
    loader::locate(address).map(|(file, _)| file).or_else(|| env::current_exe().ok()).unwrap_or_default()
}

/// The sentence for a file that nvcc would have to build with `option`.
pub fn way_out(file: &Path, option: &str) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    if name.starts_with("python") {
        format!("If that code is yours, compile it with `softwarp nvcc` or with `{option}`; otherwise it needs a GPU")
    } else if is_prebuilt(file) {
        format!("{name} came prebuilt, so what it does needs a GPU")
    } else {
        format!("Rebuild {name} with `softwarp nvcc`, or with `nvcc {option}`")
    }
}

/// Whether it belongs to a wheel, a conda package or the system.
pub(crate) fn is_prebuilt(file: &Path) -> bool {
    let is_system = SYSTEM.iter().any(|start| file.as_os_str().as_encoded_bytes().starts_with(start.as_bytes()));
    let is_installation = |folder: &Path| {
        folder.ends_with("site-packages") || folder.ends_with("dist-packages") || folder.join("conda-meta").is_dir()
    };
    is_system || file.ancestors().any(is_installation)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_those_who_can_are_told_to_rebuild() {
        let advice = |file: &str| way_out(Path::new(file), "-cudart shared");
        assert!(advice("/home/me/build/app").starts_with("Rebuild app with `softwarp nvcc`"));
        for file in ["/v/lib/python3.12/site-packages/warp/bin/warp.so", "/usr/local/cuda-13.0/lib64/libcufft.so.12"] {
            assert!(advice(file).contains("came prebuilt") && !advice(file).contains("nvcc"), "{file}");
        }
    }
}
