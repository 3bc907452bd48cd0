//! Finding the driver's functions by name, and refusing its private tables.

use softwarp_device::{Error, Result, ensure, report};
use softwarp_os::loader;

use crate::abi::{Out, Text};
use crate::export::{self, Plain};
use crate::{process, thread};

/// Whether one of NVIDIA's compilers made this call. They ask for a private table, and do well without it.
fn is_called_by_compiler() -> bool {
    const DEPTH: usize = 24;
    let mut callers = loader::return_addresses().into_iter().take(DEPTH).filter_map(loader::locate);
    callers.any(|(file, _)| ["libnvrtc", "libnvJitLink"].iter().any(|name| file.to_string_lossy().contains(name)))
}

driver_api!(
    #[since(11030)]
    fn cuGetProcAddress(name: Text, address: Out<*const ()>, version: u32, flags: u64) -> Result<()> {
        cuGetProcAddress_v2(name, address, version, flags, Out::default())?;
        ensure(!address.get()?.is_null(), Error::NotFound)
    }

    #[since(12000)]
    fn cuGetProcAddress_v2(
        name: Text,
        address: Out<*const ()>,
        version: u32,
        flags: u64,
        status: Out<u32>,
    ) -> Result<()> {
        let per_thread = *[thread::call().per_thread, false, true].get(flags as usize).ok_or(Error::InvalidValue)?;
        ensure(version / 1000 <= process::VERSION as u32 / 1000, Error::InvalidValue)?;
        let found = export::find_driver_function(&name.string()?, version, per_thread);
        address.set(found.unwrap_or_default())?;
        status.offer(found.map_or_else(|missing| missing as u32, |_| 0));
        Ok(())
    }

    /// Always "not supported": the tables are undocumented. That is why a statically linked runtime cannot run.
    fn cuGetExportTable(table: Out<u64>, _id: u64) -> Plain<u32> {
        table.offer(0);
        if !is_called_by_compiler() {
            report::failure(
                "the program, or one of its libraries, has the CUDA runtime linked in statically, which the CPU device \
                 cannot serve. Rebuild it with `softwarp nvcc`, or with `nvcc -cudart shared`",
            );
        }
        Plain(Error::NotSupported.code())
    }
);
