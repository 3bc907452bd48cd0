//! Tells which words of pinned and managed memory have been written, although the host's stores cannot be seen.
//!
//! A new buffer is filled with one rare value, and a word that still holds it counts as unwritten.

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use softwarp_api_check::Buffer;
use softwarp_protocol::events::{Allocation, AllocationId, MemoryKind};
use softwarp_semantics::AddressSpace;

/// As a float, and twice over as a double, it is next to zero, which is what fresh memory usually holds on a card. No
/// count, index or pointer looks like it.
const POISON: u32 = 0x805a_c3d9;

/// Filling a larger buffer would take memory that the program may never have touched.
const MAX_SIZE: u64 = 64 << 20;

/// In a buffer larger than this, random data holds the poison too often, so a word counts only beside another.
const MAX_SIZE_FOR_SINGLE_WORDS: u64 = 64 << 10;

/// Bytes that are searched at a time.
const CHUNK: u64 = 4096;

#[derive(Default)]
pub struct Poison {
    /// For each buffer, the bytes at its start that are known to hold no poison.
    clean: Mutex<FxHashMap<AllocationId, u64>>,
}

#[inline]
pub fn is_poisoned(allocation: &Allocation) -> bool {
    matches!(allocation.kind, MemoryKind::Pinned | MemoryKind::Managed)
        && allocation.variable.is_none()
        && allocation.size <= MAX_SIZE
}

impl Poison {
    pub fn fill(&self, allocation: &Allocation) {
        let Ok(memory) = AddressSpace::global() else { return };
        memory.visit_words(allocation.address, allocation.size / 4, |word| word.store(POISON, Relaxed));
    }

    pub fn forget(&self, allocation: &Allocation) {
        self.clean.lock().remove(&allocation.id);
    }

    /// Whether any is left in a buffer. Asking again and again is cheap.
    pub fn is_left_in(&self, buffer: &Buffer) -> bool {
        let mut clean = self.clean.lock();
        let clean = clean.entry(buffer.allocation.id).or_default();
        while *clean < buffer.size() && !self.is_in(buffer, buffer.start() + *clean, CHUNK) {
            *clean += CHUNK;
        }
        *clean < buffer.size()
    }

    /// Whether any of these bytes lies in a word that holds it.
    pub fn is_in(&self, buffer: &Buffer, address: u64, len: u64) -> bool {
        let Ok(memory) = AddressSpace::global() else { return false };
        let first = address / 4;
        let end = (address + len).div_ceil(4).min((buffer.start() + buffer.size()) / 4);
        let mut is_found = false;
        memory.visit_words(4 * first, end.saturating_sub(first), |word| is_found |= word.load(Relaxed) == POISON);
        is_found
    }

    /// Sets the undefined bits of each byte from `address` on.
    pub fn undefined_bits(&self, buffer: &Buffer, address: u64, bits: &mut [u8]) {
        let holds = |word: u64| buffer.holds(word) && self.is_in(buffer, word, 4);
        for (address, bits) in (address..).zip(bits) {
            let word = address / 4 * 4;
            if holds(word) && (buffer.size() <= MAX_SIZE_FOR_SINGLE_WORDS || holds(word - 4) || holds(word + 4)) {
                *bits = u8::MAX;
            }
        }
    }
}
