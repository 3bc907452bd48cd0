//! Conversions between f32 and the 16-bit and 8-bit formats. They have no branch that cannot become a select, so that
//! loops around them vectorise, and they give the card's NaN. The `half` crate does neither.

const NAN: u32 = 0x7fff;
const INFINITY_F16: u32 = 0x7c00;

/// The difference between the biases of f32 and f16, in the place of an f32's exponent.
const REBIAS: u32 = (127 - 15) << 23;

/// Reads the low 16 bits.
#[inline(always)]
pub fn widen_f16(raw: u32) -> f32 {
    const SMALLEST: f32 = 1.0 / (1 << 24) as f32;
    let magnitude = raw & 0x7fff;
    let normal = (magnitude << 13) + if magnitude >= INFINITY_F16 { 2 * REBIAS } else { REBIAS };
    let subnormal = (magnitude as i32 as f32 * SMALLEST).to_bits();
    f32::from_bits(if magnitude < 0x400 { subnormal } else { normal } | (raw & 0x8000) << 16)
}

/// Reads the low 8 bits.
#[inline(always)]
pub fn widen_e4m3(raw: u32) -> f32 {
    // With one more bit of exponent it is an f16, whose bias is larger by 8.
    if raw & 0x7f == 0x7f { f32::NAN } else { widen_f16((raw & 0x80) << 8 | (raw & 0x7f) << 7) * 256.0 }
}

/// Rounds to nearest even.
#[inline(always)]
pub fn narrow_f16(value: f32) -> u32 {
    const SMALLEST_NORMAL: f32 = 1.0 / (1 << 14) as f32;
    let magnitude = value.abs();
    let bits = magnitude.to_bits();
    let normal = shift_to_nearest(bits.wrapping_sub(REBIAS), 13).min(INFINITY_F16);
    // The last bit of 0.5 is worth that of a subnormal f16, so the addition does the rounding.
    let subnormal = (magnitude + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let rounded = if magnitude < SMALLEST_NORMAL { subnormal } else { normal };
    if value.is_nan() { NAN } else { rounded | value.to_bits() >> 16 & 0x8000 }
}

/// Reads the low 16 bits.
#[inline(always)]
pub fn widen_bf16(raw: u32) -> f32 {
    f32::from_bits(raw << 16)
}

/// Rounds to nearest even.
#[inline(always)]
pub fn narrow_bf16(value: f32) -> u32 {
    if value.is_nan() { NAN } else { shift_to_nearest(value.to_bits(), 16) }
}

/// Drops low bits, and rounds ties to even.
#[inline(always)]
fn shift_to_nearest(bits: u32, shift: u32) -> u32 {
    bits.wrapping_add((1 << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift
}
