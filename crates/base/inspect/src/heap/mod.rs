//! The heap of glibc's `malloc`, which the program shares with softwarp.
//!
//! [`layout`] reads it, [`marks`] tells softwarp's blocks from the program's, and [`Blocks`] finds the block that a
//! pointer belongs to. With any other allocator in glibc's place, nothing is known.

mod blocks;
pub(crate) mod layout;
pub mod marks;

pub use blocks::{Blocks, Misuse};
pub use marks::Marking;
