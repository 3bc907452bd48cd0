//! The process's memory and its mappings, as /proc shows them.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// The smallest page of any system, and the unit in which memory is read.
pub(crate) const PAGE: u64 = 4096;

/// Reads memory that may not be mapped, or that another thread may unmap. It keeps a copy of the last page, so make a
/// new one to see changes.
pub struct ProcessMemory {
    file: File,
    page: [u8; PAGE as usize],
    page_address: Option<u64>,
}

impl ProcessMemory {
    pub fn open() -> io::Result<Self> {
        Ok(Self { file: File::open("/proc/self/mem")?, page: [0; PAGE as usize], page_address: None })
    }

    /// Returns whether all of the bytes are mapped.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> bool {
        self.file.read_exact_at(bytes, address).is_ok()
    }

    /// The bytes from `address` to the end of its page.
    pub(crate) fn rest_of_page(&mut self, address: u64) -> Option<&[u8]> {
        let start = address / PAGE * PAGE;
        if self.page_address != Some(start) {
            self.page_address = self.file.read_exact_at(&mut self.page, start).ok().map(|()| start);
        }
        self.page_address.map(|_| &self.page[(address - start) as usize..])
    }

    /// The word at an aligned address.
    pub(crate) fn word(&mut self, address: u64) -> Option<u64> {
        self.rest_of_page(address)?.first_chunk().copied().map(u64::from_ne_bytes)
    }
}

pub(crate) struct Mapping {
    pub(crate) addresses: Range<u64>,
    /// As in `rw-p`.
    pub(crate) permissions: String,
    /// A path, a name such as `[heap]`, or nothing.
    pub(crate) name: String,
    /// Whether no page of it has been used. Only [`detailed_mappings`] knows.
    pub(crate) is_untouched: bool,
    /// Whether it is kept from forked children, as a device's memory is. Only [`detailed_mappings`] knows.
    pub(crate) is_kept_from_children: bool,
}

impl Mapping {
    pub(crate) fn is_private_data(&self) -> bool {
        self.permissions.starts_with("rw") && self.permissions.ends_with('p')
    }

    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        Some(Self {
            addresses: u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?,
            permissions: fields.next()?.to_owned(),
            name: fields.nth(3).unwrap_or_default().to_owned(),
            is_untouched: false,
            is_kept_from_children: false,
        })
    }
}

/// In rising order.
pub(crate) fn mappings() -> io::Result<Vec<Mapping>> {
    Ok(String::from_utf8_lossy(&fs::read("/proc/self/maps")?).lines().filter_map(Mapping::parse).collect())
}

/// The same, for which the kernel has to count pages.
pub(crate) fn detailed_mappings() -> io::Result<Vec<Mapping>> {
    let mut mappings: Vec<Mapping> = Vec::new();
    for line in String::from_utf8_lossy(&fs::read("/proc/self/smaps")?).lines() {
        let mut words = line.split_whitespace();
        match (words.next(), mappings.last_mut()) {
            (Some("Rss:"), Some(last)) => last.is_untouched = words.next() == Some("0"),
            (Some("Swap:"), Some(last)) => last.is_untouched &= words.next() == Some("0"),
            (Some("VmFlags:"), Some(last)) => last.is_kept_from_children = words.any(|flag| flag == "dc"),
            _ => mappings.extend(Mapping::parse(line)),
        }
    }
    Ok(mappings)
}
