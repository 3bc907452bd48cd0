//! From the bytes of texels to what a sample returns, and back for formatted stores.

use std::sync::LazyLock;

use softwarp_ir::float::{self, Rounding};

use super::footprint::ONE;
use super::object::{ChannelKind, Format, Texture};
use crate::memory::Bytes;

/// The channels of a texel, zero-extended. Those that the format lacks are 0.
pub(super) type Raw = [u32; 4];

/// The hardware's table keeps eight significant bits.
static LINEAR_FROM_SRGB: LazyLock<[f64; 256]> = LazyLock::new(|| {
    std::array::from_fn(|code| {
        let encoded = code as f64 / 255.0;
        let linear = if encoded <= 0.04045 { encoded / 12.92 } else { ((encoded + 0.055) / 1.055).powf(2.4) };
        float::Format::Bf16.decode(float::Format::Bf16.encode(linear, Rounding::Nearest))
    })
});

/// What the channels of a texture mean.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Meaning {
    Integer,
    F32,
    F16,
    Fraction,
    Srgb,
}

pub(super) struct Reader {
    format: Format,
    meaning: Meaning,
    border: [f32; 4],
}

impl Reader {
    pub fn new(texture: &Texture) -> Self {
        let format = texture.format;
        let sampler = &texture.sampler;
        let meaning = match (format.kind, format.channel_bytes) {
            (ChannelKind::Float, 2) => Meaning::F16,
            (ChannelKind::Float, _) => Meaning::F32,
            _ if !sampler.fractions || !format.has_fractions() => Meaning::Integer,
            (ChannelKind::Unsigned, 1) if sampler.srgb => Meaning::Srgb,
            _ => Meaning::Fraction,
        };
        Self { format, meaning, border: sampler.border }
    }

    #[inline]
    pub fn unpack(&self, texel: Bytes) -> Raw {
        let mut raw = [0; 4];
        for (index, channel) in raw.iter_mut().enumerate().take(self.format.channels as usize) {
            *channel = match self.format.channel_bytes {
                1 => u8::from_le_bytes(texel.array(index)).into(),
                2 => u16::from_le_bytes(texel.array(2 * index)).into(),
                _ => u32::from_le_bytes(texel.array(4 * index)),
            };
        }
        raw
    }

    /// The border's colour as a texel. Integers take its bits as they are.
    pub fn border(&self) -> Raw {
        std::array::from_fn(|channel| {
            if channel < self.format.channels.into() { self.encode(self.border[channel].to_bits()) } else { 0 }
        })
    }

    /// The channel that stands for a register's value.
    pub fn encode(&self, bits: u32) -> u32 {
        let value = f64::from(f32::from_bits(bits));
        let lowest = if self.format.kind == ChannelKind::Signed { -1.0 } else { 0.0 };
        let raw = match self.meaning {
            Meaning::Integer | Meaning::F32 => bits,
            Meaning::F16 => float::Format::F16.encode(value, Rounding::Nearest) as u32,
            Meaning::Fraction | Meaning::Srgb => {
                (value.clamp(lowest, 1.0) * f64::from(self.largest())).round() as i32 as u32
            }
        };
        raw & u32::MAX >> self.unused_bits()
    }

    /// Like [`Self::encode`], but an integer saturates.
    pub fn encode_saturating(&self, bits: u32) -> u32 {
        let largest = self.largest();
        self.encode(match (self.meaning, self.format.kind) {
            (Meaning::Integer, ChannelKind::Signed) => (bits as i32).clamp(-1 - largest as i32, largest as i32) as u32,
            (Meaning::Integer, _) => bits.min(largest),
            _ => bits,
        })
    }

    /// What one texel alone gives.
    #[inline]
    pub fn point(&self, raw: Raw) -> [u32; 4] {
        match self.meaning {
            Meaning::F32 => raw,
            Meaning::Integer => raw.map(|channel| self.integer(channel) as u32),
            _ => std::array::from_fn(|channel| ((self.value(raw, channel) / self.unit(channel)) as f32).to_bits()),
        }
    }

    /// What texels give together, with weights that add up to [`ONE`]. Only f32 is blended at its full precision.
    #[inline]
    pub fn blend(&self, texels: &[(Raw, u32)]) -> [u32; 4] {
        if texels.len() == 1 || self.meaning == Meaning::Integer {
            return self.point(texels[0].0);
        }
        let mut blended = [0; 4];
        for (channel, blended) in blended.iter_mut().enumerate().take(self.format.channels.into()) {
            let sum = texels.iter().map(|&(raw, weight)| self.value(raw, channel) * f64::from(weight)).sum::<f64>();
            let mean = sum / f64::from(ONE);
            let rounded = match self.meaning_of(channel) {
                Meaning::Fraction => (mean + 0.5).floor() / self.unit(channel),
                Meaning::F16 | Meaning::Srgb => {
                    float::Format::F16.decode(float::Format::F16.encode(mean, Rounding::NearestAway))
                }
                Meaning::F32 | Meaning::Integer => mean,
            };
            *blended = (rounded as f32).to_bits();
        }
        blended
    }

    /// Alpha is never sRGB.
    #[inline]
    fn meaning_of(&self, channel: usize) -> Meaning {
        if self.meaning == Meaning::Srgb && channel == 3 { Meaning::Fraction } else { self.meaning }
    }

    /// A channel as a multiple of its [`unit`](Self::unit).
    #[inline]
    fn value(&self, raw: Raw, channel: usize) -> f64 {
        let bits = raw[channel];
        match self.meaning_of(channel) {
            Meaning::F32 => f32::from_bits(bits).into(),
            Meaning::F16 => float::Format::F16.decode(bits.into()),
            Meaning::Srgb => LINEAR_FROM_SRGB[usize::from(bits as u8)],
            Meaning::Fraction | Meaning::Integer => {
                let largest = f64::from(self.largest());
                f64::from(self.integer(bits)).max(-largest) * self.unit(channel) / largest
            }
        }
    }

    /// The value that stands for 1. Fractions are blended as 16-bit integers.
    #[inline]
    fn unit(&self, channel: usize) -> f64 {
        match (self.meaning_of(channel), self.format.kind) {
            (Meaning::Fraction, ChannelKind::Signed) => i16::MAX.into(),
            (Meaning::Fraction, _) => u16::MAX.into(),
            _ => 1.0,
        }
    }

    #[inline]
    fn integer(&self, bits: u32) -> i32 {
        let unused = if self.format.kind == ChannelKind::Signed { self.unused_bits() } else { 0 };
        (bits << unused) as i32 >> unused
    }

    #[inline]
    fn largest(&self) -> u32 {
        u32::MAX >> (self.unused_bits() + u32::from(self.format.kind == ChannelKind::Signed))
    }

    #[inline]
    fn unused_bits(&self) -> u32 {
        32 - 8 * u32::from(self.format.channel_bytes)
    }
}
