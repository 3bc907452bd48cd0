//! The oldest way to launch, in which calls set a function's block shape and arguments one at a time.

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use softwarp_device::{Error, KernelLaunch, LaunchConfig, Result, Stream, ensure};

use crate::abi::In;
use crate::cudart::registry::resolve;
use crate::handle::Handle;
use crate::thread::{self, DEFAULT_STREAM};

const MAX_ARGUMENT_BYTES: usize = 4096;

/// What has been set for each function, by its id.
static PENDING: Mutex<FxHashMap<u64, Pending>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

#[derive(Clone, Default)]
struct Pending {
    config: LaunchConfig,
    arguments: Vec<u8>,
}

fn change(function: u64, change: impl FnOnce(&mut Pending)) -> Result<()> {
    let id = resolve(function)?.id();
    change(PENDING.lock().entry(id).or_default());
    Ok(())
}

fn set_argument(function: u64, offset: u32, bytes: &[u8]) -> Result<()> {
    let place = offset as usize..offset as usize + bytes.len();
    ensure(place.end <= MAX_ARGUMENT_BYTES, Error::InvalidValue)?;
    change(function, |pending| {
        pending.arguments.resize(pending.arguments.len().max(place.end), 0);
        pending.arguments[place].copy_from_slice(bytes);
    })
}

driver_api!(
    fn cuFuncSetBlockShape(function: u64, x: u32, y: u32, z: u32) -> Result<()> {
        change(function, |pending| pending.config.block = [x, y, z])
    }

    fn cuFuncSetSharedSize(function: u64, bytes: u32) -> Result<()> {
        change(function, |pending| pending.config.dynamic_shared = bytes.into())
    }

    fn cuParamSetSize(function: u64, bytes: u32) -> Result<()> {
        ensure(bytes as usize <= MAX_ARGUMENT_BYTES, Error::InvalidValue)?;
        change(function, |pending| pending.arguments.resize(bytes as usize, 0))
    }

    fn cuParamSeti(function: u64, offset: u32, value: u32) -> Result<()> {
        set_argument(function, offset, &value.to_le_bytes())
    }

    fn cuParamSetf(function: u64, offset: u32, value: f32) -> Result<()> {
        set_argument(function, offset, &value.to_le_bytes())
    }

    fn cuParamSetv(function: u64, offset: u32, bytes: In<u8>, count: u32) -> Result<()> {
        set_argument(function, offset, bytes.slice(count as usize)?)
    }

    fn cuLaunch(function: u64) -> Result<()> {
        cuLaunchGrid(function, 1, 1)
    }

    fn cuLaunchGrid(function: u64, width: u32, height: u32) -> Result<()> {
        cuLaunchGridAsync(function, width, height, DEFAULT_STREAM)
    }

    fn cuLaunchGridAsync(function: u64, width: u32, height: u32, stream: Handle<Stream>) -> Result<()> {
        let function = resolve(function)?;
        let Pending { config, arguments } = PENDING.lock().get(&function.id()).cloned().unwrap_or_default();
        let config = LaunchConfig { grid: [width, height, 1], ..config };
        thread::stream(stream)?.launch(KernelLaunch::new(function, config, |_, offset, place| {
            place.copy_from_slice(arguments.get(offset..offset + place.len()).ok_or(Error::InvalidValue)?);
            Ok(())
        })?)
    }
);
