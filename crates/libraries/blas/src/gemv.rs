//! The product of a matrix and a vector, which reads the matrix once, in the order in which it is stored.
//!
//! The work is divided by shape alone, so the result does not depend on the number of cores.

use std::{array, slice};

use crate::element::{Bf16, F16, Real};
use crate::parallel::{self, piece};
use crate::sharing::Shared;
use crate::vector::{Portable, Streamed, Vector};
use crate::{Matrix, Type};

/// The rows or columns that are read side by side, which keeps more cache lines on their way. Prefetching
/// by hand as well was slower.
const LINES: usize = 8;
const MAX_LANES: usize = 16;

/// About how many elements a task reads. Those that go by rows need no adding up, so they can be small enough to
/// share even a small matrix evenly.
const TASK: usize = 1 << 18;
const TASK_BY_ROWS: usize = 1 << 15;

/// The fewest rows of a task, so that each of its streams through memory is long enough to be prefetched.
const MIN_ROWS: usize = 8 * LINES;

/// A task that goes by columns takes this many rows, so that its sums stay in the cache; and at least this many
/// columns, so that adding up the tasks costs little.
const STRIP: (usize, usize) = (16384, 256);

/// Whether the matrix has a type and a layout for which there is a kernel.
pub(crate) fn suits(a: Matrix) -> bool {
    let layout = a.layout();
    matches!(a.ty(), Type::F64 | Type::F32 | Type::F16 | Type::Bf16)
        && (layout.row_step == 1 || layout.column_step == 1)
}

/// `y = alpha a x + beta y`
pub(crate) fn gemv(alpha: f64, a: Matrix, x: Matrix, beta: f64, y: Matrix) {
    match a.ty() {
        Type::F64 => scaled::<f64, f64>(alpha, a, x, beta, y),
        Type::F32 => scaled::<f32, f32>(alpha, a, x, beta, y),
        Type::F16 => scaled::<F16, f32>(alpha, a, x, beta, y),
        Type::Bf16 => scaled::<Bf16, f32>(alpha, a, x, beta, y),
        other => unreachable!("no kernel for {other:?}"),
    }
}

fn scaled<E: Streamed<Sum = R>, R: Real>(alpha: f64, a: Matrix, x: Matrix, beta: f64, y: Matrix) {
    let mut sums = product::<E, R>(a, &x.to_reals());
    let alpha = R::from_f64(alpha);
    let factor = R::from_f64(beta);
    for sum in sums.iter_mut() {
        *sum = alpha * *sum;
    }
    if beta != 0.0 {
        for (sum, old) in sums.iter_mut().zip(y.to_reals::<R>()) {
            *sum = *sum + factor * old;
        }
    }
    y.write(&sums);
}

fn product<E: Streamed<Sum = R>, R: Real>(a: Matrix, x: &[R]) -> Vec<R> {
    let (rows, columns) = a.shape();
    let layout = a.layout();
    let by_rows = layout.column_step == 1 && (layout.row_step != 1 || columns > rows);
    let (height, width) = match by_rows {
        true => ((TASK_BY_ROWS / columns).max(MIN_ROWS.min(TASK / columns)).max(1).next_multiple_of(LINES), columns),
        false => (STRIP.0, (TASK / rows).max(STRIP.1)),
    };
    let down = rows.div_ceil(height);
    // SAFETY: it is only read.
    let a = unsafe { Shared::new(a) };
    let partial_sums = parallel::map(down * columns.div_ceil(width), rows * columns, &|task| {
        let rows = piece(task % down, height, rows);
        let columns = piece(task / down, width, columns);
        let mut sums = vec![R::default(); rows.len()];
        widest::<E>(by_rows, a.get().part(rows, columns.clone()), &x[columns], &mut sums);
        sums
    });
    let mut sums = vec![R::default(); rows];
    for (task, partial) in partial_sums.iter().enumerate() {
        for (sum, &part) in sums[task % down * height..].iter_mut().zip(partial) {
            *sum = *sum + part;
        }
    }
    sums
}

#[cfg(target_arch = "x86_64")]
fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c")
}

fn widest<E: Streamed>(by_rows: bool, a: Matrix, x: &[E::Sum], sums: &mut [E::Sum]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        #[target_feature(enable = "avx512f")]
        fn avx512<E: Streamed>(by_rows: bool, a: Matrix, x: &[E::Sum], sums: &mut [E::Sum]) {
            // SAFETY: this function has the feature.
            unsafe { kernel::<E, E::Avx512>(by_rows, a, x, sums) }
        }
        // SAFETY: so has the processor.
        return unsafe { avx512::<E>(by_rows, a, x, sums) };
    }
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn avx2<E: Streamed>(by_rows: bool, a: Matrix, x: &[E::Sum], sums: &mut [E::Sum]) {
            // SAFETY: this function has the features.
            unsafe { kernel::<E, E::Avx2>(by_rows, a, x, sums) }
        }
        // SAFETY: so has the processor.
        return unsafe { avx2::<E>(by_rows, a, x, sums) };
    }
    // SAFETY: arrays need no feature.
    unsafe { kernel::<E, Portable<E::Sum>>(by_rows, a, x, sums) }
}

