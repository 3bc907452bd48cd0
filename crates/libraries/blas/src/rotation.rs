//! Givens rotations, plain and modified.

use crate::{Matrix, elementwise};

/// Multiplies each pair of elements by the matrix that has these rows.
pub fn apply(x: Matrix, y: Matrix, [[h11, h12], [h21, h22]]: [[f64; 2]; 2]) {
    elementwise::map([x, y], [x, y], |[x, y]| [h11 * x + h12 * y, h21 * x + h22 * y]);
}

/// The rotation that turns `(a, b)` into `(r, 0)`, as `[r, z, c, s]`; `z` is BLAS's one-number form of it.
pub fn givens(a: f64, b: f64) -> [f64; 4] {
    if b == 0.0 {
        return [a, 0.0, 1.0, 0.0];
    }
    let a_is_larger = a.abs() > b.abs();
    let r = a.hypot(b).copysign(if a_is_larger { a } else { b });
    let c = a / r;
    let s = b / r;
    let z = match (a_is_larger, c) {
        (true, _) => s,
        (false, 0.0) => 1.0,
        (false, _) => 1.0 / c,
    };
    [r, z, c, s]
}

/// The matrix of a modified rotation. Its flag says which elements are implied.
pub fn modified_matrix([flag, h11, h21, h12, h22]: [f64; 5]) -> [[f64; 2]; 2] {
    match flag {
        -2.0 => [[1.0, 0.0], [0.0, 1.0]],
        ..0.0 => [[h11, h12], [h21, h22]],
        0.0 => [[1.0, h12], [h21, 1.0]],
        _ => [[h11, 1.0], [-1.0, h22]],
    }
}

/// The modified rotation that zeroes `y`, given the squared scales of both. Also gives the new `[d1, d2, x]`.
pub fn modified_givens(d1: f64, d2: f64, x: f64, y: f64) -> ([f64; 3], [f64; 5]) {
    const RESCALE: f64 = 4096.0;
    let p1 = d1 * x;
    let p2 = d2 * y;
    let q1 = p1 * x;
    let q2 = p2 * y;
    if d1 >= 0.0 && p2 == 0.0 {
        return ([d1, d2, x], [-2.0, 0.0, 0.0, 0.0, 0.0]);
    }
    let x_leads = q1.abs() > q2.abs();
    if d1 < 0.0 || (!x_leads && q2 < 0.0) {
        return ([0.0; 3], [-1.0, 0.0, 0.0, 0.0, 0.0]);
    }
    let growth = 1.0 + if x_leads { q2 / q1 } else { q1 / q2 };
    let (mut flag, mut h, mut scales, mut x) = match x_leads {
        true => (0.0, [[1.0, p2 / p1], [-y / x, 1.0]], [d1 / growth, d2 / growth], x * growth),
        false => (1.0, [[p1 / p2, 1.0], [-1.0, x / y]], [d2 / growth, d1 / growth], y * growth),
    };
    for (row, scale) in scales.iter_mut().enumerate() {
        while scale.is_normal() && !(RESCALE.powi(-2).next_up()..RESCALE.powi(2)).contains(&scale.abs()) {
            let factor = if scale.abs() < 1.0 { 1.0 / RESCALE } else { RESCALE };
            flag = -1.0;
            *scale /= factor * factor;
            h[row] = h[row].map(|element| element * factor);
            x *= if row == 0 { factor } else { 1.0 };
        }
    }
    ([scales[0], scales[1], x], [flag, h[0][0], h[1][0], h[0][1], h[1][1]])
}
