//! The memory of all devices: one address space, and a table of what is allocated in it.

mod advice;
mod allocation;
mod heap;
mod pool;
mod ranges;
mod reserved;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use softwarp_protocol::events::{MemoryKind, Region};
use softwarp_semantics::{AddressSpace, trap};

pub use advice::{Advice, Location};
pub use allocation::{Allocation, PITCH_ALIGNMENT};
pub(crate) use allocation::{Block, Request};
use heap::{CHUNK, Class, Heap};
pub(crate) use pool::Recycled;
pub use pool::{Pool, PoolAttribute};
pub(crate) use ranges::Ranges;
use reserved::Reserved;
pub use reserved::{Features, GRANULARITY, Physical};

use crate::{Context, Error, MemoryPolicy, Result, Tool, report};

pub struct Memory {
    space: &'static AddressSpace,
    policy: MemoryPolicy,
    heap: Mutex<Heap>,
    reserved: Mutex<Reserved>,
    /// By address. No allocation may be dropped while this is locked.
    table: RwLock<BTreeMap<u64, Entry>>,
    tool: Option<Arc<dyn Tool>>,
}

enum Entry {
    Live(Arc<Allocation>),
    /// A graph's allocation between its lives. Nodes can refer to it.
    Dormant(Weak<Allocation>),
}

impl Memory {
    /// Each device gets `per_device` bytes, or else an equal part of `spare`.
    pub(crate) fn new(devices: u32, per_device: Option<u64>, spare: u64, tool: Option<Arc<dyn Tool>>) -> Result<Self> {
        let space = AddressSpace::global().map_err(|error| {
            report::failure(error);
            Error::OutOfMemory
        })?;
        trap::install();
        let policy = tool.as_ref().map(|tool| tool.memory_policy()).unwrap_or_default();
        let spare = spare.min(space.size() / 2);
        let capacity = per_device.unwrap_or(spare / u64::from(devices) / CHUNK * CHUNK);
        let mut capacities: Vec<_> = (0..devices).map(|device| (Class::Device(device), capacity)).collect();
        capacities.push((Class::HostVisible, spare));
        let heap = Mutex::new(Heap::new(space, &capacities, policy.quarantine));
        Ok(Self { space, policy, heap, reserved: Mutex::default(), table: RwLock::default(), tool })
    }

    pub fn space(&self) -> &'static AddressSpace {
        self.space
    }

    /// The bytes of a device that are free, and all of them.
    pub fn availability(&self, device: u32) -> (u64, u64) {
        self.heap.lock().availability(Class::Device(device))
    }

    /// Where the runtime and libraries reach `size` bytes that the device can reach.
    pub fn translate(&self, address: u64, size: u64) -> Result<*mut u8> {
        self.space.translate(address, size).ok_or(Error::IllegalAddress)
    }

    /// The allocation that holds `address`.
    pub fn find(&self, address: u64) -> Option<Arc<Allocation>> {
        let nearest = match self.table.read().range(..=address).next_back()?.1 {
            Entry::Live(allocation) => Some(allocation.clone()),
            Entry::Dormant(allocation) => allocation.upgrade(),
        };
        nearest.filter(|allocation| address - allocation.address < allocation.size.max(1))
    }

    /// The kind of memory that holds all of `region`. A tool is told if there is none.
    pub fn kind_of(&self, region: &Region, write: bool) -> Result<MemoryKind> {
        let found = region.address.checked_add(region.span()).and_then(|end| {
            let mut allocation = self.find(region.address)?;
            // Neighbouring mappings in reserved addresses act as one.
            while allocation.range().end < end && allocation.kind == MemoryKind::Mapped {
                allocation = self.find(allocation.range().end).filter(|next| next.kind == MemoryKind::Mapped)?;
            }
            (end <= allocation.range().end).then_some(allocation.kind)
        });
        found.ok_or_else(|| {
            for tool in self.tool.iter() {
                tool.access_refused(region, write);
            }
            Error::InvalidValue
        })
    }

    /// Ends the life of an allocation that the runtime or a library made for itself.
    pub fn discard(&self, allocation: &Arc<Allocation>) {
        self.set_live(allocation, false);
    }

    /// Ends the life of the program's allocation at `address`, if it is `freeable`, and returns it.
    fn claim(&self, address: u64, freeable: impl Fn(&Allocation) -> bool) -> Result<Arc<Allocation>> {
        let found = self.find(address).filter(|found| found.address == address && found.variable.is_none());
        found.filter(|found| freeable(found) && self.set_live(found, false)).ok_or_else(|| {
            for tool in self.tool.iter() {
                tool.free_refused(address);
            }
            Error::InvalidValue
        })
    }

    /// The allocation that a graph makes at `address`.
    pub fn graph_allocation(&self, address: u64) -> Result<Arc<Allocation>> {
        self.find(address).filter(|found| found.address == address && found.in_graph).ok_or(Error::InvalidValue)
    }

    pub(crate) fn is_live(&self, allocation: &Allocation) -> bool {
        Self::holds(&self.table.read(), allocation)
    }

    fn holds(table: &BTreeMap<u64, Entry>, allocation: &Allocation) -> bool {
        matches!(table.get(&allocation.address), Some(Entry::Live(live)) if live.id == allocation.id)
    }

    /// Returns whether that was a change.
    pub(crate) fn set_live(&self, allocation: &Arc<Allocation>, live: bool) -> bool {
        let mut table = self.table.write();
        let changed = Self::holds(&table, allocation) != live;
        if live {
            table.insert(allocation.address, Entry::Live(allocation.clone()));
        } else if allocation.in_graph {
            table.insert(allocation.address, Entry::Dormant(Arc::downgrade(allocation)));
        } else if changed {
            table.remove(&allocation.address);
        }
        match &allocation.pool {
            Some(pool) if changed && live => pool.count_allocation(allocation.size),
            Some(pool) if changed => pool.count_free(allocation.size),
            _ => {}
        }
        changed
    }

    fn forget(&self, address: u64) {
        self.table.write().remove(&address);
    }

    /// Frees what belongs to `context`. Mappings and managed variables belong to the process.
    pub(crate) fn free_all_in(&self, context: &Context) {
        let survives = |allocation: &Allocation| match allocation.kind {
            MemoryKind::Managed => allocation.variable.is_some(),
            kind => kind == MemoryKind::Mapped,
        };
        let owned = |entry: &Entry| match entry {
            Entry::Live(live) if live.context().id() == context.id() && !survives(live) => Some(live.clone()),
            _ => None,
        };
        let doomed: Vec<_> = self.table.read().values().filter_map(owned).collect();
        for allocation in doomed.iter() {
            self.discard(allocation);
        }
    }
}
