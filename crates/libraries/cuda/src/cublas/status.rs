//! `cublasStatus_t`

use std::ffi::CStr;

use softwarp_device::{Error, report};

use crate::export::Outcome;

pub type Result<T> = std::result::Result<T, Status>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    NotInitialized = 1,
    AllocFailed = 3,
    InvalidValue = 7,
    MappingError = 11,
    ExecutionFailed = 13,
    InternalError = 14,
    /// A combination that NVIDIA's library lacks too. For what only we lack, there is [`unsupported`].
    NotSupported = 15,
}

/// Each code with its name and the text that programs print.
const WORDS: [(u32, &CStr, &CStr); 10] = [
    (0, c"CUBLAS_STATUS_SUCCESS", c"success"),
    (1, c"CUBLAS_STATUS_NOT_INITIALIZED", c"the library was not initialized"),
    (3, c"CUBLAS_STATUS_ALLOC_FAILED", c"the resource allocation failed"),
    (7, c"CUBLAS_STATUS_INVALID_VALUE", c"an unsupported value or parameter was passed to the function"),
    (8, c"CUBLAS_STATUS_ARCH_MISMATCH", c"the function requires an architectural feature absent from the device"),
    (11, c"CUBLAS_STATUS_MAPPING_ERROR", c"an access to GPU memory space failed"),
    (13, c"CUBLAS_STATUS_EXECUTION_FAILED", c"the function failed to launch on the GPU"),
    (14, c"CUBLAS_STATUS_INTERNAL_ERROR", c"an internal operation failed"),
    (15, c"CUBLAS_STATUS_NOT_SUPPORTED", c"the requested functionality is not supported"),
    (16, c"CUBLAS_STATUS_LICENSE_ERROR", c"the license check failed"),
];

pub fn name_and_text(code: u32) -> (&'static CStr, &'static CStr) {
    let known = WORDS.iter().find(|&&(known, ..)| known == code);
    known.map_or((c"<unknown>", c"<unknown>"), |&(_, name, text)| (name, text))
}

pub fn valid(condition: bool) -> Result<()> {
    if condition { Ok(()) } else { Err(Status::InvalidValue) }
}

pub fn supported(condition: bool) -> Result<()> {
    if condition { Ok(()) } else { Err(Status::NotSupported) }
}

pub fn unsupported(what: &str) -> Status {
    report::unsupported(what).into()
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::InvalidValue => Self::InvalidValue,
            Error::OutOfMemory => Self::AllocFailed,
            Error::NotSupported => Self::NotSupported,
            Error::NotInitialized | Error::NoDevice => Self::NotInitialized,
            _ => Self::ExecutionFailed,
        }
    }
}

impl Outcome for Result<()> {
    type C = u32;

    fn after_panic() -> Self {
        Err(Status::InternalError)
    }

    fn status(&self) -> u32 {
        self.map_or_else(|status| status as u32, |()| 0)
    }

    fn status_name(&self) -> String {
        name_and_text(self.status()).0.to_string_lossy().into_owned()
    }

    fn into_c(self) -> u32 {
        self.status()
    }
}
