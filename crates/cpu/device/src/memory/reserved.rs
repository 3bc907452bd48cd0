//! The record of reserved addresses, and of the physical memory that is mapped into them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Allocation, Location, Physical};
use crate::{Error, Result, ensure};

#[derive(Default)]
pub(super) struct Reserved {
    /// The size that was asked for, by address.
    pub ranges: BTreeMap<u64, u64>,
    pub mappings: BTreeMap<u64, Mapping>,
}

pub(super) struct Mapping {
    pub allocation: Arc<Allocation>,
    pub physical: Arc<Physical>,
    /// Each location that has access, and the flags that it was given with.
    pub access: Vec<(Location, u32)>,
}

impl Mapping {
    /// Whether any location has this access.
    pub fn permits(&self, write: bool) -> bool {
        const WRITE: u32 = 2;
        self.access.iter().any(|&(_, flags)| !write || flags & WRITE != 0)
    }
}

impl Reserved {
    pub fn overlaps_mapping(&self, address: u64, end: u64) -> bool {
        self.mappings.range(..end).next_back().is_some_and(|(_, last)| last.allocation.range().end > address)
    }

    pub fn holding(&self, address: u64) -> Result<&Mapping> {
        let nearest = self.mappings.range(..=address).next_back().map(|(_, mapping)| mapping);
        nearest.filter(|mapping| mapping.allocation.range().contains(&address)).ok_or(Error::InvalidValue)
    }

    /// The addresses of the whole mappings that make up a range, without gaps.
    pub fn tiling(&self, address: u64, size: u64) -> Result<Vec<u64>> {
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
