//! Turning bits into numbers from a distribution.

use std::f64::consts::{PI, SQRT_2, TAU};

const STEP_32: f32 = 1.0 / (1_u64 << 32) as f32;
const STEP_53: f64 = 1.0 / (1_u64 << 53) as f64;

unsafe extern "C" {
    safe fn erfc(x: f64) -> f64;
}

/// The middle of one of 2^32 equal parts of the unit interval, rounded.
pub fn unit_from_32(bits: u32) -> f32 {
    bits as f32 * STEP_32 + STEP_32 / 2.0
}

pub fn unit_from_53([low, high]: [u32; 2]) -> f64 {
    (u64::from(low) ^ u64::from(high) << 21) as f64 * STEP_53 + STEP_53 / 2.0
}

/// From two uniform values, by the transform of Box and Muller.
pub fn normal_pair_single([first, second]: [f32; 2]) -> [f32; 2] {
    let radius = (-2.0 * first.ln()).sqrt();
    let (sine, cosine) = (second * TAU as f32).sin_cos();
    [sine * radius, cosine * radius]
}

pub fn normal_pair([first, second]: [f64; 2]) -> [f64; 2] {
    let radius = (-2.0 * first.ln()).sqrt();
    let (sine, cosine) = (second * TAU).sin_cos();
    [sine * radius, cosine * radius]
}

/// The standard normal value at the middle of one of 2^`bits` parts of equal probability.
pub fn inverse_normal(part: u64, bits: u32) -> f64 {
    let mirrored = (1 << bits) - 1 - part;
    let tail = lower_quantile((part.min(mirrored) as f64 + 0.5) / (1_u64 << bits) as f64);
    if part > mirrored { -tail } else { tail }
}

/// For a probability of up to a half: formula 26.2.22 of Abramowitz and Stegun, refined by Halley's method.
fn lower_quantile(probability: f64) -> f64 {
    let t = (-2.0 * probability.ln()).sqrt();
    let estimate = (2.30753 + 0.27061 * t) / (1.0 + t * (0.99229 + 0.04481 * t)) - t;
    (0..2).fold(estimate, |x, _| {
        let error = (0.5 * erfc(-x / SQRT_2) - probability) * (2.0 * PI).sqrt() * (0.5 * x * x).exp();
        x - error / (1.0 + 0.5 * x * error)
    })
}

/// The quantile function of a Poisson distribution, from a table of the values that are not vanishingly rare.
pub fn poisson(mean: f64) -> impl Fn(f64) -> u32 {
    let reach = 10.0 * mean.sqrt() + 30.0;
    let first = (mean - reach).max(0.0) as u32;
    let last = (mean + reach) as u32;
    let mut weight = 1.0;
    let mut total = 0.0;
    let mut cumulative = Vec::new();
    for value in first..=last {
        total += weight;
        cumulative.push(total);
        weight *= mean / (f64::from(value) + 1.0);
    }
    move |probability| first + cumulative.partition_point(|&sum| sum < probability * total) as u32
}
