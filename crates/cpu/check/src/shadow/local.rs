//! The undefined bits of each thread's local memory, which starts with no value.

use crate::site::Tag;

/// No thread has more; an address beyond it is some other check's to report.
const MAX_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct LocalShadow {
    /// For each thread and each byte up to the last that was stored: its undefined bits, and their tag if they were
    /// stored and not just left.
    threads: Vec<Vec<(u8, Tag)>>,
}

const UNWRITTEN: (u8, Tag) = (u8::MAX, Tag::DEFINED);

impl LocalShadow {
    pub fn reset(&mut self) {
        for bytes in &mut self.threads {
            bytes.clear();
        }
    }

    #[inline]
    pub fn is_defined(&self, thread: u32, address: u64, len: u64) -> bool {
        let bytes = self.threads.get(thread as usize).and_then(|all| all.get(address as usize..)?.get(..len as usize));
        bytes.is_some_and(|bytes| bytes.iter().all(|&(bits, _)| bits == 0))
    }

    /// Reads the undefined bits of some bytes. Returns their tag, if they were stored and not just left.
    pub fn load(&self, thread: u32, address: u64, bits: &mut [u8]) -> Option<Tag> {
        let all = self.threads.get(thread as usize).map_or(&[][..], Vec::as_slice);
        let mut tag = Tag::DEFINED;
        for (address, bits) in (address as usize..).zip(bits) {
            let byte = all.get(address).unwrap_or(&UNWRITTEN);
            *bits = byte.0;
            tag = tag.max(byte.1);
        }
        (tag != Tag::DEFINED).then_some(tag)
    }

    #[inline]
    pub fn define(&mut self, thread: u32, address: u64, len: u64) {
        self.bytes(thread, address, len).fill((0, Tag::DEFINED));
    }

    pub fn store(&mut self, thread: u32, address: u64, bits: &[u8], tag: Tag) {
        for (byte, &bits) in self.bytes(thread, address, bits.len() as u64).iter_mut().zip(bits) {
            *byte = (bits, if bits == 0 { Tag::DEFINED } else { tag });
        }
    }

    #[inline]
    fn bytes(&mut self, thread: u32, address: u64, len: u64) -> &mut [(u8, Tag)] {
        if address.saturating_add(len) > MAX_BYTES {
            return &mut [];
        }
        if self.threads.len() <= thread as usize {
            self.threads.resize_with(thread as usize + 1, Vec::new);
        }
        let all = &mut self.threads[thread as usize];
        let end = (address + len) as usize;
        if all.len() < end {
            all.resize(end, UNWRITTEN);
        }
        &mut all[address as usize..end]
    }
}
