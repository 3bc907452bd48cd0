//! Operations on corresponding elements of matrices, and sums over vectors.

use std::array;
use std::ops::Range;

use crate::parallel::{self, piece, pieces};
use crate::sharing::{Shared, can_share};
use crate::{Matrix, Type};

/// The elements of a column that are converted at once.
const RUN: usize = 512;

/// The elements in one thread's task.
const TASK: usize = 32 * RUN;

/// Calls `visit` for runs of the columns of a matrix, on as many cores as `cost` is worth.
fn for_each_run((rows, columns): (usize, usize), cost: usize, visit: &(dyn Fn(Range<usize>, Range<usize>) + Sync)) {
    // A task of many columns is short, so that reading a transposed source stays in the cache.
    let height = if columns == 1 { TASK } else { RUN }.min(rows).max(1);
    let width = TASK / height;
    let down = rows.div_ceil(height);
    parallel::for_each(down * columns.div_ceil(width), cost, &|task| {
        let rows = piece(task % down, height, rows);
        for column in piece(task / down, width, columns) {
            for run in pieces(RUN, rows.len()) {
                visit(rows.start + run.start..rows.start + run.end, column..column + 1);
            }
        }
    });
}

/// Sets each element of the targets to a function of those of the sources. A matrix may be among both.
pub fn map<const M: usize, const N: usize>(
    targets: [Matrix; M],
    sources: [Matrix; N],
    function: impl Fn([f64; N]) -> [f64; M] + Sync,
) {
    assert!(targets.iter().chain(&sources).all(|matrix| matrix.shape() == targets[0].shape()));
    let orient = !targets[0].layout().is_by_columns();
    let targets = targets.map(|matrix| matrix.transposed_if(orient));
    let sources = sources.map(|matrix| matrix.transposed_if(orient));
    let (rows, columns) = targets[0].shape();
    // A source that is also a target is read only by the task that then writes it.
    let is_safe =
        |&source: &Matrix| targets.iter().any(|target| target.is_same_view(source)) || can_share(&targets, &[source]);
    let cost = if can_share(&targets, &[]) && sources.iter().all(is_safe) { rows * columns } else { 0 };
    // SAFETY: each position belongs to one task, and work without a cost stays on this thread.
    let views = unsafe { Shared::new((targets, sources)) };
    for_each_run((rows, columns), cost, &|rows, column| {
        let (targets, sources) = views.get();
        let mut inputs = [[0.0; RUN]; N];
        let mut outputs = [[0.0; RUN]; M];
        let length = rows.len().min(RUN);
        for (source, input) in sources.iter().zip(&mut inputs) {
            source.part(rows.clone(), column.clone()).read(&mut input[..length]);
        }
        for index in 0..length {
            let results = function(array::from_fn(|source| inputs[source][index]));
            for (output, result) in outputs.iter_mut().zip(results) {
                output[index] = result;
            }
        }
        for (target, output) in targets.iter().zip(&outputs) {
            target.part(rows.clone(), column.clone()).write(&output[..length]);
        }
    });
}

pub fn copy(target: Matrix, source: Matrix) {
    map([target], [source], |same| same);
}

pub fn swap(x: Matrix, y: Matrix) {
    map([x, y], [x, y], |[x, y]| [y, x]);
}

/// `target = alpha a`. As everywhere in BLAS, an operand whose factor is 0 is not read.
pub fn scale(target: Matrix, alpha: f64, a: Matrix) {
    if alpha == 0.0 { map([target], [], |[]| [0.0]) } else { map([target], [a], |[a]| [alpha * a]) }
}

/// `target = alpha a + beta b`
pub fn add(target: Matrix, alpha: f64, a: Matrix, beta: f64, b: Matrix) {
    match (alpha, beta) {
        (_, 0.0) => scale(target, alpha, a),
        (0.0, _) => scale(target, beta, b),
        _ => map([target], [a, b], |[a, b]| [alpha * a + beta * b]),
    }
}

/// `y += alpha x`, with one rounding.
pub fn accumulate(y: Matrix, alpha: f64, x: Matrix) {
    if y.ty() == Type::F64 && alpha != 0.0 {
        map([y], [x, y], |[x, y]| [alpha.mul_add(x, y)]);
    } else {
        add(y, alpha, x, 1.0, y);
    }
}

/// Multiplies each row of `a` by its element of the vector `x`.
pub fn scale_rows(target: Matrix, x: Matrix, a: Matrix) {
    map([target], [x.repeated(a.columns()), a], |[x, a]| [x * a]);
}

/// The sum of a function of corresponding elements of vectors, in an order that depends only on their length.
fn sum<const N: usize>(vectors: [Matrix; N], term: impl Fn([f64; N]) -> f64 + Sync) -> f64 {
    const LANES: usize = 8;
    let length = vectors[0].rows();
    // SAFETY: they are only read.
    let vectors = unsafe { Shared::new(vectors) };
    let sum_of_task = |task| {
        let vectors = vectors.get();
        let rows = piece(task, TASK, length);
        let mut sums = [0.0; LANES];
        let mut inputs = [[0.0; RUN]; N];
        for run in pieces(RUN, rows.len()) {
            for (vector, input) in vectors.iter().zip(&mut inputs) {
                vector.some_rows(rows.clone()).some_rows(run.clone()).read(&mut input[..run.len()]);
                input[run.len()..].fill(0.0);
            }
            for start in (0..RUN).step_by(LANES) {
                for (lane, sum) in sums.iter_mut().enumerate() {
                    *sum += term(array::from_fn(|vector| inputs[vector][start + lane]));
                }
            }
        }
        sums.iter().sum::<f64>()
    };
    parallel::map(length.div_ceil(TASK), length, &sum_of_task).iter().fold(0.0, |total, sum| total + sum)
}

/// A product overflows where it would in the type that a card sums in.
pub fn dot(x: Matrix, y: Matrix) -> f64 {
    let largest = if x.ty().accumulator() == Type::F32 { f32::MAX.into() } else { f64::MAX };
    sum([x, y], |[x, y]| if (x * y).abs() > largest { x * y * f64::INFINITY } else { x * y })
}

pub fn absolute_sum(x: Matrix) -> f64 {
    sum([x], |[x]| x.abs())
}

/// The Euclidean norm, even where its square is out of range.
pub fn norm(x: Matrix) -> f64 {
    let square = sum([x], |[x]| x * x);
    if square.is_nan() || (f64::MIN_POSITIVE / f64::EPSILON..=f64::MAX).contains(&square) {
        return square.sqrt();
    }
    match largest(x).map_or(0.0, |index| x.get(index, 0).abs()) {
        most @ (0.0 | f64::INFINITY) => most,
        most => most * sum([x], |[x]| (x / most).powi(2)).sqrt(),
    }
}

/// The first element of a vector whose magnitude is greatest.
pub fn largest(x: Matrix) -> Option<usize> {
    first_best(x, |candidate, best| candidate > best)
}

pub fn smallest(x: Matrix) -> Option<usize> {
    first_best(x, |candidate, best| candidate < best)
}

fn first_best(x: Matrix, beats: impl Fn(f64, f64) -> bool) -> Option<usize> {
    let magnitudes = pieces(TASK, x.rows()).flat_map(|rows| x.some_rows(rows).to_vec()).map(f64::abs).enumerate();
    let best = magnitudes
        .reduce(|best, next| if beats(next.1, best.1) || (best.1.is_nan() && !next.1.is_nan()) { next } else { best });
    best.map(|(index, _)| index)
}
