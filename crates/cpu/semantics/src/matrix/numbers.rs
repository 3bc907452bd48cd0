//! Conversions of f32 that have no branches, so that loops around them vectorise.

const NAN_F32: u32 = 0x7fff_ffff;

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
