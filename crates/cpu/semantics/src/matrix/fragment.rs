//! Moves a matrix between its rows in memory and the registers of a warp.

use softwarp_ir::intrinsic::matrix::{Fragment, Role};

use crate::Lanes;
use crate::memory::Bytes;

/// The bytes in a row of a tile of 32-bit registers.
pub const TILE_ROW: usize = 16;

/// Gives the four lanes of a quad their words of a row.
#[inline]
pub fn load_row(tile: &mut Lanes, row: usize, bytes: Bytes) {
    for (lane, word) in tile[4 * row..][..4].iter_mut().zip(bytes.array::<TILE_ROW>(0).as_chunks().0) {
        *lane = u32::from_le_bytes(*word).into();
    }
}

pub fn store_row(tile: &Lanes, row: usize, bytes: &mut [u8]) {
    for (&lane, word) in tile[4 * row..][..4].iter().zip(bytes[..TILE_ROW].as_chunks_mut().0) {
        *word = (lane as u32).to_le_bytes();
    }
}

/// Transposes a tile of 16-bit elements.
pub fn transpose(tile: &Lanes) -> Lanes {
    let mut transposed = [0; 32];
    for member in 0..4 {
        for pair in 0..4 {
            let upper = tile[8 * pair + member];
            let lower = tile[8 * pair + 4 + member];
            transposed[8 * member + pair] = upper & 0xffff | (lower & 0xffff) << 16;
            transposed[8 * member + 4 + pair] = upper >> 16 | lower & 0xffff_0000;
        }
    }
    transposed
}

/// A fragment's matrix as it lies in memory.
pub struct Matrix {
    fragment: Fragment,
    /// In bytes, like `row_length`.
    pub stride: usize,
    pub rows: usize,
    pub row_length: usize,
}

/// Where the contents of one register lie, in bytes.
struct Placement {
    start: usize,
    between_quads: usize,
    between_lanes: usize,
    /// A transposed register is read in several pieces.
    between_pieces: usize,
}

impl Matrix {
    pub fn new(fragment: Fragment, stride: u32) -> Self {
        let lines = usize::from(fragment.lines);
        let length = usize::from(fragment.length);
        let bits = fragment.element.bits();
        let (rows, row_length) = if fragment.transposed { (length, lines) } else { (lines, length) };
        Self { fragment, stride: stride as usize * bits / 8, rows, row_length: row_length * bits / 8 }
    }

    /// The matrix with no gaps between its rows.
    pub fn packed(fragment: Fragment) -> Self {
        Self::new(fragment, fragment.row_length().into())
    }

    /// The bytes from the first element to the end of the last.
    pub fn span(&self) -> usize {
        (self.rows - 1) * self.stride + self.row_length
    }

    pub fn load(&self, memory: Bytes, registers: &mut [Lanes]) {
        for (index, register) in registers.iter_mut().enumerate() {
            let placement = self.placement(index);
            match (self.piece_bytes(), placement.between_lanes) {
                (4, 4) => placement.load_rows::<4, 4>(memory, register),
                (4, 8) => placement.load_rows::<4, 8>(memory, register),
                (8, 8) => placement.load_rows::<8, 8>(memory, register),
                (1, _) => placement.load::<1>(memory, register),
                (2, _) => placement.load::<2>(memory, register),
                (4, _) => placement.load::<4>(memory, register),
                _ => placement.load::<8>(memory, register),
            }
        }
    }

    pub fn store(&self, registers: &[Lanes], memory: &mut [u8]) {
        for (index, register) in registers.iter().enumerate() {
            let placement = self.placement(index);
            match self.piece_bytes() {
                2 => placement.store::<2>(register, memory),
                4 => placement.store::<4>(register, memory),
                _ => placement.store::<8>(register, memory),
            }
        }
    }

    /// How many bytes of a lane's register are neighbours in memory.
    pub fn piece_bytes(&self) -> usize {
        let element = self.fragment.element;
        if self.fragment.transposed { element.bits() / 8 } else { element.register().bytes() as usize }
    }

    #[inline]
    fn placement(&self, register: usize) -> Placement {
        let Fragment { role, element, lines, length, transposed, .. } = self.fragment;
        let down = usize::from(lines) / 8;
        let (tile_row, along, per_lane) = if role == Role::Sums {
            let tile = register / element.sum_registers();
            let odd = register % element.sum_registers();
            (tile % down, tile / down * 8 + odd, 2)
        } else {
            let deep = usize::from(length) / element.tile_depth();
            let (row, depth) = match role {
                Role::A => super::a_position(register, down, deep),
                _ => (register / deep, register % deep),
            };
            (row, depth * element.tile_depth(), element.tile_depth() / 4)
        };
        let (line_bits, element_bits) =
            if transposed { (element.bits(), 8 * self.stride) } else { (8 * self.stride, element.bits()) };
        Placement {
            start: (8 * tile_row * line_bits + along * element_bits) / 8,
            between_quads: line_bits / 8,
            between_lanes: per_lane * element_bits / 8,
            between_pieces: element_bits / 8,
        }
    }
}

impl Placement {
    #[inline]
    fn offset(&self, lane: usize, piece: usize) -> usize {
        self.start + lane / 4 * self.between_quads + lane % 4 * self.between_lanes + piece * self.between_pieces
    }

    /// The common cases of [`Self::load`]: whole registers, `STEP` bytes apart in a quad.
    fn load_rows<const BYTES: usize, const STEP: usize>(&self, memory: Bytes, register: &mut Lanes) {
        for (index, quad) in register.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let row = memory.part(self.start + index * self.between_quads, 3 * STEP + BYTES);
            for (member, value) in quad.iter_mut().enumerate() {
                let mut bytes = [0; 8];
                row.read(member * STEP, &mut bytes[..BYTES]);
                *value = u64::from_le_bytes(bytes);
            }
        }
    }

    fn load<const BYTES: usize>(&self, memory: Bytes, register: &mut Lanes) {
        for (lane, value) in register.iter_mut().enumerate() {
            let mut bytes = [0; 8];
            for piece in 0..4usize.div_ceil(BYTES) {
                memory.read(self.offset(lane, piece), &mut bytes[piece * BYTES..][..BYTES]);
            }
            *value = u64::from_le_bytes(bytes);
        }
    }

    fn store<const BYTES: usize>(&self, register: &Lanes, memory: &mut [u8]) {
        for (lane, value) in register.iter().enumerate() {
            for piece in 0..4usize.div_ceil(BYTES) {
                memory[self.offset(lane, piece)..][..BYTES]
                    .copy_from_slice(&value.to_le_bytes()[piece * BYTES..][..BYTES]);
            }
        }
    }
}
