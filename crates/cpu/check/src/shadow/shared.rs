//! The shadow of one block's shared memory: the race detector's cells, a mask of undefined bits for each byte, as in
//! Valgrind's Memcheck, and the clocks of the atomic variables and mbarriers that lie there.

use std::ops::Range;

use rustc_hash::FxHashMap;
use softwarp_ir::layout::RESERVED_SHARED;

use super::cells::{Cells, Conflict, HappensBefore, RangeAccess};
use super::stamp::StampLayout;
use crate::order::{ReleaseClocks, ThreadClocks};
use crate::shape::Thread;
use crate::site::Tag;

const PAGE: usize = 1024;

/// Shared memory that an asynchronous copy is using.
#[derive(Clone, Copy, Debug)]
pub struct AsyncRange {
    pub rank: usize,
    pub offset: u64,
    pub len: u64,
}

#[derive(Default)]
pub struct MbarrierShadow {
    /// What has been released up to now, and up to the end of the last phase.
    pub arriving: ThreadClocks,
    pub completed: ThreadClocks,
    /// The copies that the current phase waits for, and those that are complete but that no thread has waited for.
    pub expected: Vec<AsyncRange>,
    pub delivered: Vec<AsyncRange>,
}

#[derive(Default)]
pub struct SharedShadow {
    /// The undefined bits of each byte.
    undefined: Vec<u8>,
    /// The bytes before this one are all defined.
    defined_until: usize,
    /// For each word, the tag of the undefined bits that were stored in it. Empty until there are any.
    tags: Vec<Tag>,
    pages: Vec<Cells<PAGE>>,
    pub releases: ReleaseClocks,
    pub mbarriers: FxHashMap<u64, MbarrierShadow>,
}

impl SharedShadow {
    /// Starts a block whose window has this many bytes.
    pub fn reset(&mut self, len: usize) {
        self.undefined.resize(len, 0);
        self.defined_until = RESERVED_SHARED as usize;
        self.undefined[self.defined_until..].fill(u8::MAX);
        self.tags.clear();
        self.pages.resize_with(len.div_ceil(PAGE), Cells::default);
        for page in &mut self.pages {
            page.clear();
        }
        self.releases.clear();
        self.mbarriers.clear();
    }

    #[inline]
    pub fn holds(&self, offset: u64, len: u64) -> bool {
        offset.saturating_add(len) <= self.undefined.len() as u64
    }

    pub fn is_all_defined(&mut self) -> bool {
        let rest = &self.undefined[self.defined_until..];
        self.defined_until += rest.chunks(64).take_while(|chunk| is_zero(chunk)).map(<[u8]>::len).sum::<usize>();
        self.defined_until == self.undefined.len()
    }

    #[inline]
    pub fn is_defined(&self, offset: u64, len: u64) -> bool {
        offset + len <= self.defined_until as u64 || is_zero(&self.undefined[bytes(offset, len)])
    }

    #[inline]
    pub fn define(&mut self, offset: u64, len: u64) {
        if offset + len > self.defined_until as u64 {
            self.undefined[bytes(offset, len)].fill(0);
        }
    }

    /// Reads the undefined bits of some bytes. Returns their tag, if they were stored and not just left.
    pub fn load(&self, offset: u64, bits: &mut [u8]) -> Option<Tag> {
        let range = bytes(offset, bits.len() as u64);
        bits.copy_from_slice(&self.undefined[range.clone()]);
        let tags = range.filter(|&byte| self.undefined[byte] != 0).filter_map(|byte| self.tags.get(byte / 4));
        tags.copied().max().filter(|&tag| tag != Tag::DEFINED)
    }

    pub fn store(&mut self, offset: u64, bits: &[u8], tag: Tag) {
        let range = bytes(offset, bits.len() as u64);
        self.undefined[range.clone()].copy_from_slice(bits);
        self.defined_until = self.defined_until.min(range.start);
        self.tags.resize(self.undefined.len().div_ceil(4), Tag::DEFINED);
        self.tags[range.start / 4..range.end.div_ceil(4)].fill(tag);
    }

    #[inline]
    pub fn record(&mut self, access: RangeAccess, before: &HappensBefore, conflicts: &mut Vec<Conflict>) {
        for part in access.by_page(PAGE as u64) {
            self.pages[part.address as usize / PAGE].record(&part, before, conflicts);
        }
    }

    /// The bytes must be aligned to their length.
    pub fn observe(&mut self, offset: u64, len: u64, layout: &StampLayout, who: Thread) {
        self.pages[offset as usize / PAGE].observe(offset, len, layout, who);
    }

    pub fn complete(&mut self, range: AsyncRange, layout: &StampLayout, who: Thread, now: u64) {
        let range = bytes(range.offset, range.len);
        for page in range.start / PAGE..range.end.div_ceil(PAGE) {
            let start = range.start.max(page * PAGE);
            let end = range.end.min((page + 1) * PAGE);
            self.pages[page].complete(start as u64, (end - start) as u64, layout, who, now);
        }
    }
}

#[inline]
fn bytes(offset: u64, len: u64) -> Range<usize> {
    offset as usize..(offset + len) as usize
}

#[inline]
fn is_zero(bytes: &[u8]) -> bool {
    match bytes.try_into() {
        Ok(word) => u32::from_ne_bytes(word) == 0,
        Err(_) => bytes.iter().fold(0, |all, byte| all | byte) == 0,
    }
}
