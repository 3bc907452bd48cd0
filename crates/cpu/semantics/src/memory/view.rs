//! What the addresses of each space mean to one block.

use std::sync::{Arc, Weak};

use softwarp_ir::layout::{CLUSTER_RANK_SHIFT, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, WARP_SIZE, WINDOW_SIZE};
use softwarp_ir::{Kernel, Space};

use super::buffer::Buffer;
use crate::{FaultKind, Launch};

/// The bytes after a window, which let generated code read and write back whole vectors that start inside it.
pub const WINDOW_SLACK: usize = 256;

/// The distance between neighbouring words of one thread's local memory.
const LOCAL_STRIDE: usize = 4 * WARP_SIZE;

/// Local memory above this size is freed when a launch ends, instead of kept for the next.
const KEPT_LOCAL_BYTES: usize = 16 << 20;

/// The space that an address lies in, which is never `Generic`, and the address there.
#[inline]
pub fn resolve(space: Space, address: u64) -> (Space, u64) {
    let offset = address % WINDOW_SIZE;
    match (space, address - offset) {
        (Space::Generic, SHARED_WINDOW) => (Space::Shared, offset),
        (Space::Generic, LOCAL_WINDOW) => (Space::Local, offset),
        (Space::Generic, PARAM_WINDOW) => (Space::Param, offset),
        (Space::Generic, _) => (Space::Global, address),
        _ => (space, address),
    }
}

/// All the memory that one block can reach.
#[derive(Default)]
pub struct BlockMemory {
    launch: Option<Arc<Launch>>,
    shared: Arc<Buffer>,
    shared_len: u32,
    /// The shared windows of the cluster, by rank; empty if the block is alone.
    cluster: Vec<Arc<Buffer>>,
    local: Buffer,
    local_size: u32,
    /// The kernel and stack size that `local_size` was worked out for.
    sized_for: (Weak<Kernel>, u32),
}

/// Bytes that have been found to exist.
#[derive(Clone, Copy)]
pub(super) enum Located {
    /// Memory that other workers may access at the same time.
    Global(*mut u8),
    /// Shared memory or parameters, which no other worker writes.
    Private(*mut u8),
    /// A thread's first local word, and an address.
    Local(*mut u8, usize),
}

impl BlockMemory {
    pub(crate) fn bind(&mut self, launch: &Arc<Launch>) {
        self.shared_len = launch.shared_len();
        if self.shared.len() < self.shared_len as usize + WINDOW_SLACK {
            self.shared = Arc::new(Buffer::new(self.shared_len as usize + WINDOW_SLACK));
        }
        if (self.sized_for.0.as_ptr(), self.sized_for.1) != (Arc::as_ptr(&launch.kernel), launch.stack_size) {
            self.sized_for = (Arc::downgrade(&launch.kernel), launch.stack_size);
            self.local_size = launch.local_size();
        }
        let threads = launch.warps_per_block().next_multiple_of(4) as usize * WARP_SIZE;
        let local_len = threads * self.local_size as usize + WINDOW_SLACK;
        if self.local.len() < local_len {
            self.local = Buffer::new(local_len);
        }
        self.cluster.clear();
        self.launch = Some(Arc::clone(launch));
    }

    pub(crate) fn unbind(&mut self) {
        self.launch = None;
        if self.local.len() > KEPT_LOCAL_BYTES {
            self.local = Buffer::default();
        }
    }

    pub(crate) fn shared_window(&self) -> Arc<Buffer> {
        Arc::clone(&self.shared)
    }

    pub(crate) fn set_cluster(&mut self, windows: &[Arc<Buffer>]) {
        assert!(windows.iter().all(|window| window.len() >= self.shared_len as usize), "blocks of different launches");
        self.cluster = windows.to_vec();
    }

    #[inline]
    pub fn launch(&self) -> &Launch {
        self.launch.as_deref().expect("the block is bound to a launch")
    }

    #[inline]
    pub fn shared_ptr(&self) -> *mut u8 {
        self.shared.start()
    }

    #[inline]
    pub fn shared_len(&self) -> u32 {
        self.shared_len
    }

    #[inline]
    pub fn local_ptr(&self) -> *mut u8 {
        self.local.start()
    }

    #[inline]
    pub fn local_size(&self) -> u32 {
        self.local_size
    }

    /// Reads as a thread would, with no alignment asked, and tells nobody.
    pub fn read(&self, warp: u32, lane: usize, space: Space, address: u64, bytes: &mut [u8]) -> Result<(), FaultKind> {
        let located = self.locate(warp, lane, space, address, bytes.len() as u64, false)?;
        // SAFETY: that many bytes were just located.
        unsafe { located.read(bytes) };
        Ok(())
    }

