//! The undefined bits of matrices, as they move between memory and a warp's registers and through products.

use softwarp_ir::Space;
use softwarp_ir::intrinsic::MatrixOp;
use softwarp_ir::intrinsic::matrix::Product;
use softwarp_semantics::Lanes;
use softwarp_semantics::matrix_layout::{Descriptor, Matrix, TILE_ROW, load_row, store_row, transpose};

use super::block::CheckedBlock;
use super::probe::ThreadBytes;
use crate::shadow::ClusterShadow;
use crate::site::{Tag, spoils_only_whole_lines};

/// One probe of one warp.
#[derive(Clone, Copy)]
pub(super) struct MatrixProbe<'a> {
    pub(super) site: u32,
    pub(super) warp: u32,
    pub(super) op: MatrixOp,
    pub(super) args: &'a [Lanes],
}

/// The tags of the eight lines of a tile.
type LineTags = [u64; 8];

impl CheckedBlock {
    /// Whether the warp's latest matrix operation has read an undefined byte.
    fn take_undefined_operands(&mut self, warp: u32) -> bool {
        let has_any = self.undefined_operands >> warp & 1 != 0;
        self.undefined_operands &= !(1 << warp);
        has_any
    }

    fn row_target(
        &mut self,
        cluster: &ClusterShadow,
        warp: u32,
        space: Space,
        address: u64,
        len: usize,
    ) -> Option<ThreadBytes> {
        let (place, address) = self.locate(cluster, space, address & space.address_type().mask(), len as u64)?;
        Some(ThreadBytes { who: self.who(warp, 0), place, address })
    }

    /// Reads the undefined bits of a row in memory, and returns their tag.
    fn load_bits(
        &mut self,
        cluster: &ClusterShadow,
        probe: MatrixProbe,
        space: Space,
        address: u64,
        bits: &mut [u8],
    ) -> u64 {
        bits.fill(0);
        let target = self.row_target(cluster, probe.warp, space, address, bits.len());
        target.and_then(|target| self.load_undefined(cluster, target, probe.site, bits)).map_or(0, |tag| tag.0.into())
    }

    pub(super) fn load_matrix(&mut self, cluster: &ClusterShadow, probe: MatrixProbe, results: &mut [Lanes]) {
        results.fill([0; 32]);
        let (true, [tags, registers @ ..]) = (self.take_undefined_operands(probe.warp), results) else { return };
        let mut tag = 0;
        match probe.op {
            MatrixOp::LoadFragment(fragment) => {
                let matrix = Matrix::new(fragment, probe.args[1][0] as u32);
                let mut packed = vec![0; matrix.rows * matrix.row_length];
                for (row, bits) in packed.chunks_mut(matrix.row_length).enumerate() {
                    let address = probe.args[0][0].wrapping_add((row * matrix.stride) as u64);
                    tag = tag.max(self.load_bits(cluster, probe, fragment.space, address, bits));
                }
                Matrix::packed(fragment).load(packed[..].into(), registers);
            }
            MatrixOp::LoadTiles { transposed } => {
                for (tile, addresses) in registers.iter_mut().zip(probe.args[0].chunks(8)) {
                    for (row, &address) in addresses.iter().enumerate() {
                        let mut bits = [0; TILE_ROW];
                        tag = tag.max(self.load_bits(cluster, probe, Space::Shared, address, &mut bits));
                        load_row(tile, row, bits[..].into());
                    }
                    if transposed {
                        *tile = transpose(tile);
                    }
                }
            }
            _ => {}
        }
        tags.fill(tag);
    }

    pub(super) fn store_matrix(&mut self, cluster: &mut ClusterShadow, probe: MatrixProbe) {
        let address_operands = if matches!(probe.op, MatrixOp::StoreFragment(_)) { 2 } else { 1 };
        let [tags, registers @ ..] = &probe.args[address_operands..] else { return };
        let tag = Tag(tags.iter().fold(0, |most, &tag| tag.max(most)) as u32);
        let mut store = |space, address, bits: &[u8]| {
            if bits.iter().any(|&bits| bits != 0)
                && let Some(target) = self.row_target(cluster, probe.warp, space, address, bits.len())
            {
                self.store_undefined(cluster, target, probe.site, bits, tag);
            }
        };
        match probe.op {
            _ if tag == Tag::DEFINED => {}
            MatrixOp::StoreFragment(fragment) => {
                let matrix = Matrix::new(fragment, probe.args[1][0] as u32);
                let mut packed = vec![0; matrix.rows * matrix.row_length];
                Matrix::packed(fragment).store(registers, &mut packed);
                for (row, bits) in packed.chunks(matrix.row_length).enumerate() {
                    store(fragment.space, probe.args[0][0].wrapping_add((row * matrix.stride) as u64), bits);
                }
            }
            MatrixOp::StoreTiles { transposed } => {
                for (tile, addresses) in registers.iter().zip(probe.args[0].chunks(8)) {
                    let tile = if transposed { transpose(tile) } else { *tile };
                    for (row, &address) in addresses.iter().enumerate() {
                        let mut bits = [0; TILE_ROW];
                        store_row(&tile, row, &mut bits);
                        store(Space::Shared, address, &bits);
                    }
                }
            }
            _ => {}
        }
    }

