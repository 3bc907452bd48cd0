//! Takes the shared libraries out of pinned conda-forge packages.

use std::env;
use std::io::{self, Cursor, Read};
use std::path::Path;

use sha2::{Digest, Sha256};
use softwarp_cache::Cache;

use super::network::Network;
use super::pip::PipSettings;
use super::progress::{announce, failure, wrong_checksum};
use crate::Result;

/// Names a mirror of the conda-forge channel.
const CHANNEL_VARIABLE: &str = "SOFTWARP_CONDA_FORGE";
const CHANNEL: &str = "https://conda.anaconda.org/conda-forge";

#[derive(Debug, Hash)]
pub(crate) struct Package {
    /// The path in the channel.
    pub file: &'static str,
    pub bytes: u64,
    pub sha256: &'static str,
}

/// Unpacks the `lib/*.so*` files of `packages` into `folder`. `advice` says how to do without.
pub(crate) fn libraries(cache: &Cache, what: &str, packages: &[Package], folder: &Path, advice: &str) -> Result<()> {
    let progress = announce(cache, &format!("{what} from conda-forge"), packages.iter().map(|p| p.bytes).sum());
    let channel = env::var(CHANNEL_VARIABLE).unwrap_or_else(|_| CHANNEL.to_owned());
    let fetch_all = || {
        let network = Network::new(&PipSettings::load())?;
        packages.iter().try_for_each(|package| {
            progress.set_message(package.file);
            let (stream, _) = network.get(&format!("{}/{}", channel.trim_end_matches('/'), package.file))?;
            let mut archive = Vec::new();
            progress.wrap_read(stream).take(package.bytes).read_to_end(&mut archive)?;
            if format!("{:x}", Sha256::digest(&archive)) != package.sha256 {
                return Err(wrong_checksum());
            }
            unpack(&archive, folder)
        })
    };
    fetch_all().map_err(|reason| failure(cache, what, reason, advice.to_owned()))
}

/// A `.conda` file is a zip archive that holds the package's files as `pkg-NAME.tar.zst`.
fn unpack(archive: &[u8], folder: &Path) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(Cursor::new(archive))?;
    for index in 0..archive.len() {
        let member = archive.by_index(index)?;
        if !member.name()?.starts_with("pkg-") {
            continue;
        }
        let tar = ruzstd::decoding::StreamingDecoder::new(member).map_err(io::Error::other)?;
        for entry in tar::Archive::new(tar).entries()? {
            let mut entry = entry?;
            let path = entry.path()?;
            if path.parent() == Some(Path::new("lib")) && path.to_string_lossy().contains(".so") {
                entry.unpack_in(folder)?;
            }
        }
    }
    Ok(())
}
