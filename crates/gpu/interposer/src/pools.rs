//! The tensors into which PyTorch's caching allocator cuts its segments of device memory.
//!
//! Most are only ever used by kernels that cannot be checked, so a tensor becomes a buffer of the checker's only when a
//! checked launch or a copy names it. A graph replays the addresses of tensors that are long gone, so there whole
//! segments stand in for them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use softwarp_api_check::{Buffer, Buffers, CallSite};
use softwarp_protocol::events::{Allocation, MemoryKind};

pub static POOLS: Mutex<TensorPools> =
    Mutex::new(TensorPools { tensors: BTreeMap::new(), segments: BTreeMap::new(), unseen_work: 0 });

pub struct TensorPools {
    /// The live ones by their starts: the size, and `unseen_work` at their birth.
    tensors: BTreeMap<u64, (u64, u64)>,
    /// Those that have been taken out of the checker's buffers.
    segments: BTreeMap<u64, Allocation>,
    /// Counts the work that may have written any memory.
    pub unseen_work: u64,
}

impl TensorPools {
    /// A size of 0 says that the tensor is freed.
    pub fn note(&mut self, address: u64, size: u64) {
        match size {
            0 => self.tensors.remove(&address),
            _ => self.tensors.insert(address, (size, self.unseen_work)),
        };
    }

    /// Makes the tensor at an address a buffer, if there is one, or else its segment. Returns that buffer.
    pub fn expose(
        &mut self,
        buffers: &Buffers,
        address: u64,
        in_graph: bool,
        tracks_writes: bool,
    ) -> Option<Arc<Buffer>> {
        let tensor =
            self.tensors.range_mut(..=address).next_back().filter(|(start, (size, _))| address - **start < *size);
        let known = buffers.holding(address).filter(|buffer| !buffer.is_freed());
        // A tensor in an expandable segment may span several mappings, which stay one array.
        let is_segment = |buffer: &&Arc<Buffer>| !buffer.is_tensor() && buffer.allocation.kind != MemoryKind::Mapped;
        if let Some(whole) = known.as_ref().filter(is_segment).filter(|_| tensor.is_some()) {
            self.segments.insert(whole.start(), whole.allocation.clone());
        }
        let segment = self.segments.range(..=address).next_back().map(|(_, segment)| segment);
        let segment = segment.filter(|segment| segment.range().contains(&address))?;
        let (allocation, is_blank, is_new) = match tensor.filter(|_| !in_graph) {
            Some((&address, (size, born))) => {
                // No count is all ones, so that marks a tensor that has been exposed before.
                let born = std::mem::replace(born, u64::MAX);
                (Allocation { address, size: *size, ..segment.clone() }, born == self.unseen_work, born != u64::MAX)
            }
            None if in_graph => (segment.clone(), false, false),
            // A stale word among the arguments must not take the place of the tensors beside it.
            None => {
                known.inspect(|stale| buffers.remove(stale.start()));
                return None;
            }
        };
        if is_new || known.is_none_or(|known| !known.is_tensor() || known.allocation.range() != allocation.range()) {
            buffers.insert(Buffer::new(allocation, CallSite::at(None), tracks_writes && is_blank));
            buffers.mark_tensor(address);
        }
        buffers.holding(address)
    }

    pub fn segments(&self) -> impl Iterator<Item = &Allocation> {
        self.segments.values()
    }

    /// For memory that has gone back to the driver.
    pub fn forget(&mut self, buffers: &Buffers, addresses: Range<u64>) {
        if self.segments.remove(&addresses.start).is_some() {
            while let Some(buffer) =
                buffers.before(addresses.end - 1).filter(|buffer| buffer.start() >= addresses.start)
            {
                buffers.remove(buffer.start());
            }
        }
    }
}
