//! What depends on the processor's registers. Both architectures offer the same functions.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod host;

pub use host::DefaultFloatMode;
pub(crate) use host::{abandon, call_on_stack, enter, program_counter, writes};

/// What [`enter`] returns, in two registers.
#[repr(C)]
pub(crate) struct CallResult {
    pub value: u64,
    pub faulted: u64,
}
