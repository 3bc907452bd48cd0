//! Starting the driver, asking about devices, and naming errors.

use std::ffi::{CStr, c_char};

use softwarp_device::{Attribute, Error, Result, ensure};

use crate::abi::Out;
use crate::export::Plain;
use crate::{process, thread};

/// The fields of `CUdevprop`, in order.
const OLD_PROPERTIES: [Attribute; 14] = {
    use Attribute::*;
    [
        MaxThreadsPerBlock,
        MaxBlockDimX,
        MaxBlockDimY,
        MaxBlockDimZ,
        MaxGridDimX,
        MaxGridDimY,
        MaxGridDimZ,
        MaxSharedMemoryPerBlock,
        TotalConstantMemory,
        WarpSize,
        MaxPitch,
        MaxRegistersPerBlock,
        ClockRate,
        TextureAlignment,
    ]
};

/// Asking about a status that does not exist is no fault of the program's, so tools are not told.
fn describe(
    status: u32,
    answer: Out<*const c_char>,
    success: &'static CStr,
    text: impl Fn(Error) -> Option<&'static CStr>,
) -> Plain<u32> {
    let known = Error::from_code(status).filter(|error| error.driver_name().is_some()).and_then(text);
    let known = if status == 0 { Some(success) } else { known };
    let is_answered = answer.set(known.map(CStr::as_ptr).unwrap_or_default()).is_ok() && known.is_some();
    Plain(if is_answered { 0 } else { Error::InvalidValue.code() })
}

driver_api!(
    fn cuInit(flags: u32) -> Result<()> {
        ensure(flags == 0, Error::InvalidValue)?;
        process::start().map(drop)
    }

    fn cuGetErrorName(status: u32, name: Out<*const c_char>) -> Plain<u32> {
        describe(status, name, c"CUDA_SUCCESS", Error::driver_name)
    }

    fn cuGetErrorString(status: u32, text: Out<*const c_char>) -> Plain<u32> {
        describe(status, text, c"no error", |error| Some(error.text()))
    }

    fn cuDeviceGet(device: Out<i32>, ordinal: i32) -> Result<()> {
        thread::device(ordinal)?;
        device.set(ordinal)
    }

    /// The name is softwarp's own.
    fn cuDeviceGetName(name: Out<c_char>, capacity: i32, ordinal: i32) -> Result<()> {
        name.set_text(&thread::device(ordinal)?.name(), capacity.max(0) as usize)
    }

    #[also(cuDeviceGetUuid)]
    fn cuDeviceGetUuid_v2(uuid: Out<[u8; 16]>, ordinal: i32) -> Result<()> {
        uuid.set(thread::device(ordinal)?.uuid())
    }

    #[since(3020)]
    fn cuDeviceTotalMem_v2(bytes: Out<u64>, ordinal: i32) -> Result<()> {
        let (_, total) = thread::platform()?.memory().availability(thread::device(ordinal)?.ordinal());
        bytes.set(total)
    }

    fn cuDeviceComputeCapability(major: Out<i32>, minor: Out<i32>, ordinal: i32) -> Result<()> {
        let device = thread::device(ordinal)?;
        major.set(device.attribute(Attribute::ComputeCapabilityMajor))?;
        minor.set(device.attribute(Attribute::ComputeCapabilityMinor))
    }

    fn cuDeviceGetProperties(properties: Out<[i32; 14]>, ordinal: i32) -> Result<()> {
        let device = thread::device(ordinal)?;
        properties.set(OLD_PROPERTIES.map(|attribute| device.attribute(attribute)))
    }

    /// No context can be confined to some multiprocessors.
    #[since(11040)]
    fn cuDeviceGetExecAffinitySupport(is_supported: Out<i32>, kind: u32, ordinal: i32) -> Result<()> {
        thread::device(ordinal)?;
        ensure(kind == 0, Error::InvalidValue)?;
        is_supported.set(0)
    }
);
