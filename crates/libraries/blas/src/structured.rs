//! Matrices of which only a band or a triangle is stored: the routines of level 2, and expanding them for level 3.

use std::ops::Range;

use crate::{Buffer, Matrix};

/// The triangle that is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    Lower,
    Upper,
}

impl Fill {
    pub fn transposed_if(self, condition: bool) -> Self {
        if (self == Self::Lower) == condition { Self::Upper } else { Self::Lower }
    }

    /// The diagonals below and above the main one, in a triangle that has `reach` of them.
    pub fn diagonals(self, reach: usize) -> (usize, usize) {
        if self == Self::Lower { (reach, 0) } else { (0, reach) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Each element is where it would be in a dense matrix.
    Full,
    /// Each diagonal is a row.
    Band,
    /// The stored part of each column of a triangle follows that of the one before, in one vector.
    Packed(Fill),
}

/// What the elements that are not stored are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    Zero,
    /// Zero, and the main diagonal is ones, whatever is stored there.
    UnitDiagonal,
    Mirrored,
}

#[derive(Clone, Copy, Debug)]
pub struct Structure {
    pub rows: usize,
    pub columns: usize,
    /// How many are stored below and above the main one.
    pub diagonals: (usize, usize),
    pub storage: Storage,
    pub rest: Rest,
}

impl Structure {
    pub fn triangle(order: usize, fill: Fill, storage: Storage, rest: Rest) -> Self {
        Self { rows: order, columns: order, diagonals: fill.diagonals(order), storage, rest }
    }

    pub fn over(self, data: Matrix<'_>) -> Structured<'_> {
        Structured { structure: self, data }
    }

    fn stored_rows(&self, column: usize) -> Range<usize> {
        column.saturating_sub(self.diagonals.1)..self.rows.min(column + self.diagonals.0 + 1)
    }
}

#[derive(Clone, Copy)]
pub struct Structured<'a> {
    structure: Structure,
    data: Matrix<'a>,
}

impl<'a> Structured<'a> {
    /// The rows that are stored in a column, and the vector that holds them.
    fn stored(&self, column: usize) -> (Range<usize>, Matrix<'a>) {
        let Structure { rows: order, diagonals: (_, above), storage, .. } = self.structure;
        let rows = self.structure.stored_rows(column);
        let (start, data_column) = match storage {
            _ if rows.is_empty() => return (0..0, self.data.part(0..0, 0..1)),
            Storage::Full => (rows.start, column),
            Storage::Band => (above + rows.start - column, column),
            Storage::Packed(Fill::Upper) => (column * (column + 1) / 2, 0),
            Storage::Packed(Fill::Lower) => (column * (2 * order - column + 1) / 2, 0),
        };
        (rows.clone(), self.data.part(start..start + rows.len(), data_column..data_column + 1))
    }

    /// Each row of a column that is stored, with its value.
    fn entries(&self, column: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let (rows, data) = self.stored(column);
        let is_unit = self.structure.rest == Rest::UnitDiagonal;
        rows.zip(data.to_vec()).map(move |(row, value)| (row, if is_unit && row == column { 1.0 } else { value }))
    }

    /// Calls `visit` with the row, column and value of each element that may not be zero.
    fn for_each_element(&self, mut visit: impl FnMut(usize, usize, f64)) {
        for column in 0..self.structure.columns {
            for (row, value) in self.entries(column) {
                visit(row, column, value);
                if self.structure.rest == Rest::Mirrored && row != column {
                    visit(column, row, value);
                }
            }
        }
    }

    pub fn to_dense(&self) -> Buffer {
        let dense = Buffer::new(self.data.ty(), self.structure.rows, self.structure.columns);
        self.for_each_element(|row, column, value| dense.view().set(row, column, value));
        dense
    }

    /// `y = alpha op(self) x + beta y`, where `y` may be `x`.
    pub fn multiply(&self, is_transposed: bool, alpha: f64, x: Matrix, beta: f64, y: Matrix) {
        let mut sums = if beta == 0.0 { vec![0.0; y.rows()] } else { y.to_vec() };
        for sum in &mut sums {
            *sum *= beta;
        }
        if alpha != 0.0 {
            let x = x.to_vec();
            self.for_each_element(|row, column, value| {
                let (to, from) = if is_transposed { (column, row) } else { (row, column) };
                sums[to] += alpha * value * x[from];
            });
        }
        y.assign(&sums);
    }

    /// Replaces `x` by the solution of `op(self) solution = x`. The matrix is triangular.
    pub fn solve(&self, is_transposed: bool, x: Matrix) {
        let mut values = x.to_vec();
        let order = self.structure.rows;
        let is_forward = (self.structure.diagonals.1 == 0) != is_transposed;
        for column in (0..order).map(|step| if is_forward { step } else { order - 1 - step }) {
            let (diagonal, others): (Vec<_>, Vec<_>) = self.entries(column).partition(|&(row, _)| row == column);
            if is_transposed {
                values[column] -= others.iter().map(|&(row, value)| value * values[row]).sum::<f64>();
            }
            values[column] /= diagonal[0].1;
            if !is_transposed {
                for (row, value) in others {
                    values[row] -= value * values[column];
                }
            }
        }
        x.assign(&values);
    }

    /// Sets each stored element to `beta` times itself plus a function of its row and column.
    pub fn update(&self, beta: f64, term: impl Fn(usize, usize) -> f64) {
        for column in 0..self.structure.columns {
            let (rows, data) = self.stored(column);
            let mut values = if beta == 0.0 { vec![0.0; rows.len()] } else { data.to_vec() };
            for (value, row) in values.iter_mut().zip(rows) {
                *value = beta * *value + term(row, column);
            }
            data.assign(&values);
        }
    }

    /// Copies from a matrix that stores the same elements in another way.
    pub fn copy_from(&self, source: &Structured) {
        for column in 0..self.structure.columns {
            self.stored(column).1.assign(&source.stored(column).1.to_vec());
        }
    }
}
