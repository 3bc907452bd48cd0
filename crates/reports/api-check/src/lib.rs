//! The checks that need only a program's API calls: allocations, copies, errors and stream order.
//!
//! [`HostChecker`] is a [`Listener`](softwarp_protocol::events::Listener) and knows nothing of engines. Whoever checks the
//! kernels shares its [`Buffers`], and tells it the [`Footprint`]s of each launch.

mod buffer;
mod checker;
mod copies;
mod errors;
mod exit_status;
mod footprint;
mod guard;
mod history;
pub mod libraries;
mod order;
pub mod wording;
mod written;

pub use buffer::{Buffer, Buffers};
pub use checker::{HostAccesses, HostChecker};
pub use copies::freed_twice;
pub use errors::unfetched_error;
pub use footprint::{Footprint, Mode};
pub use order::Work;
pub use softwarp_findings::{CallSite, Sites};
pub use written::{Written, words as bitmap_words};
