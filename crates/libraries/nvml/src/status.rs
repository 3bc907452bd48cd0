//! `nvmlReturn_t`.

use std::ffi::CStr;

pub type Status = u32;
pub type Result<T = ()> = std::result::Result<T, Status>;

pub const UNINITIALISED: Status = 1;
pub const INVALID_ARGUMENT: Status = 2;
pub const NOT_SUPPORTED: Status = 3;
pub const NOT_FOUND: Status = 6;
pub const INSUFFICIENT_SIZE: Status = 7;
pub const DRIVER_NOT_LOADED: Status = 9;

pub fn text(status: Status) -> &'static CStr {
    match status {
        0 => c"Success",
        UNINITIALISED => c"Uninitialized",
        INVALID_ARGUMENT => c"Invalid Argument",
        NOT_SUPPORTED => c"Not Supported",
        NOT_FOUND => c"Not Found",
        INSUFFICIENT_SIZE => c"Insufficient Size",
        DRIVER_NOT_LOADED => c"Driver Not Loaded",
        _ => c"Unknown Error",
    }
}
