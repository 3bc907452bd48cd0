//! A short way through the commonest samples: those of a plane with one level that come to a single texel inside it.
//!
//! A warp's positions are worked out together, in vectors. The other lanes are left to [`super::footprint`].

use multiversion::multiversion;
use softwarp_ir::Space;
use softwarp_ir::intrinsic::texture::{Geometry, Level};

use super::Texture;
use super::footprint::{LINEAR_SHIFT, ONE};
use super::sample::{Form, deliver};
use super::texel::Reader;
use crate::lanes::fill_lanes;
use crate::{BlockState, Call, LaneMask, Lanes, each_lane};

/// Adding this to a whole number leaves it in the low bits of the sum.
const TO_INTEGER: f64 = (1u64 << 52) as f64;

impl BlockState {
    /// Returns the lanes that it has served.
    pub(super) fn sample_directly(
        &self,
        call: &Call,
        texture: &Texture,
        form: Form,
        results: &mut [Lanes],
    ) -> LaneMask {
        let ([image], [_, x, y]) = (&texture.levels[..], call.args) else { return 0 };
        if form.geometry != Geometry::Plane || form.level != Level::Base || self.observer.is_some() {
            return 0;
        }
        let mut offsets = [0; _];
        let lanes = call.active & locate(texture, [x, y], &mut offsets);
        let (first, last) = extremes(lanes, &offsets);
        let size = texture.format.texel_bytes() as usize;
        let Some(span) = last.checked_sub(first) else { return 0 };
        let Ok(bytes) = self.memory.bytes(Space::Global, image.address.wrapping_add(first), span as usize + size)
        else {
            return 0;
        };
        let texel = |lane: usize| bytes.part((offsets[lane] - first) as usize, size);
        if texture.format.channel_bytes == 4 {
            let (present, absent) = results.split_at_mut(results.len().min(size / 4));
            for (channel, result) in present.iter_mut().enumerate() {
                for lane in each_lane(lanes) {
                    result[lane] = u32::from_le_bytes(texel(lane).array(4 * channel)).into();
                }
            }
            for result in absent.iter_mut() {
                fill_lanes(lanes, 0, result);
            }
        } else {
            let reader = Reader::new(texture);
            for lane in each_lane(lanes) {
                deliver(reader.point(reader.unpack(texel(lane))), lane, results);
            }
        }
        lanes
    }
}

/// The lanes whose sample is one texel inside the first slice, and the offsets of those texels in bytes.
#[multiversion(targets("x86_64+avx2+fma"))]
pub(super) fn locate(texture: &Texture, coordinates: [&Lanes; 2], offsets: &mut Lanes) -> LaneMask {
    let image = &texture.levels[0];
    let sampler = &texture.sampler;
    let (shift, fraction) = if sampler.linear { (LINEAR_SHIFT, u64::from(ONE - 1)) } else { (0.0, 0) };
    let mut misses: Lanes = [0; _];
    *offsets = [0; _];
    for (axis, stride) in [texture.format.texel_bytes(), image.pitch].into_iter().enumerate() {
        let size = f64::from(image.size[axis]);
        let scale = if sampler.normalized { size } else { 1.0 };
        let end = size * f64::from(ONE);
        for ((offset, miss), &coordinate) in offsets.iter_mut().zip(&mut misses).zip(coordinates[axis]) {
            let position = (f64::from(f32::from_bits(coordinate as u32)) * scale + shift) * f64::from(ONE);
            let fixed = (position.floor() + TO_INTEGER).to_bits();
            *miss |= u64::from(!((position >= 0.0) & (position < end))) | fixed & fraction;
            *offset = offset.wrapping_add(u64::from((fixed >> 8) as u32).wrapping_mul(stride));
        }
    }
    misses.iter().enumerate().fold(0, |lanes, (lane, &miss)| lanes | LaneMask::from(miss == 0) << lane)
}

/// The least and the greatest value of `lanes`; the wrong way round if there are none.
#[inline]
fn extremes(lanes: LaneMask, values: &Lanes) -> (u64, u64) {
    each_lane(lanes).fold((u64::MAX, 0), |(least, most), lane| (least.min(values[lane]), most.max(values[lane])))
}
