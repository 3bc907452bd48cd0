//! The limits of a context that a program can read and set.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use crate::{Attribute, Error, Result, ensure};

/// The largest stack that a thread can have.
const MAX_STACK: u64 = 512 << 10;

/// In the order of their numbers in both APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    StackSize,
    PrintfFifoSize,
    MallocHeapSize,
    DeviceSyncDepth,
    PendingLaunchCount,
    L2FetchGranularity,
    PersistingL2Size,
}

/// Each limit with its value in a new context.
const DEFAULTS: [(Limit, u64); 7] = [
    (Limit::StackSize, 1024),
    (Limit::PrintfFifoSize, 8_650_752),
    (Limit::MallocHeapSize, 8 << 20),
    (Limit::DeviceSyncDepth, 0),
    (Limit::PendingLaunchCount, 2048),
    (Limit::L2FetchGranularity, 64),
    (Limit::PersistingL2Size, 9_830_400),
];

impl Limit {
    pub fn from_number(number: u32) -> Result<Self> {
        DEFAULTS.get(number as usize).map(|&(limit, _)| limit).ok_or(Error::InvalidValue)
    }
}

pub struct Limits {
    values: [AtomicU64; DEFAULTS.len()],
    heap_in_use: AtomicBool,
    cache_preference: AtomicU32,
}

impl Default for Limits {
    fn default() -> Self {
        let values = DEFAULTS.map(|(_, value)| AtomicU64::new(value));
        Self { values, heap_in_use: AtomicBool::new(false), cache_preference: AtomicU32::new(0) }
    }
}

impl Limits {
    pub fn get(&self, limit: Limit) -> Result<u64> {
        ensure(limit != Limit::DeviceSyncDepth, Error::UnsupportedLimit)?;
        Ok(self.value(limit))
    }

    pub fn set(&self, limit: Limit, value: u64) -> Result<()> {
        let allowed = match limit {
            Limit::DeviceSyncDepth => return Err(Error::UnsupportedLimit),
            Limit::StackSize => value <= MAX_STACK,
            Limit::MallocHeapSize => !self.heap_in_use.load(Ordering::Relaxed),
            Limit::L2FetchGranularity => value <= 128,
            Limit::PersistingL2Size => value <= Attribute::MaxPersistingL2CacheSize.limit().into(),
            Limit::PrintfFifoSize | Limit::PendingLaunchCount => true,
        };
        ensure(allowed, Error::InvalidValue)?;
        let value = if limit == Limit::StackSize { value.next_multiple_of(16) } else { value };
        self.values[limit as usize].store(value, Ordering::Relaxed);
        Ok(())
    }

    /// The split between shared memory and cache that the program prefers, numbered as in both APIs.
    pub fn cache_preference(&self) -> u32 {
        self.cache_preference.load(Ordering::Relaxed)
    }

    pub fn set_cache_preference(&self, preference: u32) -> Result<()> {
        ensure(preference <= 3, Error::InvalidValue)?;
        self.cache_preference.store(preference, Ordering::Relaxed);
        Ok(())
    }

    pub(crate) fn value(&self, limit: Limit) -> u64 {
        self.values[limit as usize].load(Ordering::Relaxed)
    }

    /// The size of the heap of device `malloc`, which cannot change from now on.
    pub(crate) fn fix_heap_size(&self) -> u64 {
        self.heap_in_use.store(true, Ordering::Relaxed);
        self.value(Limit::MallocHeapSize)
    }

    pub(crate) fn reset(&self) {
        for (limit, value) in DEFAULTS {
            self.values[limit as usize].store(value, Ordering::Relaxed);
        }
        self.heap_in_use.store(false, Ordering::Relaxed);
        self.cache_preference.store(0, Ordering::Relaxed);
    }
}
