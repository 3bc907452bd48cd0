//! The kinds of value that instructions take, and operands of each that are likely to find faults.

use softwarp_ir::float::{Format, Rounding};

use crate::random::Random;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Predicate,
    Integer(u32),
    /// A shift count, or a bit's position, in 32 bits.
    Count,
    Float(Format),
    Pair(Format),
}

pub const WORD: ValueKind = ValueKind::Integer(32);

impl ValueKind {
    /// The letters are explained in `forms.txt`.
    pub fn from_letter(letter: char) -> Option<Self> {
        Some(match letter {
            'p' => Self::Predicate,
            'h' => Self::Integer(16),
            'r' => Self::Integer(32),
            'l' => Self::Integer(64),
            'n' => Self::Count,
            'e' => Self::Float(Format::F16),
            'b' => Self::Float(Format::Bf16),
            'f' => Self::Float(Format::F32),
            'd' => Self::Float(Format::F64),
            'E' => Self::Pair(Format::F16),
            'B' => Self::Pair(Format::Bf16),
            _ => return None,
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Predicate => 1,
            Self::Integer(bits) => bits,
            Self::Count | Self::Pair(_) => 32,
            Self::Float(format) => format.sign_bit().ilog2() + 1,
        }
    }

    /// The type of a register that holds this kind.
    pub fn register_type(self) -> String {
        if self == Self::Predicate { "pred".into() } else { format!("b{}", self.bits()) }
    }

    /// The values at which instructions change their behaviour.
    pub fn edges(self) -> Vec<u64> {
        match self {
            Self::Predicate => vec![0, 1],
            Self::Count => vec![0, 1, 2, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 255, 256, 260, 0xffff_ffff],
            Self::Integer(bits) => {
                let top = 1u64 << (bits - 1);
                let half = 1u64 << (bits / 2);
                let positive = [1, 2, 7, 0x80, 0x81, 0x7fff, half - 1, half, (top >> 7) + 1, top - 1];
                let values = positive.into_iter().flat_map(|value| [value, value.wrapping_neg()]);
                let others = [0, top, 0x8080_8080_8080_8080, 0x7ff7_7f7f];
                others.into_iter().chain(values).map(|value| value & (u64::MAX >> (64 - bits))).collect()
            }
            Self::Float(format) => float_edges(format),
            Self::Pair(format) => {
                let halves = float_edges(format);
                halves.iter().zip(halves.iter().cycle().skip(5)).map(|(low, high)| low | high << 16).collect()
            }
        }
    }

    pub fn random(self, random: &mut Random) -> u64 {
        match self {
            Self::Predicate => random.bits() & 1,
            Self::Count => random.below(40).into(),
            Self::Integer(bits) => {
                let shift = if random.one_in(2) { 0 } else { random.below(bits) };
                (random.bits().cast_signed() >> shift).cast_unsigned() >> (64 - bits)
            }
            Self::Float(format) => random_float(format, random),
            Self::Pair(format) => random_float(format, random) | random_float(format, random) << 16,
        }
    }

    /// An edge value now and then, and otherwise a random one.
    pub fn sample(self, random: &mut Random) -> u64 {
        if random.one_in(4) { random.pick(&self.edges()) } else { self.random(random) }
    }

    /// Makes all NaNs one, since PTX does not say which of them a result is.
    pub fn without_payload(self, bits: u64) -> u64 {
        match self {
            Self::Float(format) if format.decode(bits).is_nan() => format.nan(),
            Self::Pair(format) => {
                let half = |shift: u32| Self::Float(format).without_payload(bits >> shift & 0xffff) << shift;
                half(0) | half(16)
            }
            _ => bits,
        }
    }
}

fn float_edges(format: Format) -> Vec<u64> {
    let sign = format.sign_bit();
    let one = format.one();
    let least = format.min_normal();
    let half_ulp = one - (u64::from(format.fraction_bits() + 1) << format.fraction_bits());
    let near = |value: f64| format.encode_finite(value, Rounding::Nearest);
    let mut edges = vec![0, sign, 1, sign | (least - 1), least, sign | (least + 1), half_ulp, one - 1, one, one + 1];
    edges.extend([sign | one, format.max_finite(), format.infinity(), sign | format.infinity()]);
    // The second NaN is the one that `.oob` looks for.
    edges.extend([sign | format.infinity() | 1, format.nan() - 8]);
    edges.extend([0.5, -2.5, 255.5, 65520.0, 2f64.powi(31), -(2f64.powi(63)), 2f64.powi(32)].map(near));
    // These give results just below the least normal number, where flushing and rounding meet.
    edges.extend([2 * least - 1, one - 2, near(2.0)]);
    edges.extend([24, 26].map(|bits| near(2f64.powi(-126) * (1.0 - 2f64.powi(-bits)))));
    edges
}

/// Any float, or one of moderate size, or one near the subnormals; often with few bits set, to provoke ties.
fn random_float(format: Format, random: &mut Random) -> u64 {
    let bias = format.bias() as u32;
    let field = match random.below(8) {
        0 => random.below(2 * bias + 2),
        1 => random.below(3),
        2 => bias - bias.min(66) + random.below(2 * bias.min(66)),
        _ => bias - 4 + random.below(9),
    };
    let kept = if random.one_in(2) { u64::MAX } else { u64::MAX << random.below(format.fraction_bits()) };
    random.bits() & (format.sign_bit() | (kept & (format.min_normal() - 1)))
        | u64::from(field) << format.fraction_bits()
}
