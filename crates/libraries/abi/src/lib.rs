//! The types and constants of CUDA's C interface that more than one crate needs: the CPU device implements that
//! interface, the interposer stands in front of it, and the command line and the fuzzer call it.
//!
//! These are layouts and numbers, as `cuda.h` documents them. What a value means is left to those who read it.

#![forbid(unsafe_code)]

pub mod attribute;
pub mod copy;
pub mod launch;

/// The name of NVIDIA's driver library.
pub const DRIVER_LIBRARY: &str = "libcuda.so.1";

/// A `CUresult`.
pub type Status = u32;

/// A context, stream, event, module, function, array, graph or node.
pub type Handle = usize;

pub const LEGACY_STREAM: Handle = 1;
pub const PER_THREAD_STREAM: Handle = 2;

/// The flag of a stream that does not wait for the legacy stream.
pub const NON_BLOCKING: u32 = 1;

/// Values of `CUresult`.
pub mod status {
    use super::Status;

    pub const SUCCESS: Status = 0;
    pub const INVALID_VALUE: Status = 1;
    pub const OUT_OF_MEMORY: Status = 2;
    pub const NOT_FOUND: Status = 500;
    pub const NOT_READY: Status = 600;
    pub const UNKNOWN: Status = 999;
}

/// Values of `CUjit_option`. The option after a log is its size.
pub mod jit_option {
    pub const MAX_REGISTERS: u32 = 0;
    pub const THREADS_PER_BLOCK: u32 = 1;
    pub const INFO_LOG: u32 = 3;
    pub const ERROR_LOG: u32 = 5;
    pub const ERROR_LOG_SIZE: u32 = 6;
    pub const OPTIMIZATION_LEVEL: u32 = 7;
}
