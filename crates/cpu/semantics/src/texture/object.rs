//! What a texture or surface object is, as the runtime hands it to kernels.

use softwarp_ir::intrinsic::texture::Geometry;

/// The faces of a cube map.
pub const FACES: u32 = 6;

/// A surface is a texture whose sampler is not used.
#[derive(Clone, Debug, PartialEq)]
pub struct Texture {
    pub format: Format,
    pub geometry: Geometry,
    /// At least one, the largest first.
    pub levels: Vec<Image>,
    pub sampler: Sampler,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub kind: ChannelKind,
    /// 1, 2 or 4, like `channels`.
    pub channel_bytes: u8,
    pub channels: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelKind {
    Unsigned,
    Signed,
    Float,
}

/// Texels in global memory, row after row and slice after slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    pub address: u64,
    /// In texels, rows and slices, with 1 for a dimension that is not there. Layers and faces are slices.
    pub size: [u32; 3],
    /// The bytes from one row to the next.
    pub pitch: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampler {
    pub address_modes: [AddressMode; 3],
    pub linear: bool,
    /// Whether coordinates run from 0 to 1.
    pub normalized: bool,
    /// Whether integers of 8 and 16 bits are read as fractions of their range.
    pub fractions: bool,
    pub srgb: bool,
    pub seamless: bool,
    pub border: [f32; 4],
    pub blend_levels: bool,
    pub level_bias: f32,
    pub min_level: f32,
    pub max_level: f32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressMode {
    #[default]
    Wrap,
    Clamp,
    Mirror,
    Border,
}

impl Format {
    pub fn texel_bytes(self) -> u64 {
        u64::from(self.channel_bytes) * u64::from(self.channels)
    }

    /// Whether [`Sampler::fractions`] applies.
    pub fn has_fractions(self) -> bool {
        self.kind != ChannelKind::Float && self.channel_bytes < 4
    }
}

impl Image {
    pub fn row_address(&self, y: u32, z: u32) -> u64 {
        self.address.wrapping_add((u64::from(z) * u64::from(self.size[1]) + u64::from(y)) * self.pitch)
    }
}