    /// Lends bytes that are not local, and tells nobody. They are for reading at once.
    #[inline(always)]
    pub(crate) fn bytes(&self, space: Space, address: u64, len: usize) -> Result<&[u8], FaultKind> {
        match self.locate(0, 0, space, address, len as u64, false)? {
            // SAFETY: that many bytes were just located. If another worker writes one that is then read, the kernel
            // has a data race, which may give it any value.
            Located::Global(start) | Located::Private(start) => Ok(unsafe { std::slice::from_raw_parts(start, len) }),
            Located::Local(..) => Err(FaultKind::InvalidAddressSpace),
        }
    }

    /// Writes as a thread would, with no alignment asked, and tells nobody.
    #[inline(always)]
    pub(crate) fn write(
        &self,
        warp: u32,
        lane: usize,
        space: Space,
        address: u64,
        bytes: &[u8],
    ) -> Result<(), FaultKind> {
        let located = self.locate(warp, lane, space, address, bytes.len() as u64, true)?;
        // SAFETY: that many bytes were just located, for writing.
        unsafe { located.write(bytes) };
        Ok(())
    }

    #[inline(always)]
    pub(super) fn locate(
        &self,
        warp: u32,
        lane: usize,
        space: Space,
        address: u64,
        len: u64,
        writes: bool,
    ) -> Result<Located, FaultKind> {
        let (space, address) = resolve(space, address);
        let within = |offset: u64, size: usize| len <= size as u64 && offset <= size as u64 - len;
        let located = match space {
            Space::Const | Space::Param if writes => return Err(FaultKind::InvalidAddressSpace),
            Space::Generic | Space::Global | Space::Const => {
                self.launch().memory.translate(address, len).map(Located::Global)
            }
            Space::Shared => {
                let offset = address % (1 << CLUSTER_RANK_SHIFT);
                let window = match (address >> CLUSTER_RANK_SHIFT) as usize {
                    0 => Some(&self.shared),
                    1 if self.cluster.is_empty() => Some(&self.shared),
                    rank => self.cluster.get(rank - 1),
                };
                let window = window.filter(|_| within(offset, self.shared_len as usize));
                window.map(|window| Located::Private(window.start().wrapping_add(offset as usize)))
            }
            Space::Local => {
                let size = self.local_size as usize;
                let exists = warp < self.launch().warps_per_block() && lane < WARP_SIZE && within(address, size);
                let first = self.local.start().wrapping_add(warp as usize * WARP_SIZE * size + lane * 4);
                exists.then_some(Located::Local(first, address as usize))
            }
            Space::Param => {
                let params = &self.launch().params;
                let start = params.as_ptr().wrapping_add(address as usize).cast_mut();
                within(address, params.len()).then_some(Located::Private(start))
            }
        };
        match located {
            Some(located) => Ok(located),
            None => Err(FaultKind::IllegalAddress),
        }
    }
}

impl Located {
    /// # Safety
    /// At least `bytes.len()` bytes must have been located.
    #[inline(always)]
    pub unsafe fn read(self, bytes: &mut [u8]) {
        let to = bytes.as_mut_ptr();
        // SAFETY: the pieces lie within the located bytes, and within `bytes`.
        self.for_each_piece(bytes.len(), |piece, offset, len| unsafe { piece.copy_to(to.add(offset), len) });
    }

    /// # Safety
    /// At least `bytes.len()` bytes must have been located, for writing.
    #[inline(always)]
    pub unsafe fn write(self, bytes: &[u8]) {
        let from = bytes.as_ptr();
        // SAFETY: the pieces lie within the located bytes, and within `bytes`.
        self.for_each_piece(bytes.len(), |piece, offset, len| unsafe { piece.copy_from(from.add(offset), len) });
    }

    /// Visits the contiguous pieces of the first `len` bytes, each with its offset and length.
    #[inline(always)]
    fn for_each_piece(self, len: usize, mut visit: impl FnMut(*mut u8, usize, usize)) {
        match self {
            Self::Global(start) | Self::Private(start) => visit(start, 0, len),
            Self::Local(first, address) => {
                let byte =
                    |offset: usize| first.wrapping_add((address + offset) / 4 * LOCAL_STRIDE + (address + offset) % 4);
                if (address | len).is_multiple_of(4) {
                    for word in 0..len / 4 {
                        visit(byte(4 * word), 4 * word, 4);
                    }
                } else {
                    for offset in 0..len {
                        visit(byte(offset), offset, 1);
                    }
                }
            }
        }
    }
}
