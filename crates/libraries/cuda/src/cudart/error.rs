//! The last error, the names of errors, and versions.

use std::ffi::{CStr, c_char};

use softwarp_device::{Error, Result};

use crate::abi::Out;
use crate::export::Plain;
use crate::{process, thread, tools};

fn describe(
    status: u32,
    success: &'static CStr,
    text: impl Fn(Error) -> Option<&'static CStr>,
) -> Plain<*const c_char> {
    let known = Error::from_code(status).filter(|error| error.runtime_name().is_some()).and_then(text);
    Plain(if status == 0 { success } else { known.unwrap_or(c"unrecognized error code") }.as_ptr())
}

runtime_api!(
    fn cudaPeekAtLastError() -> Plain<u32> {
        let status = thread::last_error();
        if status != 0 {
            tools::get().inspect(|tool| tool.error_fetched(status));
        }
        Plain(status)
    }

    fn cudaGetLastError() -> Plain<u32> {
        let status = cudaPeekAtLastError();
        thread::set_last_error(0);
        status
    }

    fn cudaGetErrorName(status: u32) -> Plain<*const c_char> {
        describe(status, c"cudaSuccess", Error::runtime_name)
    }

    fn cudaGetErrorString(status: u32) -> Plain<*const c_char> {
        describe(status, c"no error", |error| Some(error.text()))
    }

    fn cudaDriverGetVersion(version: Out<i32>) -> Result<()> {
        version.set(process::VERSION)
    }

    fn cudaRuntimeGetVersion(version: Out<i32>) -> Result<()> {
        version.set(process::runtime_version())
    }
);
