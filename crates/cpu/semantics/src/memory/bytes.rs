//! Reads a kernel's memory without a reference to it.

use std::marker::PhantomData;

/// A run of bytes that can only be copied out.
///
/// A `&[u8]` would promise that none of them changes while it lives. A correct kernel breaks that promise: other
/// blocks may write between the rows of the matrix, or beside the texels, that one instruction reads.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    start: *const u8,
    len: usize,
    memory: PhantomData<&'a ()>,
}

impl Bytes<'_> {
    /// # Safety
    /// The bytes must stay mapped and readable for the lifetime of the result.
    #[inline(always)]
    pub unsafe fn new(start: *const u8, len: usize) -> Self {
        Self { start, len, memory: PhantomData }
    }

    /// Panics, as a slice would, if the part does not lie within these bytes.
    #[inline(always)]
    pub fn part(self, offset: usize, len: usize) -> Self {
        assert!(offset <= self.len && len <= self.len - offset);
        Self { start: self.start.wrapping_add(offset), len, ..self }
    }

    /// Fills `target` with the bytes from `offset` on.
    #[inline(always)]
    pub fn read(self, offset: usize, target: &mut [u8]) {
        let source = self.part(offset, target.len());
        // SAFETY: the part is readable, and cannot overlap a mutable borrow. Only a kernel with a data race of its
        // own writes these very bytes meanwhile.
        unsafe { source.start.copy_to_nonoverlapping(target.as_mut_ptr(), target.len()) };
    }

    #[inline(always)]
    pub fn array<const N: usize>(self, offset: usize) -> [u8; N] {
        let mut bytes = [0; N];
        self.read(offset, &mut bytes);
        bytes
    }

    #[inline]
    pub fn append_to(self, target: &mut Vec<u8>) {
        let end = target.len();
        target.resize(end + self.len, 0);
        self.read(0, &mut target[end..]);
    }
}

impl<'a> From<&'a [u8]> for Bytes<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), memory: PhantomData }
    }
}
