//! Lends views to other threads, where that cannot make two of them touch one element.
//!
//! A routine gives each task its own elements of the results. That is enough unless a result overlaps itself or another
//! operand, as a program's may. [`can_share`] finds that out, and the routine then works on one thread.

use crate::Matrix;

/// Views that the tasks of one parallel loop use.
pub(crate) struct Shared<T>(T);

// SAFETY: the contract of `new`.
unsafe impl<T> Sync for Shared<T> {}

impl<T: Copy> Shared<T> {
    /// # Safety
    /// `views` must hold nothing else that is tied to its thread, and no thread may write an element of them that
    /// another reads or writes.
    pub unsafe fn new(views: T) -> Self {
        Self(views)
    }

    pub fn get(&self) -> T {
        self.0
    }
}

/// Whether each element of `written` is at one position of one of those views, and in none of `read`. It may say no
/// too often.
pub(crate) fn can_share(written: &[Matrix], read: &[Matrix]) -> bool {
    written.iter().enumerate().all(|(index, &view)| {
        let Some(lines) = Lines::of(view) else { return true };
        let mut others = written[..index].iter().chain(read).filter_map(|&other| Lines::of(other));
        lines.are_distinct && others.all(|other| lines.avoids(other))
    })
}

/// The bytes of a view lie within lines of `width` bytes, which begin every `pitch` bytes from `start`.
#[derive(Clone, Copy)]
struct Lines {
    start: usize,
    end: usize,
    width: usize,
    /// 0 if there is one line.
    pitch: usize,
    /// Whether no two positions are the same element.
    are_distinct: bool,
}

impl Lines {
    /// `None` for an empty view.
    fn of(view: Matrix) -> Option<Self> {
        let layout = view.layout();
        let span = layout.span().filter(|&span| span > 0)?;
        let size = layout.ty.size();
        // An axis is the count of its steps, and their size in bytes.
        let axes = [(layout.rows - 1, layout.row_step), (layout.columns - 1, layout.column_step)];
        let before: usize = axes.iter().map(|&(steps, step)| steps * step.min(0).unsigned_abs() * size).sum();
        let mut axes = axes.map(|(steps, step)| (steps, if steps == 0 { 0 } else { step.unsigned_abs() * size }));
        axes.sort_by_key(|&(steps, step)| (step, steps));
        let [(inner_steps, inner_step), (outer_steps, pitch)] = axes;
        let width = inner_steps * inner_step + size;
        let are_distinct = (inner_steps == 0 || inner_step > 0) && (outer_steps == 0 || pitch >= width);
        let start = view.pointer::<u8>().addr() - before;
        // Lines without gaps between them are one.
        let (width, pitch) = if pitch <= width { (span, 0) } else { (width, pitch) };
        Some(Self { start, end: start + span, width, pitch, are_distinct })
    }

    fn avoids(self, other: Self) -> bool {
        let (first, second) = if self.start <= other.start { (self, other) } else { (other, self) };
        if first.end <= second.start {
            return true;
        }
        // Two parts of one matrix interleave: the lines of the second must fit the gaps between those of the first.
        if first.pitch == 0 || ![0, first.pitch].contains(&second.pitch) {
            return false;
        }
        let offset = (second.start - first.start) % first.pitch;
        first.width <= offset && offset + second.width <= first.pitch
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Buffer, Type};

    #[test]
    fn parts_of_one_matrix_are_shared_exactly_when_they_are_disjoint() {
        let buffer = Buffer::new(Type::F32, 4, 3);
        let ranges = |count: usize| (0..count).flat_map(move |start| (start + 1..=count).map(move |end| start..end));
        let parts: Vec<_> = ranges(4).flat_map(|rows| ranges(3).map(move |columns| (rows.clone(), columns))).collect();
        let meet = |a: &std::ops::Range<usize>, b: &std::ops::Range<usize>| a.start < b.end && b.start < a.end;
        for (a, b) in parts.iter().flat_map(|a| parts.iter().map(move |b| (a, b))) {
            let [written, read] = [a, b].map(|(rows, columns)| buffer.view().part(rows.clone(), columns.clone()));
            let overlap = meet(&a.0, &b.0) && meet(&a.1, &b.1);
            assert_eq!(can_share(&[written], &[read.transposed()]), !overlap, "{a:?} and {b:?}");
        }
    }

    #[test]
    fn a_view_that_repeats_is_only_read() {
        let [vector, matrix] = [1, 3].map(|columns| Buffer::new(Type::F64, 4, columns));
        assert!(can_share(&[matrix.view()], &[vector.view().repeated(3)]));
        assert!(!can_share(&[vector.view().repeated(3)], &[]));
    }
}
