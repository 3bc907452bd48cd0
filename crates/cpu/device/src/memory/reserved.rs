//! Virtual memory: reserved addresses, memory that has no address, and mappings of the one to the other.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use softwarp_semantics::AddressSpace;

use super::heap::{CHUNK, Class};
use super::{Allocation, Location, Memory, Request};
use crate::{Context, Error, MemoryKind, Platform, Result, ensure, fresh_id};

/// What the sizes of [`Physical`] memory, and the addresses and sizes of its mappings, are multiples of.
pub const GRANULARITY: u64 = CHUNK;

/// Memory without an address. It lasts for as long as anything holds or maps it.
pub struct Physical {
    id: u64,
    file: OwnedFd,
    size: u64,
    location: Location,
    features: Features,
    /// Whose capacity it counts against. Imported memory counts in the process that made it.
    charged: Option<(&'static Memory, Class)>,
}

/// What [`Physical`] memory was made with.
#[derive(Clone, Copy)]
pub struct Features {
    pub is_shareable: bool,
    /// Only remembered: compression changes nothing that a program can read.
    pub is_compressible: bool,
}

#[derive(Default)]
pub(super) struct Reserved {
    /// The size that was asked for, by address.
    ranges: BTreeMap<u64, u64>,
    mappings: BTreeMap<u64, Mapping>,
}

struct Mapping {
    allocation: Arc<Allocation>,
    physical: Arc<Physical>,
    /// Each location that has access, and the flags that it was given with.
    access: Vec<(Location, u32)>,
}

impl Physical {
    pub fn new(memory: &'static Memory, size: u64, location: Location, features: Features) -> Result<Arc<Self>> {
        ensure(is_whole(size) && size > 0, Error::InvalidValue)?;
        let class = match location {
            Location::Device(device) => Class::Device(device),
            Location::Host => Class::HostVisible,
        };
        let file = AddressSpace::create_backing(size).map_err(|_| Error::OutOfMemory)?;
        memory.heap.lock().charge(class, size).ok_or(Error::OutOfMemory)?;
        Ok(Arc::new(Self { id: fresh_id(), file, size, location, features, charged: Some((memory, class)) }))
    }

    /// The memory that another process has [`export`](Self::export)ed.
    pub fn import(file: OwnedFd, location: Location) -> Result<Arc<Self>> {
        let file = File::from(file);
        let size = file.metadata().map_err(|_| Error::OperatingSystem)?.len();
        ensure(is_whole(size) && size > 0, Error::InvalidValue)?;
        let features = Features { is_shareable: true, is_compressible: false };
        Ok(Arc::new(Self { id: fresh_id(), file: file.into(), size, location, features, charged: None }))
    }

    pub fn export(&self) -> Result<OwnedFd> {
        ensure(self.features.is_shareable, Error::InvalidValue)?;
        self.file.try_clone().map_err(|_| Error::OperatingSystem)
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn location(&self) -> Location {
        self.location
    }

    pub fn features(&self) -> Features {
        self.features
    }
}

impl Drop for Physical {
    fn drop(&mut self) {
        if let Some((memory, class)) = self.charged {
            memory.heap.lock().refund(class, self.size);
        }
    }
}

fn is_whole(bytes: u64) -> bool {
    bytes.is_multiple_of(GRANULARITY)
}

impl Reserved {
    fn overlaps_mapping(&self, address: u64, end: u64) -> bool {
        self.mappings.range(..end).next_back().is_some_and(|(_, last)| last.allocation.range().end > address)
    }

    fn holding(&self, address: u64) -> Result<&Mapping> {
        let nearest = self.mappings.range(..=address).next_back().map(|(_, mapping)| mapping);
        nearest.filter(|mapping| mapping.allocation.range().contains(&address)).ok_or(Error::InvalidValue)
    }

    /// The addresses of the whole mappings that make up a range, without gaps.
    fn tiling(&self, address: u64, size: u64) -> Result<Vec<u64>> {
        let end = address.checked_add(size).filter(|_| size > 0).ok_or(Error::InvalidValue)?;
        let mut starts = Vec::new();
        let mut reached = address;
        while reached < end {
            starts.push(reached);
            reached = self.mappings.get(&reached).ok_or(Error::InvalidValue)?.allocation.range().end;
        }
        ensure(reached == end, Error::InvalidValue).map(|()| starts)
    }
}

impl Memory {
    /// Sets addresses aside. An `align` of 0 asks for the least.
    pub fn reserve_addresses(&self, size: u64, align: u64) -> Result<u64> {
        ensure(size > 0 && is_whole(size) && (align == 0 || align.is_power_of_two()), Error::InvalidValue)?;
        let address = self.heap.lock().reserve(size, align).ok_or(Error::OutOfMemory)?;
        self.reserved.lock().ranges.insert(address, size);
        Ok(address)
    }

