//! The last error, the names of errors, versions, and finding the driver's functions.

use std::ffi::{CStr, c_char};

use softwarp_device::{Error, Result, ensure};

use crate::abi::{Out, Text};
use crate::export::Plain;
use crate::{driver, process, thread, tools};

const CUDA_12_VERSION: i32 = 12090;

fn describe(
    status: u32,
    success: &'static CStr,
    text: impl Fn(Error) -> Option<&'static CStr>,
) -> Plain<*const c_char> {
    let known = Error::from_code(status).filter(|error| error.runtime_name().is_some()).and_then(text);
    Plain(if status == 0 { success } else { known.unwrap_or(c"unrecognized error code") }.as_ptr())
}

pub fn runtime_version() -> i32 {
    if process::is_cuda_12() { CUDA_12_VERSION } else { process::VERSION }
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
        version.set(runtime_version())
    }

    #[also(cudaGetDriverEntryPoint_ptsz)]
    fn cudaGetDriverEntryPoint(name: Text, address: Out<*const ()>, flags: u64, status: Out<u32>) -> Result<()> {
        cudaGetDriverEntryPointByVersion(name, address, runtime_version() as u32, flags, status)
    }

    #[also(cudaGetDriverEntryPointByVersion_ptsz)]
    fn cudaGetDriverEntryPointByVersion(
        name: Text,
        address: Out<*const ()>,
        version: u32,
        flags: u64,
        status: Out<u32>,
    ) -> Result<()> {
        thread::platform()?;
        ensure(version <= process::VERSION as u32, Error::InvalidValue)?;
        driver::lookup::cuGetProcAddress_v2(name, address, version, flags, status)
    }
);
