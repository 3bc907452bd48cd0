//! Allocations: how a context makes and frees them, and what happens when the last holder lets go.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use softwarp_protocol::events::{self as events, AllocationId, MemoryKind};

use super::Pool;
use super::advice::AdviceMap;
use super::heap::{Class, Extent};
use crate::{Context, Error, Memory, Result, ensure, fresh_id, host};

/// Rows of pitched allocations start at multiples of this.
pub const PITCH_ALIGNMENT: u64 = 512;

/// Its addresses are not reused while anything holds it, such as queued work or a graph.
pub struct Allocation {
    info: events::Allocation,
    context: Arc<Context>,
    flags: u32,
    pub(super) block: Option<Arc<Block>>,
    pub(super) pool: Option<Arc<Pool>>,
    pub(super) in_graph: bool,
    pub(super) advice: Mutex<AdviceMap>,
}

/// A piece of the heap.
pub struct Block {
    extent: Extent,
    memory: &'static Memory,
}

pub(crate) struct Request {
    pub kind: MemoryKind,
    pub size: u64,
    pub align: u64,
    pub zeroed: bool,
    pub flags: u32,
    pub variable: Option<Arc<str>>,
    pub pool: Option<Arc<Pool>>,
    pub in_graph: bool,
    /// A block to use in place of a new one.
    pub block: Option<Arc<Block>>,
}

impl Request {
    pub fn new(kind: MemoryKind, size: u64) -> Self {
        Self { kind, size, align: 1, zeroed: false, flags: 0, variable: None, pool: None, in_graph: false, block: None }
    }
}

impl Allocation {
    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// The flags that the program gave for it.
    pub fn flags(&self) -> u32 {
        self.flags
    }

    pub fn pool(&self) -> Option<&Arc<Pool>> {
        self.pool.as_ref()
    }
}

impl Deref for Allocation {
    type Target = events::Allocation;

    fn deref(&self) -> &Self::Target {
        &self.info
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let platform = self.context.platform();
        if self.in_graph {
            platform.memory.forget(self.address);
        }
        if self.kind == MemoryKind::Registered {
            platform.memory.space().unregister(self.address);
        }
        if let Some(tool) = platform.tool() {
            tool.freed(&self.info);
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.memory.heap.lock().free(self.extent);
    }
}

impl Context {
    /// Allocates device, pinned or managed memory for the program. `flags` are only remembered.
    pub fn allocate(self: &Arc<Self>, kind: MemoryKind, size: u64, flags: u32) -> Result<u64> {
        self.check()?;
        self.forbid_during_capture()?;
        Ok(self.allocate_with(Request { flags, ..Request::new(kind, size) })?.address)
    }

    /// Allocates rows of device memory, and returns their address and pitch.
    pub fn allocate_pitched(self: &Arc<Self>, width: u64, rows: u64) -> Result<(u64, u64)> {
        let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Error::OutOfMemory)?;
        let size = pitch.checked_mul(rows).ok_or(Error::OutOfMemory)?;
        Ok((self.allocate(MemoryKind::Device, size, 0)?, pitch))
    }

    /// Allocates zeroed device memory that the program cannot free. End its life with [`Memory::discard`].
    pub fn allocate_internal(self: &Arc<Self>, size: u64) -> Result<Arc<Allocation>> {
        self.allocate_with(Request { zeroed: true, ..Request::new(MemoryKind::Internal, size) })
    }

    pub(crate) fn allocate_with(self: &Arc<Self>, mut request: Request) -> Result<Arc<Allocation>> {
        let block = match request.block.take() {
            Some(block) => block,
            None => self.new_block(&request).or_else(|_| self.new_block_after_queued_frees(&request))?,
        };
        let address = block.extent.address;
        Ok(self.enter(address, Request { block: Some(block), ..request }))
    }

