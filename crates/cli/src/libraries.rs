//! The shared libraries that this executable carries, and their unpacking into the cache.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use softwarp_cache::{Cache, Key};

pub const SECTION: &str = "libraries";
const FRONT: &str = "front.so";

/// One row of the table in the build script.
pub struct Library {
    pub file: &'static str,
    code: &'static [u8],
    /// The empty library that goes by NVIDIA's names and loads `code`.
    front: &'static [u8],
    stands_for: &'static [&'static str],
    pub digest: &'static str,
}

include!(concat!(env!("OUT_DIR"), "/libraries.rs"));

/// Whether a running process has loaded the CPU device or the GPU's interposer.
pub fn are_loaded_in(pid: u32) -> bool {
    [CUDA.file, INTERPOSER.file].into_iter().any(|name| softwarp_os::procfs::has_mapped(pid, name))
}

impl Library {
    /// The folder that holds the library under all its names.
    pub fn unpack(&self, cache: &Cache) -> Result<PathBuf, softwarp_cache::Error> {
        let fill = |folder: &Path| self.write(folder).map_err(|reason| cache.unusable(reason));
        cache.folder_or_fill(SECTION, &Key::new().with(self.digest), fill)
    }

    fn write(&self, folder: &Path) -> io::Result<()> {
        fs::write(folder.join(self.file), self.code)?;
        fs::write(folder.join(FRONT), self.front)?;
        let mut names: Vec<_> = self.stands_for.iter().filter_map(|name| Some(name.rsplit_once('.')?.0)).collect();
        names.dedup();
        names.iter().chain(self.stands_for).try_for_each(|name| symlink(FRONT, folder.join(name)))
    }
}