/// # Safety
/// Here and below, the processor must have the features that `V` requires.
#[inline(always)]
unsafe fn kernel<E: Streamed, V: Vector<E, E::Sum>>(by_rows: bool, a: Matrix, x: &[E::Sum], sums: &mut [E::Sum]) {
    let stored = a.transposed_if(by_rows);
    assert!(stored.layout().row_step == 1 && stored.ty().size() == size_of::<E>());
    let start = stored.pointer::<E>();
    let length = stored.rows();
    let pitch = stored.layout().column_step;
    // SAFETY: each column is a run of such elements, and nothing here writes to the matrix.
    let line = |index: usize| unsafe { slice::from_raw_parts(start.offset(index as isize * pitch), length) };
    // Lines that are read side by side lie far apart, so that each is followed in memory by the next that it takes.
    let share = stored.columns() / LINES;
    // SAFETY: the caller's contract.
    unsafe {
        for first in 0..share {
            let indices: [usize; LINES] = array::from_fn(|stream| first + stream * share);
            step::<E, V, LINES>(by_rows, indices, indices.map(line), x, sums);
        }
        for index in share * LINES..stored.columns() {
            step::<E, V, 1>(by_rows, [index], [line(index)], x, sums);
        }
    }
}

#[inline(always)]
unsafe fn step<E: Streamed, V: Vector<E, E::Sum>, const N: usize>(
    by_rows: bool,
    indices: [usize; N],
    lines: [&[E]; N],
    x: &[E::Sum],
    sums: &mut [E::Sum],
) {
    // SAFETY: the caller's contract.
    unsafe {
        if by_rows {
            for (row, dot) in indices.into_iter().zip(dots::<E, V, N>(lines, x)) {
                sums[row] = dot;
            }
        } else {
            add_multiples::<E, V, N>(lines, indices.map(|column| x[column]), sums);
        }
    }
}

#[inline(always)]
unsafe fn dots<E: Streamed, V: Vector<E, E::Sum>, const N: usize>(rows: [&[E]; N], x: &[E::Sum]) -> [E::Sum; N] {
    assert!(rows.iter().all(|row| row.len() == x.len()) && V::LANES <= MAX_LANES);
    let whole = x.len() - x.len() % (2 * V::LANES);
    let zero = E::Sum::default();
    let mut lanes = [[zero; 2 * MAX_LANES]; N];
    // SAFETY: every vector ends by `whole`, which is within the slices, or within `lanes`.
    unsafe {
        let mut sums = [[V::splat(zero); 2]; N];
        for start in (0..whole).step_by(2 * V::LANES) {
            for (row, sums) in rows.iter().zip(&mut sums) {
                for (half, sum) in sums.iter_mut().enumerate() {
                    let at = start + half * V::LANES;
                    *sum = sum.add_product(V::widen(row.as_ptr().add(at)), V::load(x.as_ptr().add(at)));
                }
            }
        }
        for (lanes, [low, high]) in lanes.iter_mut().zip(sums) {
            low.store(lanes.as_mut_ptr());
            high.store(lanes.as_mut_ptr().add(MAX_LANES));
        }
    }
    let mut dots = [zero; N];
    for ((dot, row), lanes) in dots.iter_mut().zip(rows).zip(&mut lanes) {
        let mut count = V::LANES;
        let mut distance = MAX_LANES;
        while count > 0 {
            for lane in 0..count {
                lanes[lane] = lanes[lane] + lanes[lane + distance];
            }
            count /= 2;
            distance = count;
        }
        *dot = lanes[0];
        for (a, &x) in row[whole..].iter().zip(&x[whole..]) {
            *dot = *dot + a.widen::<E::Sum>() * x;
        }
    }
    dots
}

#[inline(always)]
unsafe fn add_multiples<E: Streamed, V: Vector<E, E::Sum>, const N: usize>(
    columns: [&[E]; N],
    factors: [E::Sum; N],
    sums: &mut [E::Sum],
) {
    assert!(columns.iter().all(|column| column.len() == sums.len()));
    let whole = sums.len() - sums.len() % (2 * V::LANES);
    for start in (0..whole).step_by(2 * V::LANES) {
        for at in [start, start + V::LANES] {
            // SAFETY: the vector ends by `whole`, which is within the slices.
            unsafe {
                let mut sum = V::load(sums.as_ptr().add(at));
                for (column, factor) in columns.iter().zip(factors) {
                    sum = sum.add_product(V::widen(column.as_ptr().add(at)), V::splat(factor));
                }
                sum.store(sums.as_mut_ptr().add(at));
            }
        }
    }
    for (row, sum) in sums.iter_mut().enumerate().skip(whole) {
        *sum = columns
            .iter()
            .zip(factors)
            .fold(*sum, |sum, (column, factor)| sum + column[row].widen::<E::Sum>() * factor);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::pattern;

    fn check<E: Streamed<Sum = R>, R: Real>(ty: Type) {
        let a = pattern(ty, 77, 77, 0.0);
        let x = pattern(ty, 77, 1, 0.0).view().to_reals::<R>();
        for by_rows in [false, true] {
            let a = a.view().transposed_if(by_rows);
            let wanted = |row| (0..77).map(|column| a.get(row, column) * x[column].to_f64()).sum::<f64>();
            let verify = |kernel: unsafe fn(bool, Matrix, &[R], &mut [R])| {
                let mut sums = vec![R::default(); 77];
                // SAFETY: only kernels that the processor can run are given.
                unsafe { kernel(by_rows, a, &x, &mut sums) };
                assert!(sums.iter().map(|sum| sum.to_f64()).eq((0..77).map(wanted)), "{ty:?}, by rows: {by_rows}");
            };
            verify(kernel::<E, Portable<R>>);
            #[cfg(target_arch = "x86_64")]
            if has_avx2() {
                verify(kernel::<E, E::Avx2>);
            }
        }
    }

    #[test]
    fn the_kernels_for_other_processors_are_right() {
        check::<f64, f64>(Type::F64);
        check::<f32, f32>(Type::F32);
        check::<F16, f32>(Type::F16);
        check::<Bf16, f32>(Type::Bf16);
    }
}
