//! The requests that load or store a `wmma` fragment.
//!
//! Operands in shared memory move as `ldmatrix` does, in tiles of eight rows of 16 bytes. Everything else moves a
//! register at a time, each lane taking its own elements. `tests/cases/counters/tensor` has Nsight Compute's counts.

use softwarp_ir::Space;
use softwarp_ir::intrinsic::matrix::{Fragment, Role};

use crate::rules::WARP_SIZE;

const TILE_ROW_BYTES: u64 = 16;

#[derive(Clone, Copy, PartialEq)]
enum Movement {
    Tiles,
    /// Four lanes take neighbouring pieces of a row in memory.
    AlongRows,
    /// Four lanes take single elements down a column, and each has this many in a row.
    DownColumns(u64),
}

/// How a fragment moves, and the bytes that a lane asks for.
fn movement(fragment: &Fragment) -> (Movement, u64) {
    let bits = fragment.element.bits() as u64;
    let element_bytes = bits.div_ceil(8);
    if fragment.role == Role::Sums {
        return match fragment.transposed {
            true => (Movement::DownColumns(2), element_bytes),
            false => (Movement::AlongRows, 2 * element_bytes),
        };
    }
    // Only tiles of 16-bit elements can be transposed in registers.
    if fragment.transposed && bits != 16 {
        (Movement::DownColumns((32 / bits).max(1)), element_bytes)
    } else if fragment.space == Space::Shared && bits <= 32 {
        (Movement::Tiles, TILE_ROW_BYTES)
    } else {
        (Movement::AlongRows, fragment.element.register().bytes().into())
    }
}

pub fn lane_bytes(fragment: &Fragment) -> u32 {
    movement(fragment).1 as u32
}

/// A distance in a matrix in memory.
#[derive(Clone, Copy, Debug)]
pub struct Distance {
    pub rows: u64,
    pub bytes: u64,
}

/// One request. Its lanes lie in groups, at even distances.
#[derive(Clone, Copy, Debug)]
pub struct FragmentRequest {
    /// So many take part, from lane 0 up.
    pub lanes: u32,
    /// From the start of the matrix to lane 0.
    pub first: Distance,
    pub group_size: u64,
    pub between_lanes: Distance,
    pub between_groups: Distance,
}

impl FragmentRequest {
    /// Those of each lane, in a matrix whose rows are `pitch` bytes apart.
    pub fn addresses(&self, start: u64, pitch: u64) -> [u64; WARP_SIZE] {
        let [first, between_lanes, between_groups] = [self.first, self.between_lanes, self.between_groups]
            .map(|distance| distance.rows * pitch + distance.bytes);
        std::array::from_fn(|lane| {
            let lane = lane as u64;
            start.wrapping_add(first + lane % self.group_size * between_lanes + lane / self.group_size * between_groups)
        })
    }
}

pub fn requests(fragment: &Fragment) -> impl Iterator<Item = FragmentRequest> {
    let bits = fragment.element.bits() as u64;
    let rows = u64::from(if fragment.transposed { fragment.length } else { fragment.lines });
    let (movement, size) = movement(fragment);
    let pieces = rows * (u64::from(fragment.row_length()) * bits / 8 / size);
    let at = move |rows, column: u64| Distance { rows, bytes: column * size };
    (0..pieces.div_ceil(32)).map(move |number| {
        let (first, group_size, between_lanes, between_groups) = match movement {
            Movement::Tiles => (at(0, 32 * number / rows), rows, at(1, 0), at(0, 1)),
            Movement::AlongRows => (at(number * 8 % rows, number * 8 / rows * 4), 4, at(0, 1), at(1, 0)),
            Movement::DownColumns(each) => {
                let band = number / each * 4 * each;
                (at(band % rows + number % each, band / rows * 8), 4, at(each, 0), at(0, 1))
            }
        };
        let lanes = (pieces - 32 * number).min(32) as u32;
        FragmentRequest { lanes, first, group_size, between_lanes, between_groups }
    })
}
