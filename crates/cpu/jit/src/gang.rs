//! The threads that run together, and the ways in which their rows can coincide.

use std::fmt;

use softwarp_ir::layout::WARP_SIZE;

pub const MAX_ROWS: usize = 16;

/// A run of consecutive threads of one block: `rows` vectors of `width` lanes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gang {
    pub width: usize,
    pub rows: usize,
}

impl Gang {
    /// One thread at a time, for kernels too divergent for vectors to pay.
    pub const SCALAR: Self = Self { width: 1, rows: 1 };

    /// Reads `WIDTHxROWS`.
    pub fn parse(text: &str) -> Option<Self> {
        let (width, rows) = text.split_once('x')?;
        Some(Self { width: width.parse().ok()?, rows: rows.parse().ok()? })
    }

    pub fn lanes(self) -> usize {
        self.width * self.rows
    }

    /// The warps that the gang overlaps.
    pub fn warps(self) -> usize {
        self.lanes().div_ceil(WARP_SIZE)
    }

    pub fn rows_per_warp(self) -> usize {
        (WARP_SIZE / self.width).min(self.rows)
    }

    pub fn first_lane(self, row: usize) -> usize {
        row * self.width
    }

    pub fn lanes_of(self, row: usize) -> std::ops::Range<usize> {
        row * self.width..(row + 1) * self.width
    }
}

impl fmt::Display for Gang {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.rows)
    }
}

/// A partition of a gang's rows into classes that share one copy of a value. A class is led by its first row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    leaders: [u8; MAX_ROWS],
    count: u8,
}

impl Rows {
    /// All rows in one class.
    pub fn same(gang: Gang) -> Self {
        Self { leaders: [0; MAX_ROWS], count: gang.rows as u8 }
    }

    /// Every row in a class of its own.
    pub fn distinct(gang: Gang) -> Self {
        Self::same(gang).split_by(|row| row)
    }

    /// A class for each warp.
    pub fn per_warp(gang: Gang) -> Self {
        Self::same(gang).split_by(|row| row / gang.rows_per_warp())
    }

    pub fn leader(&self, row: usize) -> usize {
        usize::from(self.leaders[row])
    }

    pub fn leaders(self) -> impl Iterator<Item = usize> + Clone {
        (0..usize::from(self.count)).filter(move |&row| self.leader(row) == row)
    }

    /// The rows of the class that `leader` leads.
    pub fn members(self, leader: usize) -> impl Iterator<Item = usize> + Clone {
        (leader..usize::from(self.count)).filter(move |&row| self.leader(row) == leader)
    }

    pub fn classes(self) -> usize {
        self.leaders().count()
    }

    /// The place of a row's class among the classes.
    pub fn class(self, row: usize) -> usize {
        self.leaders().take_while(|&leader| leader < self.leader(row)).count()
    }

    /// Separates the rows whose keys differ.
    pub fn split_by<K: PartialEq>(self, key: impl Fn(usize) -> K) -> Self {
        let mut split = self;
        for row in 1..usize::from(self.count) {
            if self.leader(row) != row {
                let own = key(row);
                let alike = |&other: &usize| split.leader(other) == other && key(other) == own;
                let leader = self.members(self.leader(row)).take_while(|&other| other < row).find(alike);
                split.leaders[row] = leader.unwrap_or(row) as u8;
            }
        }
        split
    }

    /// The coarsest partition that separates whatever either separates.
    pub fn refine(self, other: Self) -> Self {
        if self == other { self } else { self.split_by(|row| other.leader(row)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refining_separates_what_either_partition_separates() {
        let gang = Gang { width: 16, rows: 8 };
        let halves = Rows::same(gang).split_by(|row| row / 4);
        let parity = Rows::same(gang).split_by(|row| row % 2);
        let both = halves.refine(parity);
        assert_eq!((0..8).map(|row| both.leader(row)).collect::<Vec<_>>(), [0, 1, 0, 1, 4, 5, 4, 5]);
        assert_eq!((both.classes(), both.class(7)), (4, 3));
        assert_eq!(Rows::per_warp(gang).leaders().collect::<Vec<_>>(), [0, 2, 4, 6]);
    }
}
