//! Carries undefined values through the tensor cores.
//!
//! An undefined element of A spoils one row of the sums, and one of B a column, even if it meets a zero: it may be a
//! NaN. Rows and columns lie across the lanes of a warp, so the observer works out which are spoiled.

use softwarp_analysis::taint::Taint;
use softwarp_ir::intrinsic::MatrixOp;
use softwarp_ir::intrinsic::matrix::{Product, SharedProduct};
use softwarp_ir::{BinaryOp, Emit, InstData, Type, Value};
use softwarp_semantics::matrix_layout::a_position;

use super::rewriter::{Rewriter, Shadow};
use crate::site::{SiteKind, spoils_only_whole_lines};

/// The two 16-bit sums in a register.
const HALVES: [u64; 2] = [0xffff, 0xffff_0000];

impl Rewriter<'_> {
    pub(super) fn shadow_matrix(&mut self, op: MatrixOp, inst: &InstData) {
        let has_tainted_results = inst.results.first().is_some_and(|&result| self.taints[result] != Taint::Clean);
        match op {
            MatrixOp::LoadFragment(_) | MatrixOp::LoadTiles { .. } if has_tainted_results => {
                let mut types = vec![Type::B32];
                types.extend(inst.results.iter().map(|&result| self.type_of(result)));
                let shadows = self.probe(SiteKind::MatrixLoad(op), &inst.args, &types);
                for (&result, &bits) in inst.results.iter().zip(&shadows[1..]) {
                    self.set_bits(result, bits, shadows[0]);
                }
            }
            MatrixOp::StoreFragment(_) => self.shadow_matrix_store(op, inst.args.split_at(2)),
            MatrixOp::StoreTiles { .. } => self.shadow_matrix_store(op, inst.args.split_at(1)),
            MatrixOp::Multiply(product) if has_tainted_results => self.shadow_product(op, &product, None, inst),
            MatrixOp::MultiplyShared(shared) if has_tainted_results => {
                self.shadow_product(op, &shared.product, Some(&shared), inst);
            }
            _ => {}
        }
    }

    fn shadow_matrix_store(&mut self, op: MatrixOp, (address, registers): (&[Value], &[Value])) {
        if registers.iter().any(|&register| self.is_tainted(register)) {
            let mut args = address.to_vec();
            args.push(self.any_tag(registers));
            args.extend(registers.iter().map(|&register| self.undefined_bits(register)));
            self.probe(SiteKind::MatrixStore(op), &args, &[]);
        }
    }

    fn shadow_product(&mut self, op: MatrixOp, product: &Product, shared: Option<&SharedProduct>, inst: &InstData) {
        let down = usize::from(product.m) / 8;
        let across = usize::from(product.n) / 8;
        let a_in_registers = shared.is_none_or(|shared| shared.a_in_registers);
        let (a, rest) = inst.args.split_at(if a_in_registers { product.a_registers() } else { 1 });
        let (b, rest) = rest.split_at(if shared.is_some() { 1 } else { product.b_registers() });
        let (keeps_c, c) = if shared.is_some() { (Some(rest[0]), &rest[1..]) } else { (None, rest) };

        let mut args = Vec::new();
        if a_in_registers {
            for row in 0..down {
                let in_row = (0..a.len()).filter(|&register| a_position(register, down, a.len() / down).0 == row);
                args.push(self.line_tag(product, &in_row.map(|register| a[register]).collect::<Vec<_>>()));
            }
        } else {
            args.extend(a);
        }
        if shared.is_some() {
            args.extend(b);
        } else {
            args.extend(b.chunks(b.len() / across).map(|column| self.line_tag(product, column)));
        }
        let lines = self.probe(SiteKind::Product(op), &args, &vec![Type::B32; down + 2 * across]);
        let (rows, columns) = lines.split_at(down);

        let tiles = c.chunks(product.c.sum_registers()).zip(inst.results.chunks(product.d.sum_registers()));
        for (tile, (c, d)) in tiles.enumerate() {
            let tags = [0, 1].map(|odd| {
                let own = self.sum_tag(c, odd);
                let kept = keeps_c.map_or(own, |keeps_c| self.only_if(keeps_c, own));
                let of_lines = self.binary(BinaryOp::MaxU, rows[tile % down], columns[tile / down * 2 + odd]);
                self.binary(BinaryOp::MaxU, kept, of_lines)
            });
            self.set_sum_tags(d, tags);
        }
    }

    /// The tag of a lane's share of one line of an operand.
    fn line_tag(&mut self, product: &Product, registers: &[Value]) -> Value {
        if !spoils_only_whole_lines(product) {
            return self.computed_tag(registers);
        }
        let first = self.computed_tag(&registers[..1]);
        registers[1..].iter().fold(first, |least, &register| {
            let tag = self.computed_tag(&[register]);
            self.binary(BinaryOp::MinU, least, tag)
        })
    }

    /// The tag of the even or the odd one of a lane's two sums in a tile.
    fn sum_tag(&mut self, registers: &[Value], odd: usize) -> Value {
        let &[packed] = registers else { return self.computed_tag(&registers[odd..=odd]) };
        let bits = self.undefined_bits(packed);
        let half = self.binary_imm(BinaryOp::And, bits, HALVES[odd]);
        let is_undefined = self.is_nonzero(half);
        let tag = self.computed_tag(registers);
        self.only_if(is_undefined, tag)
    }

    fn set_sum_tags(&mut self, registers: &[Value], tags: [Value; 2]) {
        let &[packed] = registers else {
            for (&register, tag) in registers.iter().zip(tags) {
                self.shadows[register] = Some(Shadow { tag, bits: None });
            }
            return;
        };
        let [low, high] = [0, 1].map(|odd| {
            let is_undefined = self.is_nonzero(tags[odd]);
            let half = self.constant(Type::B32, HALVES[odd]);
            self.only_if(is_undefined, half)
        });
        let bits = self.binary(BinaryOp::Or, low, high);
        let tag = self.binary(BinaryOp::MaxU, tags[0], tags[1]);
        self.shadows[packed] = Some(Shadow { tag, bits: Some(bits) });
    }
}
