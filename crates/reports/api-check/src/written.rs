//! Which bytes of an allocation have been given a value.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::Mutex;

/// The most partly defined bytes of an allocation. Further ones count as defined.
const MAX_PARTIAL: usize = 1 << 20;

/// Words of the bitmap that are allocated together: they cover 256 KiB.
const CHUNK: usize = 4096;
const CHUNK_BYTES: u64 = 64 * CHUNK as u64;

/// From this length on, a write is looked at chunk by chunk.
const LONG_BYTES: u64 = 4096;

/// One bit for each byte, made as it is needed. Ranges count from the start of the allocation.
pub struct Written {
    size: u64,
    chunks: Box<[OnceLock<Box<[AtomicU64]>>]>,
    /// What each word of a chunk holds until the chunk is made. Whoever touches the chunk first decides that.
    fillings: Box<[OnceLock<u64>]>,
    /// Every word of the bitmap before this one is known to be full.
    full_words: AtomicUsize,
    /// The undefined bits of the written bytes that have some, as bit fields do.
    partial: Mutex<BTreeMap<u64, u8>>,
    has_partial: AtomicBool,
}

impl Written {
    pub fn nothing(size: u64) -> Self {
        let count = (size.div_ceil(64) as usize).div_ceil(CHUNK);
        Self {
            size,
            chunks: (0..count).map(|_| OnceLock::new()).collect(),
            fillings: (0..count).map(|_| OnceLock::new()).collect(),
            full_words: AtomicUsize::new(0),
            partial: Mutex::default(),
            has_partial: AtomicBool::new(false),
        }
    }

    /// Whether every byte is written. Asking again and again is cheap.
    pub fn is_complete(&self) -> bool {
        let mut unknown = words(self.full_words.load(Relaxed) as u64 * 64..self.size);
        let gap = unknown.find(|&(index, mask)| self.load(index) & mask != mask);
        self.full_words.store(gap.map_or(self.size.div_ceil(64) as usize, |(index, _)| index), Relaxed);
        gap.is_none() && !self.has_partial.load(Relaxed)
    }

    #[inline]
    pub fn covers(&self, range: Range<u64>) -> bool {
        (self.is_known_full(range.end) || words(range.clone()).all(|(index, mask)| self.load(index) & mask == mask))
            && !(self.has_partial.load(Relaxed) && self.partial.lock().range(range).next().is_some())
    }

    /// Reads the undefined bits of each byte from `offset` on.
    pub fn undefined_bits(&self, offset: u64, bits: &mut [u8]) {
        let partial = self.has_partial.load(Relaxed).then(|| self.partial.lock());
        for (byte, bits) in (offset..self.size).zip(bits) {
            let is_written = self.load((byte / 64) as usize) >> (byte % 64) & 1 != 0;
            *bits = if is_written {
                partial.as_ref().and_then(|some| some.get(&byte)).map_or(0, |&some| some)
            } else {
                u8::MAX
            };
        }
    }

    /// Writes bytes of which these bits are undefined.
    pub fn store(&self, offset: u64, bits: &[u8]) {
        for (byte, &bits) in (offset..self.size).zip(bits) {
            if bits == u8::MAX {
                self.clear(byte..byte + 1);
                continue;
            }
            self.set(byte..byte + 1);
            if let Some(mut partial) = (bits != 0).then(|| self.partial.lock()).filter(|some| some.len() < MAX_PARTIAL)
            {
                partial.insert(byte, bits);
                self.has_partial.store(true, Relaxed);
            }
        }
    }

    #[cold]
    fn forget_partial(&self, range: Range<u64>) {
        let mut partial = self.partial.lock();
        partial.extract_if(range, |_, _| true).for_each(drop);
        self.has_partial.store(!partial.is_empty(), Relaxed);
    }

    #[inline]
    pub fn set(&self, range: Range<u64>) {
        if self.has_partial.load(Relaxed) {
            self.forget_partial(range.clone());
        }
        if self.is_known_full(range.end) {
            return;
        }
        if range.end.saturating_sub(range.start) < LONG_BYTES { self.set_words(range) } else { self.set_long(range) }
    }

    #[inline]
    fn set_words(&self, range: Range<u64>) {
        for (index, mask) in words(range) {
            match self.word(index) {
                word if mask == u64::MAX => word.store(mask, Relaxed),
                word if word.load(Relaxed) & mask != mask => _ = word.fetch_or(mask, Relaxed),
                _ => {}
            }
        }
    }

