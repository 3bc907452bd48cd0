//! Notes in a fat binary what its build asked for, where we keep more than that.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use softwarp_cache::{Cache, Key};
use softwarp_ptx::fatbin::{self, MANIFEST_ARCHITECTURE};

const SECTION: &str = "manifests";
const FILE: &str = "manifest.ptx";

/// The options with which nvcc packs a manifest of these pairs of `arch=` and `code=`.
pub(crate) fn options(cache: &Cache, pairs: &[(String, String)]) -> Result<[OsString; 2], softwarp_cache::Error> {
    let text = fatbin::manifest(pairs);
    let write = |folder: &Path| fs::write(folder.join(FILE), &text).map_err(|reason| cache.unusable(reason));
    let folder = cache.folder_or_fill(SECTION, &Key::new().with(&text), write)?;
    // The quotes keep nvcc from splitting the value at its commas.
    let mut image = OsString::from(format!("\"--image3=kind=ptx,sm={MANIFEST_ARCHITECTURE},file="));
    image.extend([folder.join(FILE).as_os_str(), "\"".as_ref()]);
    Ok(["-Xfatbin".into(), image])
}
