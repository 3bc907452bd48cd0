//! Rewrites a PTX kernel into a *twin* that checks or counts what it does.
//!
//! A twin is a module of its own with one kernel, which is launched in place of the original. It takes the same
//! parameters and one more, and it uses the original module's global variables through their addresses. Instructions
//! that we do not know are left as they are.
//!
//! A [`Survey`] says what a kernel does, so that the caller can plan a twin for [`check`] or [`count`]. It draws on
//! the analyses that the CPU device uses, for which alone the kernel is lowered. Nothing here talks to a driver.

#![forbid(unsafe_code)]

mod aborts;
mod access;
mod blind_spots;
mod body;
pub mod check;
pub mod count;
mod frame;
mod habits;
mod lowering;
mod ordering;
mod origins;
mod outline;
mod steering;
mod support;
mod survey;
mod table;
mod text;
mod unit;

pub use aborts::Aborts;
pub use access::Space;
pub use blind_spots::BlindSpot;
pub use outline::{KernelOutline, NamedVariable};
pub use survey::{Features, Plane, Pointer, PointerSource, SharedUse, Survey};
pub use table::{AllocationBounds, TensorBox, table_words};
pub use unit::Source;

/// The compute capability that twins need, as in 80 for 8.0.
pub const OLDEST_ARCHITECTURE: u32 = 80;

/// Why a kernel has no twin, in words that follow its name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("its PTX is not in the program")]
    Missing,
    #[error("its PTX cannot be read: {0}")]
    Syntax(String),
    #[error("its PTX cannot be analysed: {0}")]
    Analysis(String),
    #[error("it uses {0}")]
    Uses(&'static str),
}

impl From<softwarp_ptx::Error> for Error {
    fn from(error: softwarp_ptx::Error) -> Self {
        Self::Syntax(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;
