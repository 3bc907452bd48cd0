//! Memory for temporary matrices.

use std::cell::Cell;

use crate::{Layout, Matrix, Type};

/// A matrix that owns its memory, and starts as zeros.
pub struct Buffer {
    words: Vec<Cell<u64>>,
    layout: Layout,
}

impl Buffer {
    pub fn new(ty: Type, rows: usize, columns: usize) -> Self {
        let layout = Layout::by_columns(ty, rows, columns, rows as isize);
        let bytes = layout.span().expect("a temporary matrix is no larger than the operands");
        Self { words: vec![Cell::new(0); bytes.div_ceil(size_of::<u64>())], layout }
    }

    /// Of the shape of `matrix`, and in the same order.
    pub fn like(matrix: Matrix, ty: Type) -> Self {
        if matrix.layout().is_by_columns() {
            return Self::new(ty, matrix.rows(), matrix.columns());
        }
        let transposed = Self::new(ty, matrix.columns(), matrix.rows());
        Self { layout: transposed.layout.transposed(), ..transposed }
    }

    pub fn copy_of(matrix: Matrix, ty: Type) -> Self {
        let buffer = Self::like(matrix, ty);
        crate::elementwise::copy(buffer.view(), matrix);
        buffer
    }

    pub fn view(&self) -> Matrix<'_> {
        // SAFETY: the words cover the layout, are aligned for any element, and are cells.
        unsafe { Matrix::new(self.words.as_ptr().cast_mut().cast(), self.layout) }
    }
}
