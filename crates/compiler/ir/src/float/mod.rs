//! Binary floating-point formats of any width, and correct rounding into them in every direction.

mod small;

pub use small::{narrow_bf16, narrow_f16, widen_bf16, widen_e4m3, widen_f16};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    /// Ties to even.
    Nearest,
    /// Ties away from zero.
    NearestAway,
    Zero,
    Down,
    Up,
}

/// Values are passed as bits in the low end of a `u64`. `Tf32` has 19 of them: shift by 13 to read it as an f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// Has no infinity, and its only NaNs have every exponent and fraction bit set.
    E4m3,
    E5m2,
    F16,
    Bf16,
    Tf32,
    F32,
    F64,
}

/// The number `±significand * 2^exponent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exact {
    pub negative: bool,
    pub significand: u128,
    pub exponent: i32,
}

impl Exact {
    /// `value` must be finite.
    #[inline]
    pub fn of(value: f64) -> Self {
        let bits = value.to_bits();
        let field = ((bits >> 52) & 0x7ff) as i32;
        let hidden = u64::from(field != 0) << 52;
        let significand = u128::from(bits & ((1 << 52) - 1) | hidden);
        Self { negative: value.is_sign_negative(), significand, exponent: field.max(1) - 1075 }
    }
}

impl Format {
    #[inline]
    pub const fn exponent_bits(self) -> u32 {
        match self {
            Self::E4m3 => 4,
            Self::E5m2 | Self::F16 => 5,
            Self::Bf16 | Self::Tf32 | Self::F32 => 8,
            Self::F64 => 11,
        }
    }

    #[inline]
    pub const fn fraction_bits(self) -> u32 {
        match self {
            Self::E5m2 => 2,
            Self::E4m3 => 3,
            Self::Bf16 => 7,
            Self::F16 | Self::Tf32 => 10,
            Self::F32 => 23,
            Self::F64 => 52,
        }
    }

    #[inline]
    pub const fn bias(self) -> i32 {
        (1 << (self.exponent_bits() - 1)) - 1
    }