    /// Takes back a whole reservation, in which nothing is mapped.
    pub fn release_addresses(&self, address: u64, size: u64) -> Result<()> {
        let mut reserved = self.reserved.lock();
        let is_reservation = reserved.ranges.get(&address) == Some(&size);
        ensure(is_reservation && !reserved.overlaps_mapping(address, address + size), Error::InvalidValue)?;
        reserved.ranges.remove(&address);
        self.heap.lock().release(address, size);
        Ok(())
    }

    /// Gives a location access to whole mappings, or takes it away if `flags` is 0.
    pub fn set_access(&self, address: u64, size: u64, location: Location, flags: u32) -> Result<()> {
        let mut reserved = self.reserved.lock();
        let end = reserved.tiling(address, size).map(|_| address + size)?;
        for (&start, mapping) in reserved.mappings.range_mut(address..end) {
            ensure(location != Location::Host || mapping.physical.location == Location::Host, Error::NotSupported)?;
            let was_reachable = !mapping.access.is_empty();
            mapping.access.retain(|&(other, _)| other != location);
            mapping.access.extend((flags != 0).then_some((location, flags)));
            // Kernels may be using a mapping whose access does not change.
            if was_reachable == mapping.access.is_empty() {
                let changed = self.space.set_reachable(start, mapping.allocation.size, !was_reachable);
                changed.map_err(|_| Error::OutOfMemory)?;
            }
        }
        Ok(())
    }

    pub fn access(&self, address: u64, location: Location) -> Result<u32> {
        let reserved = self.reserved.lock();
        let granted = reserved.holding(address)?.access.iter().find(|&&(other, _)| other == location);
        Ok(granted.map_or(0, |&(_, flags)| flags))
    }

    /// The memory that is mapped at `address`.
    pub fn physical_at(&self, address: u64) -> Result<Arc<Physical>> {
        Ok(self.reserved.lock().holding(address)?.physical.clone())
    }
}

impl Context {
    /// Maps `physical` into reserved addresses. Nothing can reach it there until [`Memory::set_access`].
    pub fn map(self: &Arc<Self>, address: u64, size: u64, physical: Arc<Physical>) -> Result<()> {
        let memory = self.platform().memory();
        let end = address.checked_add(size).ok_or(Error::InvalidValue)?;
        ensure(is_whole(address) && is_whole(size) && (1..=physical.size).contains(&size), Error::InvalidValue)?;
        let mut reserved = memory.reserved.lock();
        let is_reserved =
            reserved.ranges.range(..=address).next_back().is_some_and(|(start, size)| end <= start + size);
        ensure(is_reserved && !reserved.overlaps_mapping(address, end), Error::InvalidValue)?;
        let space = memory.space;
        let is_on_host = physical.location == Location::Host;
        let mapped = space.map_alias(address, size, physical.file.as_fd(), 0, is_on_host);
        mapped.and_then(|()| space.set_reachable(address, size, false)).map_err(|_| Error::OutOfMemory)?;
        let allocation = self.enter(address, Request::new(MemoryKind::Mapped, size));
        reserved.mappings.insert(address, Mapping { allocation, physical, access: Vec::new() });
        Ok(())
    }
}

impl Platform {
    /// Ends whole mappings, once the work that might use them is complete.
    pub fn unmap(&self, address: u64, size: u64) -> Result<()> {
        self.memory.reserved.lock().tiling(address, size)?;
        for context in self.contexts() {
            // A sticky error is not this call's to report.
            let _ = context.drain();
        }
        let mut reserved = self.memory.reserved.lock();
        let starts = reserved.tiling(address, size)?;
        for mapping in starts.iter().filter_map(|start| reserved.mappings.remove(start)) {
            self.memory.discard(&mapping.allocation);
        }
        self.memory.space.unmap(address, size).map_err(|_| Error::UnmapFailed)
    }
}
