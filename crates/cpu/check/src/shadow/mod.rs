//! What is remembered of memory during a launch: who touched it last, and which of its bits have a value.

mod cells;
mod cluster;
mod global;
mod local;
mod locks;
mod mbarrier;
mod runs;
mod shared;
mod stamp;
mod volatile;

pub use cells::{Conflict, HappensBefore, RangeAccess};
pub use cluster::{ClusterShadow, RemoteUse};
pub use global::{GlobalShadow, Page, PageCache, PagePool};
pub use local::LocalShadow;
pub use locks::{GuardedAccess, LockHistories, LockedAddress, MAX_GUARDED};
pub use mbarrier::{AsyncRange, MbarrierInit, MbarrierShadow, ThreadEvent};
pub use shared::SharedShadow;
pub use stamp::StampLayout;
pub use volatile::{PolledWord, VolatileConflicts};
