//! Running a plan.

use std::sync::OnceLock;

use softwarp_blas::tensor::Number;
use softwarp_blas::{Type, parallel};
use softwarp_device::{Memory, Region, ensure};
use softwarp_fft::{Transform, TransformKind};

use super::geometry::Geometry;
use super::plan;
use super::status::{FftStatus, Result};
use crate::library::CallOutline;
use crate::strided::DeviceTensor;
use crate::thread;

const FORWARD: i32 = -1;
const INVERSE: i32 = 1;

/// About how many elements of a batch are transformed at a time, so that their copies stay in the cache.
const ELEMENTS_AT_ONCE: usize = 1 << 13;

/// As on a card, the plan decides the types, whichever function is called.
fn execute(name: &'static str, number: i32, addresses: [u64; 2], direction: i32) -> Result<()> {
    let plan = plan::with(number, |plan| plan.clone())?;
    let made = plan.made.ok_or(FftStatus::InvalidPlan)?;
    let geometry = &made.geometry;
    let ty = geometry.types.ty;
    let kind = match (geometry.types.are_complex, direction) {
        ([false, _], _) => TransformKind::FromReal,
        ([_, false], _) => TransformKind::ToReal,
        (_, FORWARD) => TransformKind::Forward,
        (_, INVERSE) => TransformKind::Inverse,
        _ => return Err(FftStatus::InvalidValue),
    };
    // Real values too must be aligned as complex ones are.
    ensure(addresses.iter().all(|address| address.is_multiple_of(2 * ty.size() as u64)), FftStatus::InvalidValue)?;
    ensure(plan.work_area.is_some() || !plan.needs_work_area, FftStatus::NoWorkspace)?;
    let [input, output] = geometry.layouts(addresses[0] == addresses[1]);
    let mut arrays =
        [DeviceTensor { address: addresses[0], layout: input }, DeviceTensor { address: addresses[1], layout: output }];
    let mut launches = [None, None];
    for (side, callback) in plan.callbacks.iter().enumerate() {
        if let Some(callback) = callback {
            launches[side] = Some(callback.launch(&arrays[side])?);
            arrays[side] = callback.stand_in(&arrays[side]);
        }
    }
    let [loading, storing] = launches;

    // The usual count for a complex transform is 5 n log n, and half of that for a real one.
    let size = geometry.signal_size();
    let flops = (5 * size.ilog2() as usize).saturating_mul(size).saturating_mul(geometry.batch);
    let flops = if geometry.types.are_complex == [true; 2] { flops } else { flops / 2 };
    let mut outline =
        CallOutline::named(name).computing(flops, ty.accumulator()).reading(&arrays[0]).writing(&arrays[1], false);
    outline.extra_passes = passes(&geometry.sizes) - 1;
    let given_area = plan.work_area.map(|address| Region::linear(address, geometry.work_bytes()));
    outline.writes.extend(given_area.or(made.own_area()));
    let spoils_input = kind == TransformKind::ToReal && geometry.sizes.len() > 1 && addresses[0] != addresses[1];
    if spoils_input {
        outline = outline.writing(&arrays[0], false);
    }
    let stream = thread::stream(plan.stream)?;
    loading.map_or(Ok(()), |launch| stream.launch(launch))?;
    outline.submit(&stream, move |memory| {
        // The tables are as large as the arrays, so those must be real first.
        arrays.iter().try_for_each(|array| array.view(memory).map(drop))?;
        let sizes = &made.geometry.sizes;
        let direction = usize::from(kind == TransformKind::Inverse);
        let run = BatchRun { memory, geometry: &made.geometry, arrays: &arrays, spoils_input, flops };
        match ty {
            Type::F64 => run.with(&**made.in_f64[direction].get_or_init(|| softwarp_fft::in_f64(kind, sizes))),
            _ => run.with(&**made.in_f32[direction].get_or_init(|| softwarp_fft::in_f32(kind, sizes))),
        }
    })?;
    Ok(storing.map_or(Ok(()), |launch| stream.launch(launch))?)
}

/// How often a card takes a signal through memory. One pass transforms what fits a block's shared memory.
fn passes(sizes: &[usize]) -> u32 {
    const POINTS_IN_BLOCK: usize = 1 << 14;
    if sizes.iter().product::<usize>() <= POINTS_IN_BLOCK {
        return 1;
    }
    sizes.iter().map(|size| size.next_power_of_two().ilog2().div_ceil(POINTS_IN_BLOCK.ilog2())).sum()
}

struct BatchRun<'a> {
    memory: &'a Memory,
    geometry: &'a Geometry,
    arrays: &'a [DeviceTensor; 2],
    spoils_input: bool,
    flops: usize,
}

impl BatchRun<'_> {
    fn with<R: Number>(&self, transform: &dyn Transform<R>) -> softwarp_device::Result<()> {
        let [input, output] = self.arrays;
        let batch = self.geometry.batch;
        // In place, one member's output may cover another's input, unless both lie alike.
        let is_entangled = input.address == output.address && input.layout.strides[0] != output.layout.strides[0];
        let members = if is_entangled { batch } else { ELEMENTS_AT_ONCE.div_ceil(self.geometry.signal_size()) };
        let run = |first: usize| {
            let [input, output] = [input, output].map(|array| array.slices(first, members.min(batch - first)));
            let mut values = input.load(self.memory)?;
            let results = transform.run(&mut values);
            if self.spoils_input {
                input.store(self.memory, &values)?;
            }
            output.store(self.memory, &results)
        };
        let fault = OnceLock::new();
        parallel::for_each(batch.div_ceil(members), self.flops, &|task| {
            _ = run(task * members).map_err(|error| fault.set(error))
        });
        fault.into_inner().map_or(Ok(()), Err)
    }
}

library_api!(
    fn cufftExecC2C(plan: i32, input: u64, output: u64, direction: i32) -> Result<()> {
        execute("cufftExecC2C", plan, [input, output], direction)
    }

    fn cufftExecR2C(plan: i32, input: u64, output: u64) -> Result<()> {
        execute("cufftExecR2C", plan, [input, output], FORWARD)
    }

    fn cufftExecC2R(plan: i32, input: u64, output: u64) -> Result<()> {
        execute("cufftExecC2R", plan, [input, output], INVERSE)
    }

    fn cufftExecZ2Z(plan: i32, input: u64, output: u64, direction: i32) -> Result<()> {
        execute("cufftExecZ2Z", plan, [input, output], direction)
    }

    fn cufftExecD2Z(plan: i32, input: u64, output: u64) -> Result<()> {
        execute("cufftExecD2Z", plan, [input, output], FORWARD)
    }

    fn cufftExecZ2D(plan: i32, input: u64, output: u64) -> Result<()> {
        execute("cufftExecZ2D", plan, [input, output], INVERSE)
    }

    /// Transforms of f16 and bf16 are computed in f32.
    fn cufftXtExec(plan: i32, input: u64, output: u64, direction: i32) -> Result<()> {
        execute("cufftXtExec", plan, [input, output], direction)
    }
);
