//! Conversions between elements and f32 that have no branches, so that loops around them vectorise.

const NAN_F32: u32 = 0x7fff_ffff;
const NAN_F16: u32 = 0x7fff;
const INFINITY_F16: u32 = 0x7c00;

/// The difference between the biases of f32 and f16, in the place of an f32's exponent.
const REBIAS: u32 = (127 - 15) << 23;

/// Reads the low 16 bits.
#[inline(always)]
pub(super) fn widen_f16(raw: u32) -> f32 {
    const SMALLEST: f32 = 1.0 / (1 << 24) as f32;
    let magnitude = raw & 0x7fff;
    let normal = (magnitude << 13) + if magnitude >= INFINITY_F16 { 2 * REBIAS } else { REBIAS };
    let subnormal = (magnitude as i32 as f32 * SMALLEST).to_bits();
    f32::from_bits(if magnitude < 0x400 { subnormal } else { normal } | (raw & 0x8000) << 16)
}

/// Reads the low 8 bits.
#[inline(always)]
pub(super) fn widen_e4m3(raw: u32) -> f32 {
    // With one more bit of exponent it is an f16, whose bias is larger by 8.
    if raw & 0x7f == 0x7f { f32::NAN } else { widen_f16((raw & 0x80) << 8 | (raw & 0x7f) << 7) * 256.0 }
}

/// Rounds to nearest even.
#[inline(always)]
pub(super) fn narrow_f16(value: f32) -> u32 {
    const SMALLEST_NORMAL: f32 = 1.0 / (1 << 14) as f32;
    let magnitude = value.abs();
    let bits = magnitude.to_bits();
    let normal = ((bits.wrapping_sub(REBIAS).wrapping_add(0xfff + (bits >> 13 & 1))) >> 13).min(INFINITY_F16);
    // The last bit of 0.5 is worth that of a subnormal f16, so the addition does the rounding.
    let subnormal = (magnitude + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let rounded = if magnitude < SMALLEST_NORMAL { subnormal } else { normal };
    if value.is_nan() { NAN_F16 } else { rounded | value.to_bits() >> 16 & 0x8000 }
}

#[inline(always)]
pub(super) fn encode_f32(value: f32) -> u32 {
    if value.is_nan() { NAN_F32 } else { value.to_bits() }
}

/// Converts a whole number without the range checks of `as`.
#[inline(always)]
pub(super) fn exact_integer(value: f32) -> i32 {
    const SHIFT: f64 = (3u64 << 51) as f64;
    (f64::from(value) + SHIFT).to_bits() as i32
}

#[cfg(test)]
mod tests {
    use softwarp_ir::float::{Format, Rounding};

    use super::*;

    #[test]
    fn small_floats_widen_exactly() {
        let same = |got: f32, want: f64| f64::from(got).to_bits() == want.to_bits() || (got.is_nan() && want.is_nan());
        assert!((0..=0xffff).all(|raw| same(widen_f16(raw), Format::F16.decode(raw.into()))));
        assert!((0..=0xff).all(|raw| same(widen_e4m3(raw), Format::E4m3.decode(raw.into()))));
    }

    #[test]
    fn narrowing_rounds_on_and_beside_every_tie() {
        for bits in (0..=u32::MAX).step_by(1 << 12).flat_map(|tie| [tie.wrapping_sub(1), tie, tie + 1]) {
            let value = f32::from_bits(bits);
            assert_eq!(u64::from(narrow_f16(value)), Format::F16.encode(value.into(), Rounding::Nearest), "{bits:#x}");
        }
    }
}