    fn new_block(&self, request: &Request) -> Result<Arc<Block>> {
        let memory = self.platform().memory();
        let (class, align) = match request.kind.is_host_visible() {
            true if memory.policy.separate_host_pages => (Class::HostVisible, request.align.max(host::page_size())),
            true => (Class::HostVisible, request.align),
            false => (Class::Device(self.device_of(request)), request.align),
        };
        let size = request.size.saturating_add(memory.policy.red_zone);
        let (extent, is_zero) = memory.heap.lock().allocate(class, size, align).ok_or(Error::OutOfMemory)?;
        let block = Arc::new(Block { extent, memory });
        if request.zeroed && !is_zero {
            // SAFETY: the block is mapped, and nothing else knows of it yet.
            unsafe { memory.translate(extent.address, request.size)?.write_bytes(0, request.size as usize) };
        }
        Ok(block)
    }

    fn new_block_after_queued_frees(&self, request: &Request) -> Result<Arc<Block>> {
        let (_, total) = self.platform().memory().availability(self.device_of(request));
        ensure(request.pool.is_some() && request.size <= total, Error::OutOfMemory)?;
        let ends = self.streams.lock().ends();
        for end in ends.iter() {
            end.wait();
        }
        self.new_block(request)
    }

    fn device_of(&self, request: &Request) -> u32 {
        request.pool.as_ref().map_or(self.device().ordinal(), |pool| pool.device())
    }

    pub(super) fn enter(self: &Arc<Self>, address: u64, request: Request) -> Arc<Allocation> {
        let device = self.device_of(&request);
        let Request { kind, size, flags, variable, pool, in_graph, block, .. } = request;
        let info = events::Allocation { id: AllocationId(fresh_id()), address, size, kind, device, variable };
        let advice = Mutex::default();
        let allocation = Arc::new(Allocation { info, context: self.clone(), flags, block, pool, in_graph, advice });
        if let Some(tool) = self.platform().tool() {
            tool.allocated(&allocation);
        }
        self.platform().memory().set_live(&allocation, !in_graph);
        allocation
    }

    /// Lets the device reach a range of the program's own memory.
    ///
    /// # Safety
    /// The range must stay mapped until it is unregistered.
    pub unsafe fn register_host(self: &Arc<Self>, address: u64, size: u64, flags: u32) -> Result<()> {
        self.check()?;
        self.forbid_during_capture()?;
        let space = self.platform().memory().space();
        ensure(size > 0 && !space.contains(address) && host::is_mapped(address, size), Error::InvalidValue)?;
        // SAFETY: the caller's contract.
        ensure(unsafe { space.register(address, size) }, Error::HostMemoryAlreadyRegistered)?;
        self.enter(address, Request { flags, ..Request::new(MemoryKind::Registered, size) });
        Ok(())
    }

    pub fn unregister_host(&self, address: u64) -> Result<()> {
        let found = self.platform().memory().find(address).ok_or(Error::HostMemoryNotRegistered)?;
        ensure(found.kind == MemoryKind::Registered && found.address == address, Error::InvalidValue)?;
        self.free_if(address, |allocation| allocation.kind == MemoryKind::Registered)
    }

    /// Frees device or managed memory, once the work that might use it is complete.
    pub fn free(&self, address: u64) -> Result<()> {
        self.free_if(address, |allocation| {
            matches!(allocation.kind, MemoryKind::Device | MemoryKind::Managed) || allocation.pool.is_some()
        })
    }

    /// The same for pinned memory.
    pub fn free_host(&self, address: u64) -> Result<()> {
        self.free_if(address, |allocation| allocation.kind == MemoryKind::Pinned)
    }

    fn free_if(&self, address: u64, freeable: impl Fn(&Allocation) -> bool) -> Result<()> {
        self.check()?;
        self.forbid_during_capture()?;
        let platform = self.platform();
        if let Some(allocation) = platform.memory.find(address).filter(|found| found.address == address) {
            let is_user = |context: &&Arc<Context>| {
                allocation.kind.is_host_visible() || Arc::ptr_eq(context, &allocation.context)
            };
            for other in platform.contexts().iter().filter(is_user).filter(|context| context.id() != self.id()) {
                // Its sticky error is not this context's.
                let _ = other.drain();
            }
            self.drain()?;
        }
        platform.memory.claim(address, freeable).map(drop)
    }
}
