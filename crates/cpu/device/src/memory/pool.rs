//! Memory pools, and allocation in stream order.
//!
//! A pool only keeps accounts: its memory comes from the same heap as any other, which does the caching.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use softwarp_protocol::events::MemoryKind;

use super::{Allocation, Block, Request};
use crate::{Context, Device, Error, Result, Stream, Work, ensure, fresh_id};

/// A pool reports that it has reserved memory in units of this size, as the hardware's do.
const RESERVATION_UNIT: u64 = 32 << 20;

/// How many freed blocks a stream remembers.
const MAX_RECYCLED: usize = 4096;

pub struct Pool {
    id: u64,
    device: u32,
    host_kind: Option<MemoryKind>,
    accounts: Mutex<Accounts>,
}

#[derive(Default)]
struct Accounts {
    used: u64,
    used_high: u64,
    reserved: u64,
    reserved_high: u64,
    release_threshold: u64,
    max_size: Option<u64>,
    /// Which of the three kinds of reuse the program has turned off.
    reuse_forbidden: [bool; 3],
    /// A bit for each other device that was granted access.
    peers: u32,
}

/// In the order of their numbers in both APIs, which start at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolAttribute {
    FollowEventDependencies,
    AllowOpportunistic,
    AllowInternalDependencies,
    ReleaseThreshold,
    Reserved,
    ReservedHigh,
    Used,
    UsedHigh,
}

impl PoolAttribute {
    pub fn from_number(number: u32) -> Result<Self> {
        Ok(match number {
            1 => Self::FollowEventDependencies,
            2 => Self::AllowOpportunistic,
            3 => Self::AllowInternalDependencies,
            4 => Self::ReleaseThreshold,
            5 => Self::Reserved,
            6 => Self::ReservedHigh,
            7 => Self::Used,
            8 => Self::UsedHigh,
            _ => return Err(Error::InvalidValue),
        })
    }

    /// Whether its value is an `int` that is true or false. The others count bytes in 64 bits.
    pub fn is_switch(self) -> bool {
        matches!(self, Self::FollowEventDependencies | Self::AllowOpportunistic | Self::AllowInternalDependencies)
    }
}

impl Pool {
    /// A pool of device memory, or of pinned or managed memory if `host_kind` says so.
    pub fn new(device: u32, host_kind: Option<MemoryKind>) -> Arc<Self> {
        Arc::new(Self { id: fresh_id(), device, host_kind, accounts: Mutex::default() })
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn device(&self) -> u32 {
        self.device
    }

    pub fn host_kind(&self) -> Option<MemoryKind> {
        self.host_kind
    }

    pub fn set_max_size(&self, size: u64) {
        self.accounts.lock().max_size = size.checked_next_multiple_of(RESERVATION_UNIT);
    }

    pub fn attribute(&self, attribute: PoolAttribute) -> u64 {
        let accounts = self.accounts.lock();
        match attribute {
            PoolAttribute::ReleaseThreshold => accounts.release_threshold,
            PoolAttribute::Reserved => accounts.reserved,
            PoolAttribute::ReservedHigh => accounts.reserved_high,
            PoolAttribute::Used => accounts.used,
            PoolAttribute::UsedHigh => accounts.used_high,
            switch => (!accounts.reuse_forbidden[switch as usize]).into(),
        }
    }

    pub fn set_attribute(&self, attribute: PoolAttribute, value: u64) -> Result<()> {
        let mut accounts = self.accounts.lock();
        match attribute {
            PoolAttribute::ReleaseThreshold => accounts.release_threshold = value,
            PoolAttribute::ReservedHigh if value == 0 => accounts.reserved_high = accounts.reserved,
            PoolAttribute::UsedHigh if value == 0 => accounts.used_high = accounts.used,
            switch if switch.is_switch() => accounts.reuse_forbidden[switch as usize] = value == 0,
            _ => return Err(Error::InvalidValue),
        }
        Ok(())
    }

    pub fn trim_to(&self, keep: u64) {
        self.accounts.lock().trim_to(keep);
    }

    pub fn is_accessible_from(&self, device: u32) -> bool {
        device == self.device || self.accounts.lock().peers >> device & 1 == 1
    }

    pub fn set_accessible_from(&self, device: u32, accessible: bool) -> Result<()> {
        ensure(accessible || device != self.device, Error::InvalidDevice)?;
        let peers = &mut self.accounts.lock().peers;
        *peers = *peers & !(1 << device) | u32::from(accessible) << device;
        Ok(())
    }

    fn has_room_for(&self, size: u64) -> bool {
        let accounts = self.accounts.lock();
        accounts.max_size.is_none_or(|max| accounts.used.saturating_add(size) <= max)
    }

    pub(super) fn count_allocation(&self, size: u64) {
        let mut accounts = self.accounts.lock();
        accounts.used += size;
        accounts.used_high = accounts.used_high.max(accounts.used);
        accounts.reserved = accounts.reserved.max(accounts.used.next_multiple_of(RESERVATION_UNIT));
        accounts.reserved_high = accounts.reserved_high.max(accounts.reserved);
    }

    pub(super) fn count_free(&self, size: u64) {
        let mut accounts = self.accounts.lock();
        accounts.used -= size;
        let threshold = accounts.release_threshold;
        accounts.trim_to(threshold);
    }

    fn request(self: &Arc<Self>, size: u64) -> Request {
        let kind = self.host_kind.unwrap_or(MemoryKind::StreamOrdered);
        Request { pool: Some(self.clone()), ..Request::new(kind, size) }
    }
}

impl Accounts {
    fn trim_to(&mut self, keep: u64) {
        self.reserved = self.used.max(keep).min(self.reserved).next_multiple_of(RESERVATION_UNIT);
    }
}

/// Blocks whose free is still queued in a stream. Later work of that stream can have them at once, so a program that
/// runs far ahead of its stream needs no more memory than one that waits.
#[derive(Default)]
pub(crate) struct Recycled {
    /// By pool and size.
    blocks: FxHashMap<(u64, u64), Vec<Weak<Block>>>,
    added: usize,
}

impl Recycled {
    fn add(&mut self, pool: &Pool, size: u64, block: &Arc<Block>) {
        self.added += 1;
        if self.added.is_multiple_of(MAX_RECYCLED) {
            self.blocks.retain(|_, blocks| {
                blocks.retain(|block| block.strong_count() > 0);
                !blocks.is_empty()
            });
        }
        self.blocks.entry((pool.id, size)).or_default().push(Arc::downgrade(block));
    }

