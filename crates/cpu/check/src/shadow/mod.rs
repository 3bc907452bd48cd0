//! What is remembered of memory during a launch: who touched it last, and which of its bits have a value.

mod cells;
mod cluster;
mod global;
mod shared;
mod stamp;

pub use cells::{Conflict, HappensBefore, RangeAccess};
pub use cluster::ClusterShadow;
pub use global::{GlobalShadow, Page, PageCache, PagePool};
pub use shared::{AsyncRange, MbarrierShadow, SharedShadow};
pub use stamp::StampLayout;
