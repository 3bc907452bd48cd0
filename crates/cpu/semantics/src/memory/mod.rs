//! Device memory: the process's address space, a block's view of it, and the instructions that access it.

mod access;
mod address_space;
mod atomic;
mod buffer;
mod page_table;
mod transfer;
mod view;

pub use address_space::{AddressSpace, ReserveError};
pub use transfer::Place;
pub use view::{BlockMemory, WINDOW_SLACK, resolve};
