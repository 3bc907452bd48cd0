//! Finds the shared library of LLVM that the JIT loads: Rust's own, the system's, or else conda-forge's.

use std::env::{self, consts::ARCH};
use std::fs;
use std::path::{Path, PathBuf};

use softwarp_cache::{Cache, DOWNLOADS, Key};

use crate::fetch::conda::{self, Package};
use crate::packages::PINNED;
use crate::{Error, Result};

/// Names the library to use, or is `pinned` for the fetched one whatever is installed.
pub const VARIABLE: &str = "SOFTWARP_LLVM";
pub const OLDEST: u32 = 18;

/// The section that remembers which files were found usable.
const PROBES: &str = "probes";
const FETCHED_LIBRARY: &str = "lib/libLLVM.so.22.1";
const ADVICE: &str = "Install LLVM 18 or newer (Debian and Ubuntu: apt install libllvm19; Fedora: dnf install llvm-libs), \
                      or name its shared library in SOFTWARP_LLVM";

/// A usable library that is already on this machine.
pub fn find(cache: &Cache) -> Result<Option<PathBuf>> {
    let newest_in =
        |folders: Vec<PathBuf>| newest_first(&folders).into_iter().find(|library| is_usable(cache, library));
    let fetched = || Some(cache.folder(DOWNLOADS, &Key::new().with(PACKAGES))?.join(FETCHED_LIBRARY));
    match env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
        None => Ok(newest_in(rust_folders()).or_else(|| newest_in(system_folders())).or_else(fetched)),
        Some(value) if value == PINNED => Ok(fetched()),
        Some(value) => match Path::new(&value).canonicalize() {
            Ok(library) if is_usable(cache, &library) => Ok(Some(library)),
            _ => Err(Error::NotLlvm { path: value.into(), oldest: OLDEST }),
        },
    }
}

/// A usable library, fetched if there is none.
pub fn obtain(cache: &Cache) -> Result<PathBuf> {
    if let Some(library) = find(cache)? {
        return Ok(library);
    }
    if ARCH != "x86_64" {
        let reason = format!("no build for {ARCH} is pinned");
        return Err(Error::Fetch { what: "LLVM".to_owned(), reason, advice: ADVICE.to_owned() });
    }
    let fill = |folder: &_| conda::libraries(cache, "LLVM", PACKAGES, folder, ADVICE);
    Ok(cache.folder_or_fill(DOWNLOADS, &Key::new().with(PACKAGES), fill)?.join(FETCHED_LIBRARY))
}

