//! Launching kernels: their arguments and attributes, in the forms that both APIs use.

use std::sync::Arc;

pub use softwarp_abi::launch::LaunchAttribute;
use softwarp_device::{Error, Event, Function, KernelLaunch, LaunchConfig, Result, Stream, ensure};

use super::registry;
use crate::abi::{Dim3, In};
use crate::handle::Handle;
use crate::thread;

/// An array of pointers, one to each argument.
pub type Arguments = In<In<u8>>;

/// The numbers of `cudaLaunchAttributeID`, and the values of those that hold integers.
pub mod attribute {
    use softwarp_device::HintValue;

    pub use softwarp_abi::attribute::launch::*;

    pub fn value(integers: &[u32]) -> HintValue {
        std::array::from_fn(|index| integers.get(index).copied().unwrap_or(0))
    }
}

/// Changes `config` if the attribute means anything here. Returns any event that it wants recorded.
pub fn apply(attribute: &LaunchAttribute, config: &mut LaunchConfig) -> Result<Option<Arc<Event>>> {
    let [first, second, third, ..] = attribute.value;
    match attribute.id {
        attribute::COOPERATIVE => config.cooperative = first != 0,
        attribute::CLUSTER => config.cluster = Some([first, second, third]),
        attribute::PROGRAMMATIC_SERIALIZATION => config.early_start = first != 0,
        attribute::PROGRAMMATIC_EVENT | attribute::COMPLETION_EVENT => {
            return Handle::from_bits(u64::from(second) << 32 | u64::from(first)).get().map(Some);
        }
        attribute::DEVICE_UPDATABLE if first != 0 => {
            return Err(softwarp_device::report::unsupported("kernel nodes that the device updates"));
        }
        id => ensure(id <= attribute::LAST, Error::InvalidValue)?,
    }
    Ok(None)
}

/// `cudaLaunchConfig_t`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ExtendedConfig {
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared: u64,
    pub stream: Handle<Stream>,
    pub attributes: In<LaunchAttribute>,
    pub attribute_count: u32,
}

impl ExtendedConfig {
    /// The launch that it describes, and the events to record after it.
    pub fn resolve(&self) -> Result<(LaunchConfig, Vec<Arc<Event>>)> {
        let mut config = plain_config(self.grid, self.block, self.dynamic_shared);
        let mut events = Vec::new();
        for attribute in self.attributes.slice(self.attribute_count as usize)? {
            events.extend(apply(attribute, &mut config)?);
        }
        Ok((config, events))
    }

    pub fn launch(&self, function: Arc<Function>, arguments: Arguments, extra: In<u64>) -> Result<()> {
        let stream = thread::stream(self.stream)?;
        let (config, events) = self.resolve()?;
        stream.launch(prepare(function, config, arguments, extra)?)?;
        events.iter().try_for_each(|event| event.record(&stream))
    }
}

pub fn plain_config(grid: Dim3, block: Dim3, dynamic_shared: u64) -> LaunchConfig {
    LaunchConfig { grid: grid.0, block: block.0, dynamic_shared, ..LaunchConfig::default() }
}

/// Checks a launch and copies its arguments, which come one by one or packed in a buffer that `extra` points to.
pub fn prepare(
    function: Arc<Function>,
    config: LaunchConfig,
    arguments: Arguments,
    extra: In<u64>,
) -> Result<KernelLaunch> {
    if extra.is_null() {
        let count = function.ir().parameters.len();
        return KernelLaunch::new(function, config, |index, _, place| {
            place.copy_from_slice(arguments.slice(count)?[index].slice(place.len())?);
            Ok(())
        });
    }
    ensure(arguments.is_null(), Error::InvalidValue)?;
    let (buffer, size) = packed_arguments(extra)?;
    let expected = function.ir().parameter_size() as usize;
    if size > expected {
        softwarp_device::refusal::explain(format!(
            "{size} bytes of arguments; the kernel's parameters take {expected}"
        ));
        return Err(Error::LaunchOutOfResources);
    }
    let packed = buffer.slice(size)?;
    KernelLaunch::new(function, config, |_, offset, place| {
        place.copy_from_slice(packed.get(offset..offset + place.len()).ok_or(Error::InvalidValue)?);
        Ok(())
    })
}

/// Reads a list of keys and values that ends with the key 0.
fn packed_arguments(mut extra: In<u64>) -> Result<(In<u8>, usize)> {
    const BUFFER: u64 = 1;
    const SIZE: u64 = 2;
    let mut buffer = In::default();
    let mut size = 0;
    loop {
        // SAFETY: a value follows every key but the last, and has the type that its key names.
        unsafe {
            match extra.get()? {
                0 => return Ok((buffer, size)),
                BUFFER => buffer = extra.at(1).cast().get()?,
                SIZE => size = extra.at(1).cast::<In<usize>>().get()?.get()?,
                _ => return Err(Error::InvalidValue),
            }
            extra = extra.at(2);
        }
    }
}

fn launch(function: u64, config: LaunchConfig, arguments: Arguments, stream: Handle<Stream>) -> Result<()> {
    let launch = prepare(registry::resolve(function)?, config, arguments, In::default())?;
    thread::stream(stream)?.launch(launch)
}

runtime_api!(
    #[also(cudaLaunchKernel_ptsz)]
    fn cudaLaunchKernel(
        function: u64,
        grid: Dim3,
        block: Dim3,
        arguments: Arguments,
        shared: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        launch(function, plain_config(grid, block, shared), arguments, stream)
    }

    #[also(cudaLaunchCooperativeKernel_ptsz)]
    fn cudaLaunchCooperativeKernel(
        function: u64,
        grid: Dim3,
        block: Dim3,
        arguments: Arguments,
        shared: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        launch(function, LaunchConfig { cooperative: true, ..plain_config(grid, block, shared) }, arguments, stream)
    }

    /// A programmatic dependent launch starts only when the kernel before it has ended.
    #[also(cudaLaunchKernelExC_ptsz)]
    fn cudaLaunchKernelExC(config: In<ExtendedConfig>, function: u64, arguments: Arguments) -> Result<()> {
        config.get()?.launch(registry::resolve(function)?, arguments, In::default())
    }
);
