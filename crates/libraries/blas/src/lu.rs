//! LU factorisation with partial pivoting, and solving with its result.

use crate::structured::{Fill, Rest};
use crate::triangular::Triangle;
use crate::{Matrix, elementwise};

/// Replaces a square matrix by its factors. Returns the row that each row was exchanged with, in order.
pub fn factor(a: Matrix, may_pivot: bool) -> Vec<usize> {
    let order = a.rows();
    let mut columns: Vec<_> = (0..order).map(|column| a.column(column).to_vec()).collect();
    let mut pivots = Vec::with_capacity(order);
    for step in 0..order {
        let magnitude = |row: usize| columns[step][row].abs();
        let candidates = step..if may_pivot { order } else { step };
        let pivot = candidates.fold(step, |best, row| if magnitude(row) > magnitude(best) { row } else { best });
        pivots.push(pivot);
        for column in columns.iter_mut() {
            column.swap(step, pivot);
        }
        let (done, rest) = columns.split_at_mut(step + 1);
        let divisor = done[step][step];
        let multipliers = &mut done[step][step + 1..];
        if divisor != 0.0 {
            for multiplier in multipliers.iter_mut() {
                *multiplier /= divisor;
            }
        }
        for column in rest {
            let top = column[step];
            for (value, multiplier) in column[step + 1..].iter_mut().zip(&*multipliers) {
                *value -= multiplier * top;
            }
        }
    }
    for (index, column) in columns.iter().enumerate() {
        a.column(index).assign(column);
    }
    pivots
}

/// The first zero on the diagonal of the factors, which makes the matrix singular.
pub fn first_zero(factors: Matrix) -> Option<usize> {
    (0..factors.rows()).find(|&index| factors.get(index, index) == 0.0)
}

/// Replaces `b` by the solution of `op(a) x = b`. Each pivot is a row of `a`; there may be none.
pub fn solve(factors: Matrix, pivots: &[usize], is_transposed: bool, b: Matrix) {
    let lower = Triangle { matrix: factors, fill: Fill::Lower, rest: Rest::UnitDiagonal };
    let upper = Triangle { matrix: factors, fill: Fill::Upper, rest: Rest::Zero };
    let row = |index| b.some_rows(index..index + 1);
    let exchange = |index: usize| elementwise::swap(row(index), row(pivots[index]));
    if is_transposed {
        upper.transposed_if(true).solve(1.0, b);
        lower.transposed_if(true).solve(1.0, b);
        for index in (0..pivots.len()).rev() {
            exchange(index);
        }
    } else {
        for index in 0..pivots.len() {
            exchange(index);
        }
        lower.solve(1.0, b);
        upper.solve(1.0, b);
    }
}

pub fn invert(factors: Matrix, pivots: &[usize], inverse: Matrix) {
    elementwise::scale(inverse, 0.0, inverse);
    for index in 0..inverse.rows() {
        inverse.set(index, index, 1.0);
    }
    solve(factors, pivots, false, inverse);
}
