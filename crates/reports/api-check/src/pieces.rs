//! The pieces into which the program's own allocator has said that it cuts a buffer.
//!
//! A piece only narrows the bounds of the pointers into it. Races and unwritten bytes stay the whole buffer's.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;
use softwarp_findings::CallSite;
use softwarp_protocol::events::{Allocation, WorkId};

use crate::buffer::{Buffer, Buffers};

/// What a pointer belonged to when a launch was submitted, which an allocator may change before the kernel runs.
pub struct Piece {
    pub pointer: u64,
    pub buffer: Arc<Buffer>,
    /// The addresses that the pointer may reach.
    pub reach: Range<u64>,
}

#[derive(Default)]
pub struct Pieces {
    /// Live and released ones, by their starts. They do not overlap.
    by_start: RwLock<BTreeMap<u64, Arc<Buffer>>>,
    /// Those among the arguments of each launch that has yet to finish.
    by_launch: RwLock<BTreeMap<WorkId, Arc<[Piece]>>>,
}

impl Pieces {
    /// Adds a piece in place of any that it overlaps. One that does not start in a buffer is left out.
    pub fn declare(&self, buffers: &Buffers, address: u64, size: u64) {
        let Some(whole) = buffers.holding(address).filter(|_| size > 0) else { return };
        let size = size.min(buffers.reach(&whole).end.saturating_sub(address));
        let piece = Buffer::new(Allocation { address, size, ..whole.allocation.clone() }, CallSite::here(), false);
        self.forget(address..address + size);
        self.by_start.write().insert(address, Arc::new(piece));
    }

    /// The pieces that start at these addresses have been given back to their allocator.
    pub fn release(&self, starts: Range<u64>) {
        for (_, piece) in self.by_start.write().range_mut(starts).filter(|(_, piece)| !piece.is_freed()) {
            let remains = Buffer::new(piece.allocation.clone(), piece.origin.clone(), false);
            remains.note_free_call(CallSite::here());
            remains.set_freed(true);
            *piece = Arc::new(remains);
        }
    }

    /// These addresses are no longer a pool's.
    pub fn forget(&self, addresses: Range<u64>) {
        let mut pieces = self.by_start.write();
        while let Some((&start, piece)) = pieces.range(..addresses.end).next_back()
            && piece.allocation.range().end > addresses.start
        {
            pieces.remove(&start);
        }
    }

    /// The piece that holds this byte.
    pub(crate) fn holding(&self, address: u64) -> Option<Arc<Buffer>> {
        let pieces = self.by_start.read();
        pieces.range(..=address).next_back().map(|(_, piece)| piece).filter(|piece| piece.holds(address)).cloned()
    }

    fn of_pointer(&self, pointer: u64) -> Option<Piece> {
        // The start of one piece may be the end of another, which a pointer is allowed to point to.
        let before = self.holding(pointer.wrapping_sub(1));
        let buffer = self.holding(pointer).or_else(|| before.clone())?;
        let live = [before.as_ref(), Some(&buffer)].into_iter().flatten().filter(|piece| !piece.is_freed());
        let reach = live.map(|piece| piece.allocation.range()).reduce(|first, last| first.start..last.end);
        Some(Piece { pointer, reach: reach.unwrap_or(buffer.start()..buffer.start()), buffer })
    }

    pub(crate) fn launch_submitted(&self, launch: WorkId, arguments: &[u8]) {
        if self.by_start.read().is_empty() {
            return;
        }
        let words = arguments.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let pieces = words.filter_map(|word| self.of_pointer(word)).collect();
        self.by_launch.write().insert(launch, pieces);
    }

    pub(crate) fn launch_finished(&self, launch: WorkId) {
        self.by_launch.write().remove(&launch);
    }

    /// The pieces that the arguments of a launch point to.
    pub fn of_launch(&self, launch: Option<WorkId>) -> Arc<[Piece]> {
        launch.and_then(|launch| self.by_launch.read().get(&launch).cloned()).unwrap_or_default()
    }
}
