//! The places where NVIDIA's own headers rely on more than the memory model promises. A user can do nothing about
//! those, so they are taken as their authors meant them. They are known by their source files, never by a name.

use std::path::Path;

use softwarp_findings::Libraries;
use softwarp_ir::{Kernel, Loc};

/// The barrier of cooperative groups' tiles of several warps.
const TILE_BARRIER_FILE: &str = "cooperative_groups/details/sync.h";

/// The files in which such tiles exchange values.
const TILE_FILES: [&str; 3] =
    ["/cooperative_groups.h", "/cooperative_groups/details/reduce.h", "/cooperative_groups/details/scan.h"];

/// The folders of CCCL's headers, which a project may hold a copy of.
const CCCL_FOLDERS: [&str; 3] = ["/cub/", "/thrust/", "/libcudacxx/"];

const MEMCPY_ASYNC_FOLDER: &str = "/__memcpy_async/";

/// The library code that an instruction belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    /// A kernel of CUB or Thrust, with no line of the user's among its callers. When one that passes totals from block
    /// to block works in place, only data dependencies keep a block from overwriting what another has yet to read.
    Algorithm,
    /// A collective of a tile of several warps. It reuses its scratch memory with only shuffles in between.
    Tile,
    /// `cuda::memcpy_async`, which becomes a bulk copy where it can, and never asks its user for a proxy fence.
    MemcpyAsync,
}

pub struct LibraryFiles<'a> {
    kernel: &'a Kernel,
    /// By the number of the file: whether it is one of CCCL's, and whether it is any library's.
    is_cccl: Vec<bool>,
    is_library: Vec<bool>,
}

impl<'a> LibraryFiles<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        let mut installed = Libraries::default();
        let is_cccl = |file: &String| CCCL_FOLDERS.iter().any(|folder| file.contains(folder)) && !file.ends_with(".cu");
        Self {
            kernel,
            is_cccl: kernel.files.iter().map(is_cccl).collect(),
            is_library: kernel.files.iter().map(|file| is_cccl(file) || installed.own(Path::new(file))).collect(),
        }
    }

    pub fn library_at(&self, loc: Loc) -> Option<Library> {
        let name = |file: usize| &self.kernel.files[file];
        let innermost = files(self.kernel, loc).next()?;
        let outermost = files(self.kernel, loc).last()?;
        if self.is_cccl[outermost] && files(self.kernel, loc).all(|file| self.is_library[file]) {
            Some(Library::Algorithm)
        } else if TILE_FILES.iter().any(|ending| name(innermost).ends_with(ending)) {
            Some(Library::Tile)
        } else {
            files(self.kernel, loc).any(|file| name(file).contains(MEMCPY_ASYNC_FOLDER)).then_some(Library::MemcpyAsync)
        }
    }
}

/// Whether a shuffle is the one by which a lane that has passed a tile's barrier lets its warp pass too.
pub fn shuffle_synchronises(kernel: &Kernel, shuffle: Loc) -> bool {
    files(kernel, shuffle).any(|file| kernel.files[file].ends_with(TILE_BARRIER_FILE))
}

/// The numbers of the files of a place and its callers, innermost first.
fn files(kernel: &Kernel, loc: Loc) -> impl Iterator<Item = usize> {
    let chain = kernel.locations.inlining_chain(loc);
    chain.filter_map(|location| Some(location.file? as usize)).filter(|&file| file < kernel.files.len())
}
