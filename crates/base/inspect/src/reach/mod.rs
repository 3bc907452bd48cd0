//! Finds the ranges of addresses to which the program still has a pointer.
//!
//! This is the mark phase of a conservative garbage collector (Boehm and Weiser), as leak checkers use it.
//!
//! - A *target* is a range that is asked about, such as a buffer on a device.
//! - A *root* is memory that counts as in use for its own sake; [`roots`] lists it.
//! - A target or a block of `malloc` is *reached* if an aligned word of a root, or of anything reached, holds an
//!   address within it or just past its end. Under Python, so does an `int` with that value.
//!
//! [`Scan::new`] searches the roots and the blocks that they reach. The caller alone can read the targets, so it hands
//! the contents of each that is reached to [`Scan::search`].
//!
//! Any number that looks like such an address counts, so a lost target may be missed. One whose only pointer is
//! unaligned, disguised, or in a register of another thread is wrongly taken for lost.

mod roots;

use std::io;
use std::ops::Range;

use crate::heap::layout::{Chunk, Owner};
use crate::heap::marks;
use crate::memory::{PAGE, ProcessMemory};
use crate::python;
use roots::Roots;

pub struct Scan {
    targets: Marked,
    blocks: Marked,
    has_python: bool,
}

impl Scan {
    /// `targets` are disjoint and in rising order. `stack_pointer` is where the calling thread's part of the roots
    /// starts.
    pub fn new(targets: Vec<Range<u64>>, stack_pointer: u64) -> io::Result<Self> {
        if !marks::is_glibc() {
            return Err(io::Error::other("the program replaces `malloc`"));
        }
        let memory = &mut ProcessMemory::open()?;
        let Roots { ranges, blocks } = Roots::find(memory, stack_pointer)?;
        let has_python = python::is_running();
        let mut scan = Self { targets: Marked::new(targets), blocks: Marked::new(blocks), has_python };
        for range in ranges {
            scan.search_host(memory, range);
            scan.search_reached_blocks(memory);
        }
        Ok(scan)
    }

    /// Makes a target count as reached.
    pub fn reach(&mut self, target: usize) {
        self.targets.mark(target);
    }

    /// A target that has been reached, and whose contents have yet to be searched, if that can still matter.
    pub fn next_to_search(&mut self) -> Option<usize> {
        self.targets.unsearched.pop().filter(|_| !self.is_complete())
    }

    /// Searches bytes of a reached target, which start at an aligned address.
    pub fn search(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.search_bytes(bytes);
        if !self.blocks.unsearched.is_empty() {
            self.search_reached_blocks(&mut ProcessMemory::open()?);
        }
        Ok(())
    }

    pub fn is_reached(&self, target: usize) -> bool {
        self.targets.is_marked[target]
    }

    /// Whether every target has been reached.
    pub fn is_complete(&self) -> bool {
        self.targets.unmarked == 0
    }

    fn search_reached_blocks(&mut self, memory: &mut ProcessMemory) {
        while let Some(block) = self.blocks.unsearched.pop() {
            // A block's last word is also the start of the next chunk; see `Roots::blocks`.
            let Range { start, end } = self.blocks.ranges[block];
            self.search_host(memory, start..end.next_multiple_of(8) + 8);
        }
    }

    fn search_host(&mut self, memory: &mut ProcessMemory, range: Range<u64>) {
        let mut address = range.start.next_multiple_of(8);
        while address < range.end && !self.is_complete() {
            if address.is_multiple_of(PAGE)
                && let Some(chunk) = Chunk::mapped_at(memory, address)
                && chunk.owner(memory) == Owner::Softwarp
            {
                address = chunk.end();
                continue;
            }
            let end = range.end.min((address + 1).next_multiple_of(PAGE));
            if let Some(bytes) = memory.rest_of_page(address) {
                self.search_bytes(&bytes[..(end - address) as usize]);
            }
            address = end;
        }
    }

    fn search_bytes(&mut self, bytes: &[u8]) {
        for word in bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).filter(|&word| word != 0) {
            self.targets.mark_at(word);
            self.blocks.mark_at(word);
            if self.has_python {
                self.targets.mark_at(python::integer(word));
            }
        }
    }
}

/// Disjoint ranges in rising order, some of which have been reached.
struct Marked {
    ranges: Vec<Range<u64>>,
    /// From the start of the first to the end of the last.
    hull: Range<u64>,
    is_marked: Vec<bool>,
    unmarked: usize,
    /// Marked, but not yet searched for further pointers.
    unsearched: Vec<usize>,
}

impl Marked {
    fn new(ranges: Vec<Range<u64>>) -> Self {
        let hull = ranges.first().zip(ranges.last()).map(|(first, last)| first.start..last.end).unwrap_or_default();
        Self { hull, is_marked: vec![false; ranges.len()], unmarked: ranges.len(), unsearched: Vec::new(), ranges }
    }

    #[inline]
    fn mark_at(&mut self, address: u64) {
        if self.hull.start <= address
            && address <= self.hull.end
            && let Some(index) = self.ranges.partition_point(|range| range.start <= address).checked_sub(1)
            && address <= self.ranges[index].end
        {
            self.mark(index);
        }
    }

    fn mark(&mut self, index: usize) {
        if !std::mem::replace(&mut self.is_marked[index], true) {
            self.unmarked -= 1;
            self.unsearched.push(index);
        }
    }
}
