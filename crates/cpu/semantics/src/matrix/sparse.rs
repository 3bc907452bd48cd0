//! Structured sparsity: half of A, and metadata that says where each piece of it belongs.

use softwarp_ir::intrinsic::matrix::Product;

use crate::Lanes;

/// The registers of the dense matrix A.
///
/// A row is made of chunks of four pieces, of which two are stored. Four bits of metadata give their two places. A
/// piece is 16 bits if elements are that wide or wider, and otherwise 8.
pub(super) fn expand(product: &Product, selector: u8, stored: &[Lanes], metadata: &Lanes) -> Vec<Lanes> {
    let piece_bits = if product.a.bits() >= 16 { 16 } else { 8 };
    let pieces = stored.len() / 2 * 128 / piece_bits;
    let first_member = usize::from(selector) * product.metadata_lanes();
    let mut dense = vec![[0; 32]; 2 * stored.len()];
    for row in 0..16 {
        let half = row / 8;
        let quad = row % 8 * 4;
        // The register, lane and shift of a piece of this row.
        let place = |piece: usize| {
            let bit = piece * piece_bits;
            (bit / 128 * 2 + half, quad + bit / 32 % 4, bit % 32)
        };
        for piece in 0..pieces {
            // Wide elements share a word of metadata between two rows; narrow ones have a word for each row.
            let (member, shift) = match piece_bits {
                16 => (piece / 8, 16 * half + piece % 8 * 2),
                _ => (piece / 16 * 2 + half, piece % 16 * 2),
            };
            let index = (metadata[quad + first_member + member] >> shift & 3) as usize;
            let (register, lane, shift) = place(piece);
            let value = stored[register][lane] >> shift & ((1 << piece_bits) - 1);
            let (register, lane, shift) = place(piece / 2 * 4 + index);
            dense[register][lane] |= value << shift;
        }
    }
    dense
}
