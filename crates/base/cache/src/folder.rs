//! Entries that are whole folders: a toolkit, a library with its links, a built program.
//!
//! A folder is filled in a staging area, sealed and renamed into place. Its files all get one fixed time and the seal
//! is a digest of their names, sizes and times, so a lost, cut or rewritten file shows without reading any of them.

use std::fs::{self, File};
use std::hash::Hash;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use crate::{Cache, Error, Key, STAGING, create_private, mark_used};

const SEAL: &str = ".seal";
const LOCKS: &str = "locks";
/// The time of every sealed file, counted from the epoch.
const SEALED_AT: Duration = Duration::from_secs(1_600_000_000);

impl Cache {
    /// The folder stored under `key`, unless it is absent or damaged.
    pub fn folder(&self, section: &str, key: &Key) -> Option<PathBuf> {
        let folder = self.location(section, key);
        let intact = fs::read_to_string(folder.join(SEAL)).ok()? == seal_of(&folder).ok()?;
        intact.then(|| {
            mark_used(&folder);
            folder
        })
    }

    /// The folder stored under `key`, which `fill` makes if need be. Of concurrent callers, one fills and the rest wait.
    pub fn folder_or_fill<E: From<Error>>(
        &self,
        section: &str,
        key: &Key,
        fill: impl FnOnce(&Path) -> Result<(), E>,
    ) -> Result<PathBuf, E> {
        if let Some(folder) = self.folder(section, key) {
            return Ok(folder);
        }
        let _lock = self.lock(key)?;
        if let Some(folder) = self.folder(section, key) {
            return Ok(folder);
        }
        let staging = self.stage()?;
        fill(staging.path())?;
        Ok(self.commit(section, key, staging)?)
    }

    /// Waits until no other process works on `key`. The lock ends with the file, or with the process.
    pub fn lock(&self, key: &Key) -> Result<File, Error> {
        let acquire = || {
            create_private(&self.section(LOCKS))?;
            let file = File::create(self.location(LOCKS, key))?;
            file.lock().map(|()| file)
        };
        acquire().map_err(|reason| self.unusable(reason))
    }

    /// An empty folder on the cache's file system, which vanishes unless it is committed.
    pub fn stage(&self) -> Result<TempDir, Error> {
        let parent = self.section(STAGING);
        create_private(&parent).and_then(|()| TempDir::new_in(parent)).map_err(|reason| self.unusable(reason))
    }

    /// Stores a staged folder under `key`, and returns where it now is.
    pub fn commit(&self, section: &str, key: &Key, staging: TempDir) -> Result<PathBuf, Error> {
        if let Some(existing) = self.folder(section, key) {
            return Ok(existing);
        }
        let folder = self.location(section, key);
        let install = || {
            walk(staging.path(), &mut |path, metadata| match metadata.is_file() {
                true => File::open(path)?.set_modified(SystemTime::UNIX_EPOCH + SEALED_AT),
                false => Ok(()),
            })?;
            fs::write(staging.path().join(SEAL), seal_of(staging.path())?)?;
            create_private(&self.section(section))?;
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            fs::rename(staging.path(), &folder)
        };
        install().map_err(|reason| self.unusable(reason))?;
        Ok(folder)
    }
}

fn seal_of(folder: &Path) -> io::Result<String> {
    let mut listing = Vec::new();
    walk(folder, &mut |path, metadata| {
        let name = path.strip_prefix(folder).unwrap_or(path);
        if name != Path::new(SEAL) {
            let time = if metadata.is_file() { metadata.mtime() } else { 0 };
            listing.push((name.as_os_str().to_owned(), metadata.len(), time));
        }
        Ok(())
    })?;
    listing.sort_unstable();
    let mut seal = Key::new();
    listing.hash(&mut seal);
    Ok(seal.to_string())
}

/// Visits every file and link under `folder`, without following links.
pub(crate) fn walk(folder: &Path, visit: &mut impl FnMut(&Path, &fs::Metadata) -> io::Result<()>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            walk(&entry.path(), visit)?;
        } else {
            visit(&entry.path(), &entry.metadata()?)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    fn fetch(cache: &Cache, fills: &AtomicUsize) -> PathBuf {
        let fill = |folder: &Path| {
            fills.fetch_add(1, Ordering::Relaxed);
            fs::create_dir(folder.join("bin")).unwrap();
            fs::write(folder.join("bin/tool"), "code").unwrap();
            Ok::<_, Error>(())
        };
        cache.folder_or_fill("tools", &Key::new(), fill).unwrap().join("bin/tool")
    }

    #[test]
    fn concurrent_callers_fill_once() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(root.path().join("cache")).unwrap();
        let fills = AtomicUsize::new(0);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert_eq!(fs::read(fetch(&cache, &fills)).unwrap(), b"code"));
            }
        });
        assert_eq!(fills.into_inner(), 1);
    }

    #[test]
    fn a_damaged_folder_is_filled_again() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(root.path().join("cache")).unwrap();
        let fills = AtomicUsize::new(0);
        let tool = fetch(&cache, &fills);
        fs::write(&tool, "coda").unwrap();
        assert_eq!(fs::read(fetch(&cache, &fills)).unwrap(), b"code");
        fs::remove_file(&tool).unwrap();
        assert_eq!(fs::read(fetch(&cache, &fills)).unwrap(), b"code");
        assert_eq!(fills.into_inner(), 3);
    }

    #[test]
    fn a_failed_fill_leaves_nothing() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(root.path().join("cache")).unwrap();
        let fail = |folder: &Path| Err(Error::Shared(folder.to_owned()));
        assert!(cache.folder_or_fill("tools", &Key::new(), fail).is_err());
        assert_eq!(cache.folder("tools", &Key::new()), None);
        assert_eq!(fs::read_dir(cache.section(STAGING)).unwrap().count(), 0);
    }
}
