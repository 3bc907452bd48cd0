//! Holds the routines against plain loops. Inputs are small integers, so that sums are exact in any order.

use crate::epilogue::{Activation, Epilogue};
use crate::structured::{Fill, Rest, Storage, Structure};
use crate::triangular::Triangle;
use crate::{Buffer, Matrix, Type, elementwise, gemm, lu, rotation};

fn cells(matrix: Matrix) -> impl Iterator<Item = (usize, usize)> {
    (0..matrix.columns()).flat_map(move |column| (0..matrix.rows()).map(move |row| (row, column)))
}

fn values(matrix: Matrix) -> Vec<f64> {
    cells(matrix).map(|(row, column)| matrix.get(row, column)).collect()
}

/// Values from -2 to 2, with `diagonal` added on the diagonal.
pub fn pattern(ty: Type, rows: usize, columns: usize, diagonal: f64) -> Buffer {
    let buffer = Buffer::new(ty, rows, columns);
    let mut state = (rows * 31 + columns) as u32;
    for (row, column) in cells(buffer.view()) {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        buffer.view().set(row, column, f64::from((state >> 16) % 5) - 2.0 + if row == column { diagonal } else { 0.0 });
    }
    buffer
}

fn product(a: Matrix, b: Matrix) -> Buffer {
    let c = Buffer::new(Type::F64, a.rows(), b.columns());
    for (row, column) in cells(c.view()) {
        c.view().set(row, column, (0..a.columns()).map(|inner| a.get(row, inner) * b.get(inner, column)).sum());
    }
    c
}

#[track_caller]
fn assert_close(found: Matrix, wanted: Matrix) {
    for (found, wanted) in values(found).into_iter().zip(values(wanted)) {
        assert!((found - wanted).abs() < 1e-9, "{found} is not {wanted}");
    }
}

#[test]
fn products_are_exact_for_every_type_shape_and_order() {
    use Type::*;
    let shapes = [(1, 1, 1), (37, 19, 23), (1, 301, 70), (8203, 1, 131), (5, 1, 70_001), (530, 17, 520), (3, 2, 0)];
    for (input, output) in [(F32, F32), (F64, F64), (F16, F32), (Bf16, F32), (I8, I32), (E4m3, F32)] {
        for ((m, n, k), order) in shapes.into_iter().flat_map(|shape| (0..4).map(move |order| (shape, order))) {
            let stored = |rows, columns, flip| {
                if flip { pattern(input, columns, rows, 0.0) } else { pattern(input, rows, columns, 0.0) }
            };
            let a = stored(m, k, order & 1 == 1);
            let b = stored(k, n, order >= 2);
            let c = pattern(output, m + 1, n, 0.0);
            let a = a.view().transposed_if(order & 1 == 1);
            let b = b.view().transposed_if(order >= 2);
            let wanted = Buffer::copy_of(c.view(), F64);
            let plain = product(a, b);
            let changed = wanted.view().some_rows(0..m);
            elementwise::add(changed, 2.0, plain.view(), -1.0, changed);
            gemm(2.0, a, b, -1.0, c.view().some_rows(0..m));
            assert!(values(c.view()) == values(wanted.view()), "{input:?} {m}x{n}x{k}, order {order}");
        }
    }
}

#[test]
fn a_factor_of_zero_hides_what_it_multiplies() {
    for (ty, columns) in [(Type::F32, 1), (Type::F32, 3), (Type::F16, 3)] {
        let a = pattern(ty, 3, 3, 0.0);
        let b = pattern(ty, 3, columns, 0.0);
        let c = Buffer::new(ty, 3, columns);
        elementwise::map([c.view()], [], |[]| [f64::NAN]);
        gemm(1.0, a.view(), b.view(), 0.0, c.view());
        let wanted = product(a.view(), b.view());
        a.view().set(0, 0, f64::NAN);
        gemm(0.0, a.view(), b.view(), 1.0, c.view());
        assert_close(c.view(), wanted.view());
    }
}

