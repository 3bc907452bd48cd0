//! A disposable store on disk that many processes share.
//!
//! Entries appear atomically and carry a checksum, so a killed writer or a damaged file costs only a rebuild. The
//! cache holds code that gets executed, so one that other users can write is refused.

#![forbid(unsafe_code)]

mod folder;
mod key;
mod usage;

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

pub use key::Key;
pub use usage::Usage;

/// The section for what came over the network. The size limit spares it, so that working offline stays possible.
pub const DOWNLOADS: &str = "downloads";

/// The folder under the root that holds this layout. Another layout gets another name.
const LAYOUT: &str = "v1";
const STAGING: &str = "staging";
const CHECKSUM_BYTES: usize = 32;
/// An entry's time says when it was last used, to within this much.
const USE_PRECISION: Duration = Duration::from_secs(10 * 60);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the cache at {path}: {reason}. Set SOFTWARP_CACHE to a writable folder with free space")]
    Unusable { path: PathBuf, reason: io::Error },
    #[error(
        "other users can write the cache at {0}, and it holds code that gets executed. \
         Run `chmod go-w` on it, or set SOFTWARP_CACHE to a folder of your own"
    )]
    Shared(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Cache {
    root: PathBuf,
}

impl Cache {
    /// Where the user's cache belongs, unless there is neither a setting nor a home folder.
    pub fn user_root() -> Option<PathBuf> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let shared = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        variable("SOFTWARP_CACHE").or_else(|| Some(shared()?.join("softwarp")))
    }

    /// Opens the cache at `root`, creating it if need be.
    pub fn open(root: impl AsRef<Path>) -> Result<Self, Error> {
        let unusable = |reason| Error::Unusable { path: root.as_ref().to_owned(), reason };
        let root = std::path::absolute(root.as_ref()).map_err(unusable)?;
        for folder in [&root, &root.join(LAYOUT)] {
            create_private(folder).map_err(unusable)?;
            if others_can_write(&fs::metadata(folder).map_err(unusable)?) {
                return Err(Error::Shared(folder.clone()));
            }
        }
        Ok(Self { root })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The bytes stored under `key`, unless they are absent or damaged.
    pub fn get(&self, section: &str, key: &Key) -> Option<Vec<u8>> {
        let path = self.location(section, key);
        let mut bytes = fs::read(&path).ok()?;
        mark_used(&path);
        let checksum = bytes.split_off(bytes.len().checked_sub(CHECKSUM_BYTES)?);
        (Sha256::digest(&bytes)[..] == checksum).then_some(bytes)
    }

    /// Stores `bytes` under `key`. Callers that can do without the entry may ignore a failure.
    pub fn put(&self, section: &str, key: &Key, bytes: &[u8]) -> io::Result<()> {
        let folder = self.section(section);
        create_private(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(bytes)?;
        file.write_all(&Sha256::digest(bytes))?;
        file.persist(self.location(section, key))?;
        Ok(())
    }

    /// Where the entry for `key` is or would be. Nothing is checked.
    pub fn location(&self, section: &str, key: &Key) -> PathBuf {
        self.section(section).join(key.to_string())
    }

    /// The error for a failure to write into the cache.
    pub fn unusable(&self, reason: io::Error) -> Error {
        Error::Unusable { path: self.root.clone(), reason }
    }

    fn section(&self, section: &str) -> PathBuf {
        self.root.join(LAYOUT).join(section)
    }
}

fn age(path: &Path) -> Option<Duration> {
    Some(fs::metadata(path).ok()?.modified().ok()?.elapsed().unwrap_or_default())
}

fn mark_used(entry: &Path) {
    if age(entry).is_some_and(|age| age > USE_PRECISION) {
        // A read-only cache cannot be marked, and is never trimmed either.
        let _ = File::open(entry).and_then(|file| file.set_modified(SystemTime::now()));
    }
}

fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// The administrator is trusted: an image may ship a read-only cache that root filled.
fn others_can_write(folder: &fs::Metadata) -> bool {
    let user = softwarp_os::process::user_id();
    folder.mode() & 0o022 != 0 || ![user, 0].contains(&folder.uid())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_damaged_entry_is_absent() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(root.path().join("cache")).unwrap();
        let key = Key::new().with("kernel");
        assert_eq!(cache.get("objects", &key), None);
        cache.put("objects", &key, b"code").unwrap();
        assert_eq!(cache.get("objects", &key).unwrap(), b"code");

        let path = cache.location("objects", &key);
        let mut bytes = fs::read(&path).unwrap();
        bytes[0] ^= 1;
        for damaged in [&bytes[..], &bytes[..5], &[]] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(cache.get("objects", &key), None);
        }
    }

    #[test]
    fn a_cache_that_others_can_write_is_refused() {
        let root = tempfile::tempdir().unwrap();
        fs::set_permissions(root.path(), fs::Permissions::from_mode(0o777)).unwrap();
        assert!(matches!(Cache::open(root.path()), Err(Error::Shared(_))));
    }
}
