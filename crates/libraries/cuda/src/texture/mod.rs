//! Arrays, texture objects and surface objects, in both APIs.

pub mod array;
pub mod copy;
pub mod driver;
pub mod driver_copy;
mod format;
pub mod object;
