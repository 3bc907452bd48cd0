//! The driver's log of errors, which PyTorch listens to from its start.

use softwarp_device::{Error, Result, ensure, fresh_id};

use crate::abi::Out;

driver_api!(
    /// The callback is never called, since softwarp explains errors on standard error.
    #[since(12090)]
    fn cuLogsRegisterCallback(callback: u64, _data: u64, handle: Out<u64>) -> Result<()> {
        ensure(callback != 0, Error::InvalidValue)?;
        handle.offer(fresh_id());
        Ok(())
    }

    #[since(12090)]
    fn cuLogsUnregisterCallback(handle: u64) -> Result<()> {
        ensure(handle != 0, Error::InvalidValue)
    }
);