    /// Makes no chunk that is written as a whole, so that a large copy into a new buffer costs next to nothing.
    fn set_long(&self, range: Range<u64>) {
        let known = self.full_words.load(Relaxed);
        for chunk in range.start / CHUNK_BYTES..range.end.div_ceil(CHUNK_BYTES) {
            let all = chunk * CHUNK_BYTES..((chunk + 1) * CHUNK_BYTES).min(self.size.next_multiple_of(64));
            let part = all.start.max(range.start)..all.end.min(range.end);
            let is_full = part == all && *self.fillings[chunk as usize].get_or_init(|| u64::MAX) != 0;
            if !is_full || self.chunks[chunk as usize].get().is_some() {
                self.set_words(part);
            }
        }
        if range.start <= known as u64 * 64 {
            // This fails if a byte has been cleared meanwhile.
            _ = self.full_words.compare_exchange(known, known.max((range.end / 64) as usize), Relaxed, Relaxed);
        }
    }

    pub fn clear(&self, range: Range<u64>) {
        self.full_words.fetch_min((range.start / 64) as usize, Relaxed);
        for (index, mask) in words(range).filter(|&(index, mask)| self.load(index) & mask != 0) {
            self.word(index).fetch_and(!mask, Relaxed);
        }
    }

    /// The parts of the bitmap that may have a bit set, each with the number of its first word.
    pub fn chunks(&self) -> impl Iterator<Item = (usize, Vec<u64>)> + '_ {
        let words = self.size.div_ceil(64) as usize;
        let is_touched = |first: &usize| self.fillings[first / CHUNK].get().is_some();
        let copy = move |first: usize| (first..words.min(first + CHUNK)).map(|index| self.load(index)).collect();
        (0..words).step_by(CHUNK).filter(is_touched).map(move |first| (first, copy(first)))
    }

    /// The runs of bytes in `range` that were never written.
    pub fn gaps(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        let mut next = if self.is_known_full(range.end) { range.end } else { range.start };
        std::iter::from_fn(move || {
            let start = self.find(next..range.end, false)?;
            next = self.find(start..range.end, true).unwrap_or(range.end);
            Some(start..next)
        })
    }

    fn find(&self, range: Range<u64>, written: bool) -> Option<u64> {
        words(range).find_map(|(index, mask)| {
            let hits = mask & if written { self.load(index) } else { !self.load(index) };
            (hits != 0).then(|| index as u64 * 64 + u64::from(hits.trailing_zeros()))
        })
    }

    #[inline]
    fn is_known_full(&self, end: u64) -> bool {
        end <= self.full_words.load(Relaxed) as u64 * 64
    }

    #[inline]
    fn load(&self, index: usize) -> u64 {
        let filling = || self.fillings[index / CHUNK].get().copied().unwrap_or(0);
        self.chunks[index / CHUNK].get().map_or_else(filling, |chunk| chunk[index % CHUNK].load(Relaxed))
    }

    #[inline]
    fn word(&self, index: usize) -> &AtomicU64 {
        let make = || {
            let filling = *self.fillings[index / CHUNK].get_or_init(|| 0);
            (0..CHUNK.min(self.size.div_ceil(64) as usize)).map(|_| AtomicU64::new(filling)).collect()
        };
        &self.chunks[index / CHUNK].get_or_init(make)[index % CHUNK]
    }
}

/// The words of a bitmap that a range of bits reaches, each with the bits that it has there.
#[inline]
pub fn words(range: Range<u64>) -> impl Iterator<Item = (usize, u64)> {
    let indices = if range.is_empty() { 0..0 } else { range.start / 64..range.end.div_ceil(64) };
    indices.map(move |index| {
        let below = range.start.saturating_sub(index * 64);
        let above = (index * 64 + 64).saturating_sub(range.end);
        (index as usize, (u64::MAX << below) & (u64::MAX >> above))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_exact_to_the_byte() {
        let written = Written::nothing(300_001);
        written.set(3..70);
        written.set(128..300_000);
        assert_eq!(written.gaps(0..300_001).collect::<Vec<_>>(), [0..3, 70..128, 300_000..300_001]);
        assert!(written.covers(3..70) && !written.covers(3..71) && !written.is_complete());
        written.set(0..300_001);
        assert!(written.is_complete());
        written.clear(65..66);
        assert!(!written.is_complete() && written.covers(0..65));
        assert_eq!(written.gaps(60..300_001).next(), Some(65..66));
    }

    #[test]
    fn a_chunk_that_is_written_as_a_whole_needs_no_bitmap_until_it_is_cleared() {
        let size = 3 * CHUNK_BYTES;
        let written = Written::nothing(size);
        written.set(5..size);
        assert_eq!(Vec::from_iter(written.chunks.iter().map(|chunk| chunk.get().is_some())), [true, false, false]);
        assert_eq!(written.chunks().flat_map(|(_, words)| words).map(u64::count_zeros).sum::<u32>(), 5);
        written.clear(size - 9..size - 8);
        assert_eq!(Vec::from_iter(written.gaps(0..size)), [0..5, size - 9..size - 8]);
        written.set(0..size);
        assert!(written.is_complete() && written.chunks().all(|(_, words)| words == [u64::MAX; CHUNK]));
    }
}
