//! The mistakes of a kernel in the user's terms, whichever device found them.
//!
//! Threads are passed by name, as in "thread 5 of block (2, 1)".

mod access;
mod memory;
mod race;
mod sync;
mod undefined;

pub use access::BadAccess;
pub use memory::{Memory, MemoryKind};
pub use race::{Distance, Race, RaceCause, Side};
pub use sync::{divergence, missing_lane};
pub use undefined::{Origin, Usage, undefined};
