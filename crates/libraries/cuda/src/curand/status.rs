//! `curandStatus_t`

use softwarp_device::Error;

use crate::export::Outcome;

pub type Result<T> = std::result::Result<T, Status>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    NotInitialized = 101,
    AllocationFailed = 102,
    TypeError = 103,
    OutOfRange = 104,
    LengthNotMultiple = 105,
    LaunchFailure = 201,
    PreexistingFailure = 202,
    InitializationFailed = 203,
    InternalError = 999,
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::NotInitialized | Error::InvalidValue => Self::NotInitialized,
            Error::NoDevice => Self::InitializationFailed,
            Error::NotSupported => Self::InternalError,
            Error::IllegalAddress | Error::MisalignedAddress | Error::Assert | Error::LaunchFailure => {
                Self::PreexistingFailure
            }
            _ => Self::LaunchFailure,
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
        let name = match self {
            Ok(()) => "SUCCESS",
            Err(Status::NotInitialized) => "NOT_INITIALIZED",
            Err(Status::AllocationFailed) => "ALLOCATION_FAILED",
            Err(Status::TypeError) => "TYPE_ERROR",
            Err(Status::OutOfRange) => "OUT_OF_RANGE",
            Err(Status::LengthNotMultiple) => "LENGTH_NOT_MULTIPLE",
            Err(Status::LaunchFailure) => "LAUNCH_FAILURE",
            Err(Status::PreexistingFailure) => "PREEXISTING_FAILURE",
            Err(Status::InitializationFailed) => "INITIALIZATION_FAILED",
            Err(Status::InternalError) => "INTERNAL_ERROR",
        };
        format!("CURAND_STATUS_{name}")
    }

    fn into_c(self) -> u32 {
        self.status()
    }
}
