//! The routines of level 3 on triangular and symmetric matrices, which leave most of their work to [`gemm`].

use crate::sharing::{Shared, can_share};
use crate::structured::{Fill, Rest, Storage, Structure};
use crate::{Buffer, Matrix, elementwise, gemm, parallel};

/// Systems of up to this order are solved by substitution.
const SMALL: usize = 16;

/// One triangle of a square matrix.
#[derive(Clone, Copy)]
pub struct Triangle<'a> {
    pub matrix: Matrix<'a>,
    pub fill: Fill,
    pub rest: Rest,
}

impl Triangle<'_> {
    pub fn transposed_if(self, condition: bool) -> Self {
        Self { matrix: self.matrix.transposed_if(condition), fill: self.fill.transposed_if(condition), ..self }
    }

    fn structure(&self) -> Structure {
        Structure::triangle(self.matrix.rows(), self.fill, Storage::Full, self.rest)
    }

    /// `c = alpha self b + beta c`, where `c` may be `b`.
    pub fn multiply(&self, alpha: f64, b: Matrix, beta: f64, c: Matrix) {
        let a = self.structure().over(self.matrix).to_dense();
        let b = Buffer::copy_of(b, b.ty());
        gemm(alpha, a.view(), b.view(), beta, c);
    }

    /// `self = alpha (a b' + b a') + beta self`, or without the second product, within the triangle.
    pub fn update(&self, alpha: f64, a: Matrix, b: Matrix, has_both: bool, beta: f64) {
        let buffer = Buffer::like(self.matrix, self.matrix.ty());
        let product = buffer.view();
        gemm(alpha, a, b.transposed(), 0.0, product);
        let term = |row, column| product.get(row, column) + if has_both { product.get(column, row) } else { 0.0 };
        self.structure().over(self.matrix).update(beta, term);
    }

    /// Replaces `b` by the solution of `self x = alpha b`.
    pub fn solve(&self, alpha: f64, b: Matrix) {
        if alpha != 1.0 {
            elementwise::scale(b, alpha, b);
        }
        if alpha != 0.0 {
            self.solve_by_halves(b);
        }
    }

    fn solve_by_halves(&self, b: Matrix) {
        let order = self.matrix.rows();
        if order <= SMALL {
            return self.substitute(b);
        }
        let middle = (order / 2).next_multiple_of(SMALL);
        let (first, second) = match self.fill {
            Fill::Lower => (0..middle, middle..order),
            Fill::Upper => (middle..order, 0..middle),
        };
        let solved = b.some_rows(first.clone());
        let rest = b.some_rows(second.clone());
        Self { matrix: self.matrix.part(first.clone(), first.clone()), ..*self }.solve_by_halves(solved);
        gemm(-1.0, self.matrix.part(second.clone(), first), solved, 1.0, rest);
        Self { matrix: self.matrix.part(second.clone(), second), ..*self }.solve_by_halves(rest);
    }

    fn substitute(&self, b: Matrix) {
        let order = self.matrix.rows();
        let dense = self.structure().over(self.matrix).to_dense();
        let columns: Vec<_> = (0..order).map(|column| dense.view().column(column).to_vec()).collect();
        let cost = if can_share(&[b], &[]) { order * order * b.columns() } else { 0 };
        // SAFETY: each column belongs to one task, and work without a cost stays on this thread.
        let shared = unsafe { Shared::new(b) };
        let fill = self.fill;
        parallel::for_each(b.columns(), cost, &|index| {
            let b = shared.get();
            let x = &mut [0.0; SMALL][..order];
            b.column(index).read(x);
            for step in 0..order {
                let (pivot, rest) = match fill {
                    Fill::Lower => (step, step + 1..order),
                    Fill::Upper => (order - 1 - step, 0..order - 1 - step),
                };
                x[pivot] /= columns[pivot][pivot];
                for row in rest {
                    x[row] -= columns[pivot][row] * x[pivot];
                }
            }
            b.column(index).write(x);
        });
    }
}