#[test]
fn solving_undoes_multiplying() {
    let a = pattern(Type::F64, 50, 50, 40.0);
    let x = pattern(Type::F64, 50, 3, 0.0);
    for (fill, is_transposed) in [(Fill::Lower, false), (Fill::Lower, true), (Fill::Upper, false), (Fill::Upper, true)]
    {
        let triangle = Triangle { matrix: a.view(), fill, rest: Rest::Zero }.transposed_if(is_transposed);
        let b = Buffer::copy_of(x.view(), Type::F64);
        triangle.multiply(2.0, b.view(), 0.0, b.view());
        triangle.solve(0.5, b.view());
        assert_close(b.view(), x.view());

        let band = pattern(Type::F64, 3, 20, 0.0);
        let packed = pattern(Type::F64, 21, 1, 0.0);
        let in_band = Structure {
            diagonals: fill.diagonals(2),
            ..Structure::triangle(20, fill, Storage::Band, Rest::UnitDiagonal)
        };
        let in_vector = Structure::triangle(6, fill, Storage::Packed(fill), Rest::UnitDiagonal);
        for (structure, data) in [(in_band, band.view()), (in_vector, packed.view())] {
            let a = structure.over(data);
            let x = x.view().part(0..structure.rows, 0..1);
            let b = Buffer::copy_of(x, Type::F64);
            a.multiply(is_transposed, 1.0, b.view(), 0.0, b.view());
            assert_close(b.view(), product(a.to_dense().view().transposed_if(is_transposed), x).view());
            a.solve(is_transposed, b.view());
            assert_close(b.view(), x);
        }
    }
}

#[test]
fn factors_solve_their_system() {
    let a = pattern(Type::F64, 20, 20, 0.5);
    let x = pattern(Type::F64, 20, 2, 0.0);
    let factors = Buffer::copy_of(a.view(), Type::F64);
    let pivots = lu::factor(factors.view(), true);
    assert_eq!(lu::first_zero(factors.view()), None);
    for is_transposed in [false, true] {
        let b = product(a.view().transposed_if(is_transposed), x.view());
        lu::solve(factors.view(), &pivots, is_transposed, b.view());
        assert_close(b.view(), x.view());
    }
}

#[test]
fn a_norm_survives_squares_that_are_out_of_range() {
    let x = Buffer::new(Type::F64, 2, 1);
    for scale in [2_f64.powi(900), 2_f64.powi(-900), 0.0] {
        x.view().assign(&[3.0 * scale, -4.0 * scale]);
        assert_eq!(elementwise::norm(x.view()), 5.0 * scale);
    }
}

#[test]
fn rotations_zero_the_second_element() {
    assert_eq!(rotation::givens(3.0, -4.0), [-5.0, 1.0 / -0.6, -0.6, 0.8]);
    for (d1, d2, x, y) in [(2.0, 1.0, 3.0, 1.0), (1.0, 4.0, 1.0, 2.0), (1e-9, 1e9, 5.0, 7.0)] {
        let ([new_d1, _, new_x], parameters) = rotation::modified_givens(d1, d2, x, y);
        let [first, second] = rotation::modified_matrix(parameters).map(|[left, right]| left * x + right * y);
        assert!((first / new_x - 1.0).abs() < 1e-12 && second.abs() < 1e-9);
        assert!((new_d1 * new_x * new_x / (d1 * x * x + d2 * y * y) - 1.0).abs() < 1e-12);
    }
}

#[test]
fn gradients_are_the_slopes_of_their_activations() {
    const STEP: f64 = 1e-6;
    let pairs = [(Activation::Gelu, Activation::GeluGradient), (Activation::Relu, Activation::ReluGradient)];
    for ((forward, backward), (ty, rows)) in pairs.into_iter().zip([(Type::F64, 11), (Type::U8, 2)]) {
        let kept = Buffer::new(ty, rows, 1);
        let run = |activation, input: &dyn Fn(f64) -> f64| {
            let x = pattern(Type::F64, 11, 1, 0.0);
            x.view().assign(&x.view().to_vec().into_iter().map(input).collect::<Vec<_>>());
            Epilogue { bias: None, activation, kept: Some(kept.view()) }.apply(x.view());
            x.view().to_vec()
        };
        let high = run(forward, &|x| x + 0.3 + STEP);
        let low = run(forward, &|x| x + 0.3);
        for (index, slope) in run(backward, &|_| 1.0).into_iter().enumerate() {
            assert!(((high[index] - low[index]) / STEP - slope).abs() < 1e-5);
        }
    }
}
