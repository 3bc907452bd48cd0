//! Generators: their options, and filling memory from them.

use std::slice;
use std::sync::Arc;

use parking_lot::Mutex;
use softwarp_device::{Error, LibraryCall, Memory, Region, Stream, Work, ensure, fresh_id};
use softwarp_random::sobol::MAX_DIMENSIONS;
use softwarp_random::{self as random, Algorithm, Options};

use super::status::{Result, Status};
use crate::abi::Out;
use crate::handle::{Handle, objects};
use crate::thread;

const MAX_POISSON_MEAN: f64 = 4e9;

pub struct Generator {
    id: u64,
    is_on_host: bool,
    /// Sets apart the sequences of generators that share an algorithm here.
    salt: u64,
    state: Mutex<Configuration>,
}

#[derive(Clone)]
struct Configuration {
    options: Options,
    stream: Handle<Stream>,
    /// It starts at its first use. A change of options replaces it, and leaves the old one to the work that is queued.
    sequence: Arc<Mutex<Option<random::Generator>>>,
}

objects! { Generator => NotInitialized, }

impl Generator {
    fn id(&self) -> u64 {
        self.id
    }
}

fn create(handle: Out<Handle<Generator>>, kind: u32, is_on_host: bool) -> Result<()> {
    let (algorithm, salt) = match kind {
        100 | 101 => (Algorithm::Xorwow, 0),
        161 => (Algorithm::Philox, 0),
        // MRG32k3a and the two Mersenne twisters.
        121 | 141 | 142 => (Algorithm::Philox, u64::from(kind) << 56),
        200..=204 => (Algorithm::Sobol { is_wide: kind >= 203, is_scrambled: matches!(kind, 202 | 204) }, 0),
        _ => return Err(Status::TypeError),
    };
    let options = Options { algorithm, seed: salt, dimensions: 1, offset: 0 };
    let state = Mutex::new(Configuration { options, stream: Handle::default(), sequence: Arc::default() });
    Ok(handle.set_with(|| Ok(Handle::own(Arc::new(Generator { id: fresh_id(), is_on_host, salt, state }))))?)
}

fn algorithm(handle: Handle<Generator>) -> Result<Algorithm> {
    Ok(handle.get()?.state.lock().options.algorithm)
}

fn is_quasi(handle: Handle<Generator>) -> Result<bool> {
    Ok(matches!(algorithm(handle)?, Algorithm::Sobol { .. }))
}

fn is_wide(handle: Handle<Generator>) -> Result<bool> {
    Ok(matches!(algorithm(handle)?, Algorithm::Sobol { is_wide: true, .. }))
}

fn restart(handle: Handle<Generator>, change: impl FnOnce(&mut Options)) -> Result<()> {
    let generator = handle.get()?;
    let mut state = generator.state.lock();
    change(&mut state.options);
    state.sequence = Arc::default();
    Ok(())
}

fn generate<T>(
    name: &'static str,
    handle: Handle<Generator>,
    address: u64,
    count: usize,
    fill: impl Fn(&mut random::Generator, &mut [T]) + Send + Sync + 'static,
) -> Result<()> {
    let generator = handle.get()?;
    let Configuration { options, stream, sequence } = generator.state.lock().clone();
    ensure(count.is_multiple_of(options.dimensions), Status::LengthNotMultiple)?;
    if count == 0 {
        return Ok(());
    }
    let size =
        count.checked_mul(size_of::<T>()).filter(|&size| size <= isize::MAX as usize).ok_or(Status::OutOfRange)?;
    let fill_at = move |place: *mut u8| {
        ensure(place.cast::<T>().is_aligned(), Error::MisalignedAddress)?;
        // SAFETY: the place is aligned, and is mapped device memory or the host memory that the API requires.
        let values = unsafe { slice::from_raw_parts_mut(place.cast(), count) };
        fill(sequence.lock().get_or_insert_with(|| random::Generator::new(options)), values);
        Ok(())
    };
    if generator.is_on_host {
        ensure(address != 0, Status::NotInitialized)?;
        return fill_at(address as *mut u8).map_err(|_| Status::LaunchFailure);
    }
    let run = Box::new(move |memory: &Memory| fill_at(memory.translate(address, size as u64)?));
    let call = LibraryCall {
        name,
        flops: 0,
        element_bytes: 0,
        reads: Vec::new(),
        writes: vec![Region::linear(address, size as u64)],
        run,
    };
    Ok(thread::stream(stream)?.submit(Work::Library(Arc::new(call)))?)
}

/// A pseudorandom generator makes normal values in pairs.
fn check_pairs(handle: Handle<Generator>, count: usize) -> Result<()> {
    ensure(is_quasi(handle)? || count.is_multiple_of(2), Status::LengthNotMultiple)
}

