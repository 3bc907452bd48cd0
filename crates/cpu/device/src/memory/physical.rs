//! The physical memory of virtual memory management, which has no address until it is mapped.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use softwarp_semantics::AddressSpace;

use super::advice::Location;
use super::heap::{CHUNK, Class, Heap};
use crate::{Error, Result, ensure, fresh_id};

/// What the sizes of [`Physical`] memory, and the addresses and sizes of its mappings, are multiples of.
pub const GRANULARITY: u64 = CHUNK;

/// Memory without an address. It lasts for as long as anything holds or maps it.
pub struct Physical {
    id: u64,
    pub(super) file: OwnedFd,
    pub(super) size: u64,
    location: Location,
    features: Features,
    /// Whose capacity it counts against. Imported memory counts in the process that made it.
    charged: Option<(&'static Mutex<Heap>, Class)>,
}

/// What [`Physical`] memory was made with.
#[derive(Clone, Copy)]
pub struct Features {
    pub is_shareable: bool,
    /// Only remembered: compression changes nothing that a program can read.
    pub is_compressible: bool,
}

impl Physical {
    pub(super) fn new(
        heap: &'static Mutex<Heap>,
        size: u64,
        location: Location,
        features: Features,
    ) -> Result<Arc<Self>> {
        ensure(is_whole(size) && size > 0, Error::InvalidValue)?;
        let class = match location {
            Location::Device(device) => Class::Device(device),
            Location::Host => Class::HostVisible,
        };
        let file = AddressSpace::create_backing(size).map_err(|_| Error::OutOfMemory)?;
        heap.lock().charge(class, size).ok_or(Error::OutOfMemory)?;
        Ok(Arc::new(Self { id: fresh_id(), file, size, location, features, charged: Some((heap, class)) }))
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
        if let Some((heap, class)) = self.charged {
            heap.lock().refund(class, self.size);
        }
    }
}

pub(super) fn is_whole(bytes: u64) -> bool {
    bytes.is_multiple_of(GRANULARITY)
}
