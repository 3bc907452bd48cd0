//! Local memory, whose words are interleaved by lane, so that a row which uses one index moves one vector.

use softwarp_ir::layout::WARP_SIZE;
use softwarp_ir::{Op, Space};

use super::Emitter;
use super::code::{Ty, Val};
use super::locate::Addresses;
use super::site::Site;
use super::values::Held;
use crate::gang::Rows;

const WORD: i64 = 4;

impl Emitter<'_> {
    /// Loads or stores one row, a word at a time.
    pub fn local(&self, site: &Site<'_>, inputs: &[Held], addresses: &Addresses, row: usize) -> Vec<Val> {
        let code = &self.code;
        let width = self.gang.width;
        let thread = code.binary_with("add", &self.first_thread(), self.gang.first_lane(row) as i64);
        let warp_start =
            code.binary_with("mul", &code.binary_with("and", &thread, -32), self.body.function.frame_size.into());
        let lane_start = code.binary_with("mul", &code.binary_with("and", &thread, 31), WORD);
        let base = code.offset(&self.window_base(Space::Local), &code.binary("add", &warp_start, &lane_start));

        let rows = Rows::distinct(self.gang);
        let unit = Ty::int(8 * site.size().min(WORD) as usize);
        let mask = self.class_mask(rows, row);
        let address = match (addresses.single(), addresses) {
            (Some((base, offset)), _) if unit == Ty::I32 => {
                let address = code.binary_with("add", base, offset);
                self.class_is_active(rows, row)
                    .map_or(address.clone(), |on| code.select(&on, &address, &Ty::I32.constant(0)))
            }
            (_, Addresses::Known { base, offsets }) => {
                code.binary("add", &code.splat(base, width), &Ty::I32.vector(offsets.iter().copied()))
            }
            _ => addresses.as_vector().1,
        };
        let whole_rows = address.ty.lanes == 1 && unit == Ty::I32;
        let mut offsets = code.binary_with("mul", &code.binary_with("and", &address, -WORD), WARP_SIZE as i64);
        if !whole_rows {
            let within = code.binary(
                "add",
                &code.binary_with("and", &address, WORD - 1),
                &Ty::I32.vector((0..width as i64).map(|lane| lane * WORD)),
            );
            offsets = self.parked(&base, &code.binary("add", &offsets, &within), mask.as_ref());
        }
        let units = (site.size() as usize).div_ceil(WORD as usize);
        let word = |index: usize| code.offset_by(&base, (index * WARP_SIZE) as i64 * WORD);
        let load = |index: usize| match whole_rows {
            true => code.load(&code.offset(&word(index), &offsets), unit.times(width), site.touch),
            false => self.gather(&word(index), &offsets, unit, site.touch),
        };

        if let Op::Load(_) = site.data.op {
            let words = code.interleave(&(0..units).map(load).collect::<Vec<_>>());
            return code.deinterleave(&code.bitcast(&words, site.element.times(site.count * width)), site.count);
        }
        let elements = code.interleave(&inputs.iter().map(|held| self.row(held, row)).collect::<Vec<_>>());
        for (index, data) in
            code.deinterleave(&code.bitcast(&elements, unit.times(units * width)), units).iter().enumerate()
        {
            if whole_rows {
                let pointer = code.offset(&word(index), &offsets);
                let old = || code.load(&pointer, data.ty, code.for_blending(site.touch));
                let data = mask.as_ref().map_or(data.clone(), |on| code.select(&code.to_predicates(on), data, &old()));
                code.store(&pointer, &data, site.touch);
            } else {
                let mask = mask.clone().unwrap_or(Ty::int(width).constant(-1));
                self.scatter(&word(index), &offsets, &mask, data, site.touch);
            }
        }
        Vec::new()
    }
}