fn rust_folders() -> Vec<PathBuf> {
    let rustup = env::var_os("RUSTUP_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".rustup")));
    rustup.iter().flat_map(|rustup| children(&rustup.join("toolchains"))).map(|path| path.join("lib")).collect()
}

fn system_folders() -> Vec<PathBuf> {
    let fixed = [&format!("/usr/lib/{ARCH}-linux-gnu"), "/usr/lib64", "/usr/lib", "/usr/local/lib"].map(PathBuf::from);
    fixed.into_iter().chain(env::var_os("CONDA_PREFIX").map(|prefix| Path::new(&prefix).join("lib"))).collect()
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn newest_first(folders: &[PathBuf]) -> Vec<PathBuf> {
    let versioned = |path: PathBuf| Some((major_version(path.file_name()?.to_str()?)?, path));
    let mut libraries: Vec<_> = folders.iter().flat_map(|folder| children(folder)).filter_map(versioned).collect();
    libraries.sort_unstable();
    libraries.into_iter().rev().filter(|(major, _)| *major >= OLDEST).map(|(_, path)| path).collect()
}

fn major_version(file: &str) -> Option<u32> {
    let rest = file.strip_prefix("libLLVM.so.").or_else(|| file.strip_prefix("libLLVM-"))?;
    rest.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

/// Whether the library loads, is new enough and has the C API of ORC. A yes is remembered, since loading takes time.
fn is_usable(cache: &Cache, library: &Path) -> bool {
    let Ok(metadata) = library.metadata() else { return false };
    let key = Key::new().with(library).with(metadata.len()).with(metadata.modified().ok());
    if cache.get(PROBES, &key).is_some() {
        return true;
    }
    let usable = loaded_version(library).is_some_and(|major| major >= OLDEST);
    if usable {
        // In a read-only cache the probe is simply repeated.
        let _ = cache.put(PROBES, &key, &[]);
    }
    usable
}

fn loaded_version(library: &Path) -> Option<u32> {
    let [mut major, mut minor, mut patch] = [0; 3];
    // SAFETY: LLVM's initialisers only register its options, and `LLVMGetVersion` writes three unsigned integers.
    unsafe {
        let library = libloading::Library::new(library).ok()?;
        library.get::<*const ()>(b"LLVMOrcCreateLLJIT").ok()?;
        library.get::<unsafe extern "C" fn(&mut u32, &mut u32, &mut u32)>(b"LLVMGetVersion").ok()?(
            &mut major, &mut minor, &mut patch,
        );
    }
    Some(major)
}

/// LLVM, and the libraries that it loads from its own folder.
const PACKAGES: &[Package] = &[
    Package {
        file: "linux-64/libllvm22-22.1.8-h474f4eb_3.conda",
        bytes: 44_629_067,
        sha256: "135b8b9bfed6a20cdbda657ddb4584d483203eb0e4c29e448a60d4bcc762f391",
    },
    Package {
        file: "linux-64/libxml2-16-2.15.4-hf3af7cc_1.conda",
        bytes: 569_062,
        sha256: "d1906463070c21f3215cd5de93164f31c44d5bac6ae9b5d8f5adf42b1e304039",
    },
    Package {
        file: "linux-64/icu-78.3-py310h44b86e0_2.conda",
        bytes: 14_459_115,
        sha256: "9f07834f0c546ab14d885ce0366285f61f44e326c0edd1fc63b8294e113ae432",
    },
    Package {
        file: "linux-64/libiconv-1.18-h0cb94f2_3.conda",
        bytes: 789_471,
        sha256: "f943117edb9cd4d9c61cc972eee5a34291dc55ea7a6e9e38da104995841cbcb6",
    },
    Package {
        file: "linux-64/liblzma-5.8.3-hb03c661_1.conda",
        bytes: 112_995,
        sha256: "9787df8c22a59c9a70d3e5a10db9ad663485e75e9ccc3f09bd092cb7b95e0dab",
    },
    Package {
        file: "linux-64/zstd-1.5.7-hb78ec9c_7.conda",
        bytes: 601_301,
        sha256: "47d682b9f6d6ec9eb1a6e6c3e75ea6273e899e78fb7fc59f81d39745009fbc60",
    },
    Package {
        file: "linux-64/libzlib-1.3.2-h25fd6f3_3.conda",
        bytes: 63_713,
        sha256: "eb8a0db0aa570124f7d2a93d7c7f596e3390df5e047818d873baad32985fc736",
    },
    Package {
        file: "linux-64/libstdcxx-16.2.0-h934c35e_7.conda",
        bytes: 6_615_436,
        sha256: "fa7018298629fc429971fffd6ecba3d27a7b02e4e890d6a93ea01ffebe8cb745",
    },
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_are_ranked_by_the_version_in_their_name() {
        let folder = tempfile::tempdir().unwrap();
        for file in ["libLLVM-14.so.1", "libLLVM-19.so", "libLLVM.so.22.1-rust-1.95.0", "libLLVM.so", "libLTO.so.22"] {
            fs::write(folder.path().join(file), "").unwrap();
        }
        let expected = ["libLLVM.so.22.1-rust-1.95.0", "libLLVM-19.so"].map(|file| folder.path().join(file));
        assert_eq!(newest_first(&[folder.path().to_owned()]), expected);
        assert_eq!(loaded_version(&expected[0]), None);
    }
}
