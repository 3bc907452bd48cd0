//! How much the cache holds, and keeping that under a limit.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::folder::walk;
use crate::{Cache, DOWNLOADS, LAYOUT, STAGING, USE_PRECISION, age};

/// An entry used this recently may belong to a running program, and stays whatever the limit.
const IN_USE: Duration = Duration::from_secs(60 * 60);
/// A staged folder this old was left by a killed process.
const ABANDONED: Duration = Duration::from_secs(24 * 60 * 60);
/// The file whose time says when the cache was last trimmed.
const TRIMMED: &str = "trimmed";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub entries: usize,
    pub bytes: u64,
}

struct StoredItem {
    section: String,
    path: PathBuf,
    bytes: u64,
    age: Duration,
}

impl Cache {
    /// What each section holds.
    pub fn usage(&self) -> BTreeMap<String, Usage> {
        let mut sections = BTreeMap::<String, Usage>::new();
        for entry in self.entries() {
            let usage = sections.entry(entry.section).or_default();
            usage.entries += 1;
            usage.bytes += entry.bytes;
        }
        sections
    }

    /// Removes every entry, or every entry but the [`DOWNLOADS`].
    pub fn clear(&self, downloads_too: bool) -> io::Result<()> {
        let mut doomed = self.entries().into_iter().filter(|entry| downloads_too || entry.section != DOWNLOADS);
        doomed.try_for_each(|entry| remove(&entry.path))
    }

    /// Removes the entries unused for longest until the rest, the [`DOWNLOADS`] aside, fit in `limit` bytes.
    /// It returns at once if that was done in the last few minutes.
    pub fn trim(&self, limit: u64) {
        let stamp = self.root.join(LAYOUT).join(TRIMMED);
        if age(&stamp).is_some_and(|age| age < USE_PRECISION) || File::create(&stamp).is_err() {
            return;
        }
        let mut entries = self.entries();
        entries.retain(|entry| entry.section != DOWNLOADS);
        entries.sort_by_key(|entry| entry.age);
        let mut newer_bytes = 0;
        for entry in entries {
            let unwanted = if entry.section == STAGING {
                entry.age > ABANDONED
            } else {
                newer_bytes += entry.bytes;
                newer_bytes > limit && entry.age > IN_USE
            };
            if unwanted {
                // Another process may be trimming too, and what stays is tried again next time.
                let _ = remove(&entry.path);
            }
        }
    }

    fn entries(&self) -> Vec<StoredItem> {
        let children = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let entry = |section: &fs::DirEntry, path: PathBuf| {
            let section = section.file_name().to_string_lossy().into_owned();
            Some(StoredItem { section, bytes: size(&path).ok()?, age: age(&path)?, path })
        };
        children(self.root.join(LAYOUT))
            .flat_map(|section| children(section.path()).filter_map(move |child| entry(&section, child.path())))
            .collect()
    }
}

fn size(path: &Path) -> io::Result<u64> {
    let metadata = fs::symlink_metadata(path)?;
    if !metadata.is_dir() {
        return Ok(metadata.len());
    }
    let mut bytes = 0;
    walk(path, &mut |_, metadata| {
        bytes += metadata.len();
        Ok(())
    })?;
    Ok(bytes)
}

fn remove(path: &Path) -> io::Result<()> {
    if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;
    use crate::Key;

    #[test]
    fn trimming_removes_what_was_unused_for_longest() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(root.path().join("cache")).unwrap();
        let entries = [("objects", 2), ("objects", 3), ("objects", 4), (DOWNLOADS, 5)];
        let key = |hours: u32| Key::new().with(hours);
        for (section, hours) in entries {
            cache.put(section, &key(hours), &[0; 1000]).unwrap();
            let file = File::open(cache.location(section, &key(hours))).unwrap();
            file.set_modified(SystemTime::now() - IN_USE * hours).unwrap();
        }
        assert!(cache.get("objects", &key(4)).is_some());

        cache.trim(2500);
        assert_eq!(
            entries.map(|(section, hours)| cache.get(section, &key(hours)).is_some()),
            [true, false, true, true]
        );

        cache.clear(false).unwrap();
        assert_eq!(Vec::from_iter(cache.usage().keys()), [DOWNLOADS]);
    }
}
