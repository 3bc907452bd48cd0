//! Finding the driver's functions by name, through either API, and refusing its private tables.

use std::path::PathBuf;

use softwarp_device::{Error, Result, ensure, origin, report};
use softwarp_os::loader;

use crate::abi::{Out, Text};
use crate::export::{Export, Plain};
use crate::thread::{self, ApiCall, Face};
use crate::{driver, process};

/// Why [`find_driver_function`] found nothing, numbered as in both APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Missing {
    NoSuchSymbol = 1,
    VersionTooLow = 2,
}

/// The newest form of the driver function `name`, without any `_v2`, that CUDA `version` had.
fn find_driver_function(name: &str, version: u32, per_thread: bool) -> Result<*const (), Missing> {
    let is_form = |export: &&Export| {
        let suffix = export.entries[0].symbol.strip_prefix(name);
        let is_version = |suffix: &str| suffix.strip_prefix("_v").is_some_and(|number| number.parse::<u32>().is_ok());
        suffix.is_some_and(|suffix| suffix.is_empty() || is_version(suffix))
    };
    let exports = driver::SECTIONS.iter().flat_map(|(_, exports)| *exports).chain(EXPORTS);
    let mut forms = exports.filter(is_form).peekable();
    forms.peek().ok_or(Missing::NoSuchSymbol)?;
    let newest = forms.filter(|form| form.since <= version).max_by_key(|form| form.since);
    let entries = newest.ok_or(Missing::VersionTooLow)?.entries;
    let for_thread = entries.iter().find(|entry| per_thread && ApiCall::new(Face::Driver, entry.symbol).per_thread);
    Ok(for_thread.unwrap_or(&entries[0]).address)
}

/// Whether one of NVIDIA's compilers made this call. They ask for a private table, and do well without it.
fn is_called_by_compiler() -> bool {
    const DEPTH: usize = 24;
    let mut callers = loader::return_addresses().into_iter().take(DEPTH).filter_map(loader::locate);
    callers.any(|(file, _)| ["libnvrtc", "libnvJitLink"].iter().any(|name| file.to_string_lossy().contains(name)))
}

/// The executable or library that made this call.
fn calling_file() -> PathBuf {
    let mut files = loader::return_addresses().into_iter().map(origin::file_at);
    let own = files.next().unwrap_or_default();
    files.find(|file| *file != own).unwrap_or(own)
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
        let found = find_driver_function(&name.string()?, version, per_thread);
        address.set(found.unwrap_or_default())?;
        status.offer(found.map_or_else(|missing| missing as u32, |_| 0));
        Ok(())
    }

    /// Always "not supported": the tables are undocumented. That is why a stripped static runtime cannot run.
    fn cuGetExportTable(table: Out<u64>, _id: u64) -> Plain<u32> {
        table.offer(0);
        if !is_called_by_compiler() {
            let file = calling_file();
            report::failure(format_args!(
                "{} has the CUDA runtime linked in statically, which the CPU device cannot serve. {}",
                file.display(),
                origin::way_out(&file, "-cudart shared")
            ));
        }
        Plain(Error::NotSupported.code())
    }
);

pub mod runtime {
    use softwarp_device::{Error, Result, ensure};

    use crate::abi::{Out, Text};
    use crate::{process, thread};

    runtime_api!(
        #[also(cudaGetDriverEntryPoint_ptsz)]
        fn cudaGetDriverEntryPoint(name: Text, address: Out<*const ()>, flags: u64, status: Out<u32>) -> Result<()> {
            cudaGetDriverEntryPointByVersion(name, address, process::runtime_version() as u32, flags, status)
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
            super::cuGetProcAddress_v2(name, address, version, flags, status)
        }
    );
}