    /// Tells each lane which of the rows and columns of its sums are spoiled.
    pub(super) fn multiply(&mut self, cluster: &ClusterShadow, probe: MatrixProbe, results: &mut [Lanes]) {
        let (product, shared) = match probe.op {
            MatrixOp::Multiply(product) => (product, None),
            MatrixOp::MultiplyShared(shared) => (shared.product, Some(shared)),
            _ => return,
        };
        results.fill([0; 32]);
        let reads_undefined = shared.is_some() && self.take_undefined_operands(probe.warp);
        let (rows, columns) = results.split_at_mut(usize::from(product.m) / 8);
        let shared_a = shared.filter(|shared| !shared.a_in_registers);
        let (a, b) = probe.args.split_at(if shared_a.is_some() { 1 } else { rows.len() });
        for (tile, row) in rows.iter_mut().enumerate() {
            let lines = match shared_a {
                None => lines_in_registers(&product, &a[tile]),
                Some(shared) if reads_undefined => {
                    let line = probe.warp as usize % 4 * 2 + tile;
                    self.lines_in_shared(
                        cluster,
                        probe,
                        &product,
                        (a[0][0], shared.a_transposed),
                        line,
                        product.a_registers() / 2,
                    )
                }
                Some(_) => break,
            };
            *row = std::array::from_fn(|lane| lines[lane / 4]);
        }
        let deep = usize::from(product.k) / product.b.tile_depth();
        for (tile, pair) in columns.chunks_mut(2).enumerate() {
            let lines = match shared {
                None => lines_in_registers(&product, &b[tile]),
                Some(shared) if reads_undefined => {
                    self.lines_in_shared(cluster, probe, &product, (b[0][0], shared.b_transposed), tile, deep)
                }
                Some(_) => break,
            };
            for (odd, column) in pair.iter_mut().enumerate() {
                *column = std::array::from_fn(|lane| lines[lane % 4 * 2 + odd]);
            }
        }
    }

    /// `line` counts tiles along M or N, and `deep` is the number of tiles along K.
    fn lines_in_shared(
        &mut self,
        cluster: &ClusterShadow,
        probe: MatrixProbe,
        product: &Product,
        (descriptor, transposed): (u64, bool),
        line: usize,
        deep: usize,
    ) -> LineTags {
        let descriptor = Descriptor::new(descriptor, transposed);
        let mut lines = [None; 8];
        for depth in 0..deep {
            for (row, address) in descriptor.rows(line, depth).into_iter().enumerate() {
                let mut bits = [0; TILE_ROW];
                let tag = self.load_bits(cluster, probe, Space::Shared, address.into(), &mut bits);
                let tag = tag & !u64::from(Tag::MOVED_BIT | Tag::SHIFTED_BIT);
                // A row in memory holds a 16-bit element of each line if it is transposed, and otherwise one line.
                for (column, element) in bits.chunks(2).enumerate() {
                    let own = if element == [0, 0] { 0 } else { tag };
                    let line = &mut lines[if transposed { column } else { row }];
                    *line = Some(line.map_or(own, |others| combine(product, others, own)));
                }
            }
        }
        lines.map(Option::unwrap_or_default)
    }
}

/// Each quad of lanes holds one line.
fn lines_in_registers(product: &Product, tags: &Lanes) -> LineTags {
    std::array::from_fn(|line| {
        tags[4 * line + 1..][..3].iter().fold(tags[4 * line], |all, &tag| combine(product, all, tag))
    })
}

fn combine(product: &Product, a: u64, b: u64) -> u64 {
    if spoils_only_whole_lines(product) { a.min(b) } else { a.max(b) }
}
