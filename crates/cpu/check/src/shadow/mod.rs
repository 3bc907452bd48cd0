//! What is remembered of memory during a launch: who touched it last, and which of its bits have a value.

mod cells;
mod global;
mod shared;
mod stamp;

pub use cells::{Conflict, Judge, Visit};
pub use global::{GlobalShadow, Page, PageCache, PagePool};
pub use shared::{Flight, Mbarrier, SharedShadow};
pub use stamp::StampLayout;
