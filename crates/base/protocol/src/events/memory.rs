//! Allocations, and the ranges of memory that work touches.

use std::ops::Range;
use std::sync::Arc;

/// Never reused within a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AllocationId(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub id: AllocationId,
    pub address: u64,
    /// The bytes that were asked for.
    pub size: u64,
    pub kind: MemoryKind,
    pub device: u32,
    /// The name in the PTX, if this is a module's variable. Variables start initialised and are never leaked.
    pub variable: Option<Arc<str>>,
}

impl Allocation {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.size
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryKind {
    Device,
    /// Device memory whose life is bounded by [`Allocate`](super::WorkKind::Allocate) and
    /// [`Free`](super::WorkKind::Free) work.
    StreamOrdered,
    Managed,
    /// Host memory that the runtime allocated.
    Pinned,
    /// The program's own memory, made accessible to the device.
    Registered,
    /// Device memory mapped into a reserved range of addresses.
    Mapped,
    /// Device memory that belongs to the runtime or a library: an array, the heap of device `malloc`, a workspace.
    Internal,
}

impl MemoryKind {
    /// Whether host code may dereference it.
    pub fn is_host_visible(self) -> bool {
        matches!(self, Self::Managed | Self::Pinned | Self::Registered)
    }
}

/// `depth` slices of `height` rows of `width` bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Region {
    pub address: u64,
    pub width: u64,
    pub height: u64,
    pub depth: u64,
    /// Bytes from one row to the next.
    pub pitch: u64,
    /// Bytes from one slice to the next.
    pub slice_pitch: u64,
}

impl Region {
    pub fn linear(address: u64, size: u64) -> Self {
        Self::pitched(address, size, size, 1)
    }

    pub fn pitched(address: u64, pitch: u64, width: u64, height: u64) -> Self {
        Self { address, width, height, depth: 1, pitch, slice_pitch: pitch.saturating_mul(height) }
    }

    pub fn is_empty(&self) -> bool {
        self.width == 0 || self.height == 0 || self.depth == 0
    }

    /// The bytes in all rows.
    pub fn bytes(&self) -> u64 {
        self.width.saturating_mul(self.height).saturating_mul(self.depth)
    }

    /// The bytes from the start of the first row to the end of the last.
    pub fn span(&self) -> u64 {
        if self.is_empty() {
            return 0;
        }
        let last_slice = (self.depth - 1).saturating_mul(self.slice_pitch);
        last_slice.saturating_add((self.height - 1).saturating_mul(self.pitch)).saturating_add(self.width)
    }

    /// The address of each row.
    pub fn rows(&self) -> impl Iterator<Item = u64> + use<> {
        let Self { address, height, depth, pitch, slice_pitch, .. } = *self;
        (0..depth).flat_map(move |slice| {
            let start = address.wrapping_add(slice.wrapping_mul(slice_pitch));
            (0..height).map(move |row| start.wrapping_add(row.wrapping_mul(pitch)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_ends_with_the_last_row() {
        let region = Region { address: 1000, width: 3, height: 2, depth: 2, pitch: 10, slice_pitch: 100 };
        assert_eq!(region.rows().collect::<Vec<_>>(), [1000, 1010, 1100, 1110]);
        assert_eq!((region.bytes(), region.span()), (12, 113));
        assert_eq!(Region::pitched(0, u64::MAX, 1, 3).span(), u64::MAX);
        assert_eq!(Region::pitched(0, 16, 4, 0).span(), 0);
    }
}