    #[inline]
    pub const fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits() + self.fraction_bits())
    }

    /// The NaN that the hardware produces.
    #[inline]
    pub const fn nan(self) -> u64 {
        self.sign_bit() - 1
    }

    /// Positive infinity, or the NaN of a format that has none.
    #[inline]
    pub const fn infinity(self) -> u64 {
        match self {
            Self::E4m3 => self.nan(),
            _ => self.sign_bit() - self.min_normal(),
        }
    }

    #[inline]
    pub const fn max_finite(self) -> u64 {
        self.infinity() - 1
    }

    #[inline]
    pub const fn min_normal(self) -> u64 {
        1 << self.fraction_bits()
    }

    #[inline]
    pub const fn one(self) -> u64 {
        (self.bias() as u64) << self.fraction_bits()
    }

    /// The value of `bits`, which every format can give exactly.
    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 | Self::Tf32 | Self::Bf16 => {
                f64::from(f32::from_bits((bits as u32) << (23 - self.fraction_bits())))
            }
            Self::F16 | Self::E5m2 | Self::E4m3 => {
                // E5m2 is the upper byte of an f16.
                let as_f16 = bits << (Self::F16.fraction_bits() - self.fraction_bits());
                let value = if self == Self::E4m3 { widen_e4m3(bits as u32) } else { widen_f16(as_f16 as u32) };
                // A NaN keeps its sign and loses its payload.
                let magnitude = if value.is_nan() { f64::NAN } else { value.abs().into() };
                if bits & self.sign_bit() == 0 { magnitude } else { -magnitude }
            }
        }
    }

    /// Rounds `value` into this format. Every NaN becomes [`Format::nan`].
    #[inline]
    pub fn encode(self, value: f64, rounding: Rounding) -> u64 {
        if value.is_nan() {
            self.nan()
        } else if value.is_infinite() {
            self.signed(value < 0.0, self.infinity())
        } else {
            self.round(Exact::of(value), rounding)
        }
    }

    /// Like [`Format::encode`], but whatever lies past the largest finite value becomes that value.
    #[inline]
    pub fn encode_finite(self, value: f64, rounding: Rounding) -> u64 {
        let limit = self.decode(self.max_finite());
        self.encode(value.clamp(-limit, limit), rounding)
    }

    /// Rounds a number into this format. An inexact one may be passed with its lowest bit set, provided that it has
    /// at least two bits more than the format keeps.
    #[inline]
    pub fn round(self, number: Exact, rounding: Rounding) -> u64 {
        let Exact { negative, significand, exponent } = number;
        if significand == 0 {
            return self.signed(negative, 0);
        }
        let spare = significand.leading_zeros();
        let leading = exponent + 127 - spare as i32;
        // A subnormal has the exponent of field 1, and so drops more bits.
        let field = (leading + self.bias()).max(1);
        let dropped = (field - self.bias() - leading) as u32 + 127 - self.fraction_bits();
        let aligned = significand << spare;
        const HALF: u128 = 1 << 127;
        // `rest` is what is dropped, as a fraction of the last bit that is kept.
        let (kept, rest) = match dropped {
            ..128 => ((aligned >> dropped) as u64, aligned << (128 - dropped)),
            128 => (0, aligned),
            _ => (0, 1),
        };
        let away = |rest: u128| match rounding {
            Rounding::Nearest => rest > HALF || (rest == HALF && kept & 1 == 1),
            Rounding::NearestAway => rest >= HALF,
            Rounding::Zero => false,
            Rounding::Down => rest != 0 && negative,
            Rounding::Up => rest != 0 && !negative,
        };
        // The hidden bit adds one to the field, and so does a carry out of the fraction.
        let magnitude = (((field - 1) as u128) << self.fraction_bits()) + u128::from(kept + u64::from(away(rest)));
        // A mode that would not round the largest fraction away stops short of infinity.
        let limit = if away(u128::MAX) { self.infinity() } else { self.max_finite() };
        self.signed(negative, magnitude.min(limit.into()) as u64)
    }

    #[inline]
    const fn signed(self, negative: bool, magnitude: u64) -> u64 {
        if negative { magnitude | self.sign_bit() } else { magnitude }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_small_value_survives_a_round_trip() {
        for format in [Format::E4m3, Format::E5m2, Format::F16, Format::Bf16] {
            for bits in 0..format.sign_bit() * 2 {
                let value = format.decode(bits);
                let expected = if value.is_nan() { format.nan() } else { bits };
                assert_eq!(format.encode(value, Rounding::Nearest), expected, "{format:?} {bits:#x}");
            }
        }
    }

    #[test]
    fn narrowing_rounds_on_and_beside_every_tie() {
        for bits in (0..=u32::MAX).step_by(1 << 12).flat_map(|tie| [tie.wrapping_sub(1), tie, tie + 1]) {
            let value = f32::from_bits(bits);
            let nearest = |format: Format| format.encode(value.into(), Rounding::Nearest) as u32;
            assert_eq!(
                (narrow_f16(value), narrow_bf16(value)),
                (nearest(Format::F16), nearest(Format::Bf16)),
                "{bits:#x}"
            );
        }
    }

    #[test]
    fn rounding_to_f32_agrees_with_the_host() {
        let mut bits = 1u64;
        for _ in 0..20_000 {
            bits = bits.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
            let value = f64::from_bits(bits & 0x800f_ffff_ffff_ffff | (860 + (bits >> 52) % 300) << 52);
            let rounded = |rounding| Format::F32.decode(Format::F32.encode(value, rounding));
            assert_eq!(rounded(Rounding::Nearest).to_bits(), f64::from(value as f32).to_bits());
            let down = rounded(Rounding::Down);
            let up = rounded(Rounding::Up);
            assert!(down <= value && value <= up && (down as f32).next_up() >= up as f32);
            assert_eq!(rounded(Rounding::Zero), if value < 0.0 { up } else { down });
        }
    }

    #[test]
    fn the_ends_of_the_range() {
        assert_eq!(Format::F16.encode(65519.9, Rounding::Nearest), 0x7bff);
        assert_eq!(Format::F16.encode(65520.0, Rounding::Nearest), 0x7c00);
        assert_eq!(Format::F16.encode(-1e300, Rounding::Up), 0xfbff);
        assert_eq!(Format::F16.encode(2f64.powi(-25), Rounding::Nearest), 0);
        assert_eq!(Format::F16.encode(2f64.powi(-25), Rounding::NearestAway), 1);
        assert_eq!(Format::F16.encode(1e-300, Rounding::Up), 1);
        assert_eq!(Format::E4m3.decode(0x7e), 448.0);
        assert_eq!(Format::E4m3.encode_finite(f64::NEG_INFINITY, Rounding::Nearest), 0xfe);
        assert_eq!(Format::E5m2.encode_finite(1e9, Rounding::Nearest), 0x7b);
    }
}