    fn take(&mut self, pool: &Pool, size: u64) -> Option<Arc<Block>> {
        let blocks = self.blocks.get_mut(&(pool.id, size))?;
        std::iter::from_fn(|| blocks.pop()).find_map(|block| block.upgrade())
    }
}

impl Context {
    /// Memory for a node of a graph. It keeps its address for as long as a graph holds it, and is live from each
    /// launch that allocates it until it is freed.
    pub fn allocate_for_graph(self: &Arc<Self>, device: &Device, size: u64) -> Result<Arc<Allocation>> {
        let pool = device.graph_pool();
        self.allocate_with(Request { in_graph: true, ..pool.request(size) })
    }
}

impl Stream {
    /// Allocates memory that the later work of this stream may use. Without a `pool`, the device's is used.
    pub fn allocate(self: &Arc<Self>, size: u64, pool: Option<Arc<Pool>>) -> Result<u64> {
        self.check()?;
        let context = self.context();
        let pool = pool.unwrap_or_else(|| context.device().pool());
        let allocation = if self.is_captured()? {
            context.allocate_for_graph(context.platform().device(pool.device as i32)?, size)?
        } else {
            ensure(pool.has_room_for(size), Error::OutOfMemory)?;
            let block = self.recycled.lock().take(&pool, size);
            context.allocate_with(Request { block, ..pool.request(size) })?
        };
        let address = allocation.address;
        self.submit(Work::Allocate(allocation))?;
        Ok(address)
    }

    /// Frees memory when the stream gets here.
    pub fn free(self: &Arc<Self>, address: u64) -> Result<()> {
        self.check()?;
        let platform = self.context().platform();
        if self.is_captured()? {
            return self.submit(Work::Free(platform.memory.graph_allocation(address)?));
        }
        let freeable = |allocation: &Allocation| allocation.pool.is_some() || allocation.kind == MemoryKind::Device;
        let allocation = platform.memory.claim(address, freeable)?;
        self.submit(Work::Free(allocation.clone()))?;
        // A tool has to see one life of an address end before the next begins.
        if let (Some(pool), Some(block)) = (&allocation.pool, &allocation.block)
            && !allocation.in_graph
            && platform.tool().is_none()
        {
            self.recycled.lock().add(pool, allocation.size, block);
        }
        Ok(())
    }
}