library_api!(
    /// [The libraries](libraries.md) says which sequences are NVIDIA's.
    fn curandCreateGenerator(handle: Out<Handle<Generator>>, kind: u32) -> Result<()> {
        thread::context().map_err(|_| Status::InitializationFailed)?;
        create(handle, kind, false)
    }

    fn curandCreateGeneratorHost(handle: Out<Handle<Generator>>, kind: u32) -> Result<()> {
        create(handle, kind, true)
    }

    fn curandDestroyGenerator(handle: Handle<Generator>) -> Result<()> {
        Ok(handle.take().map(drop)?)
    }

    fn curandSetStream(handle: Handle<Generator>, stream: Handle<Stream>) -> Result<()> {
        handle.get()?.state.lock().stream = stream;
        Ok(())
    }

    fn curandSetPseudoRandomGeneratorSeed(handle: Handle<Generator>, seed: u64) -> Result<()> {
        ensure(!is_quasi(handle)?, Status::TypeError)?;
        let salt = handle.get()?.salt;
        restart(handle, |options| options.seed = seed ^ salt)
    }

    fn curandSetGeneratorOffset(handle: Handle<Generator>, offset: u64) -> Result<()> {
        restart(handle, |options| options.offset = offset)
    }

    /// Every ordering gives the default one.
    fn curandSetGeneratorOrdering(handle: Handle<Generator>, ordering: u32) -> Result<()> {
        ensure(if is_quasi(handle)? { ordering == 201 } else { (100..=104).contains(&ordering) }, Status::OutOfRange)?;
        restart(handle, |_| {})
    }

    fn curandSetQuasiRandomGeneratorDimensions(handle: Handle<Generator>, dimensions: u32) -> Result<()> {
        ensure(is_quasi(handle)?, Status::TypeError)?;
        ensure((1..=MAX_DIMENSIONS).contains(&(dimensions as usize)), Status::OutOfRange)?;
        restart(handle, |options| options.dimensions = dimensions as usize)
    }

    fn curandGenerateSeeds(handle: Handle<Generator>) -> Result<()> {
        let Configuration { options, sequence, .. } = handle.get()?.state.lock().clone();
        sequence.lock().get_or_insert_with(|| random::Generator::new(options));
        Ok(())
    }

    fn curandGenerate(handle: Handle<Generator>, address: u64, count: usize) -> Result<()> {
        ensure(!is_wide(handle)?, Status::TypeError)?;
        generate("curandGenerate", handle, address, count, random::Generator::bits)
    }

    fn curandGenerateLongLong(handle: Handle<Generator>, address: u64, count: usize) -> Result<()> {
        ensure(is_wide(handle)?, Status::TypeError)?;
        generate("curandGenerateLongLong", handle, address, count, random::Generator::wide_bits)
    }

    fn curandGenerateUniform(handle: Handle<Generator>, address: u64, count: usize) -> Result<()> {
        generate("curandGenerateUniform", handle, address, count, random::Generator::uniform)
    }

    fn curandGenerateUniformDouble(handle: Handle<Generator>, address: u64, count: usize) -> Result<()> {
        generate("curandGenerateUniformDouble", handle, address, count, random::Generator::uniform_double)
    }

    fn curandGenerateNormal(
        handle: Handle<Generator>,
        address: u64,
        count: usize,
        mean: f32,
        spread: f32,
    ) -> Result<()> {
        check_pairs(handle, count)?;
        generate("curandGenerateNormal", handle, address, count, move |generator, values| {
            generator.normal(values, |x| mean + spread * x);
        })
    }

    fn curandGenerateNormalDouble(
        handle: Handle<Generator>,
        address: u64,
        count: usize,
        mean: f64,
        spread: f64,
    ) -> Result<()> {
        check_pairs(handle, count)?;
        generate("curandGenerateNormalDouble", handle, address, count, move |generator, values| {
            generator.normal_double(values, |x| mean + spread * x);
        })
    }

    fn curandGenerateLogNormal(
        handle: Handle<Generator>,
        address: u64,
        count: usize,
        mean: f32,
        spread: f32,
    ) -> Result<()> {
        check_pairs(handle, count)?;
        generate("curandGenerateLogNormal", handle, address, count, move |generator, values| {
            generator.normal(values, |x| (mean + spread * x).exp());
        })
    }

    fn curandGenerateLogNormalDouble(
        handle: Handle<Generator>,
        address: u64,
        count: usize,
        mean: f64,
        spread: f64,
    ) -> Result<()> {
        check_pairs(handle, count)?;
        generate("curandGenerateLogNormalDouble", handle, address, count, move |generator, values| {
            generator.normal_double(values, |x| (mean + spread * x).exp());
        })
    }

    fn curandGeneratePoisson(handle: Handle<Generator>, address: u64, count: usize, mean: f64) -> Result<()> {
        ensure(mean > 0.0 && mean <= MAX_POISSON_MEAN, Status::OutOfRange)?;
        generate("curandGeneratePoisson", handle, address, count, move |generator, values| {
            generator.poisson(values, mean)
        })
    }
);
