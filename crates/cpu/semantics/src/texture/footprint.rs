//! Which texels a sample blends, and with what weights.
//!
//! Positions and weights have eight fractional bits, and are rounded as an H100 was recorded to round them.

use smallvec::SmallVec;
use softwarp_ir::intrinsic::texture::Geometry;

use super::cube;
use super::object::{AddressMode, FACES, Image, Texture};

/// The sum of a sample's weights.
pub(super) const ONE: u32 = 256;

/// What linear filtering adds to a position: it measures from the centres of texels, and rounds to nearest.
pub(super) const LINEAR_SHIFT: f64 = 0.5 / ONE as f64 - 0.5;

/// Positions are confined to this many texels each way, so that no arithmetic on them overflows.
const FAR: f64 = (1u64 << 40) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tap {
    /// `None` for the border.
    pub address: Option<u64>,
    pub weight: u32,
}

pub(super) type Taps = SmallVec<[Tap; 16]>;

/// Where a sample is taken.
pub(super) struct SamplePoint {
    coordinates: [f32; 3],
    offsets: [i32; 3],
    /// 2, or 3 in a volume. A line is sampled as a plane at y = 0.
    axes: usize,
    normalized: bool,
    layer: u32,
    face: Option<u32>,
    /// How far a step in the given coordinates moves the point.
    scale: f32,
}

/// The texels on both sides of a position along one axis, and the weight of the second.
#[derive(Clone, Copy, Default)]
struct Between {
    first: i64,
    fraction: u32,
}

impl SamplePoint {
    /// Coordinates that the geometry lacks are 0.
    pub fn new(texture: &Texture, geometry: Geometry, layer: u32, coordinates: [f32; 3], offsets: [i32; 3]) -> Self {
        let axes = if geometry == Geometry::Volume { 3 } else { 2 };
        let point =
            Self { coordinates, offsets, axes, normalized: texture.sampler.normalized, layer, face: None, scale: 1.0 };
        if !geometry.is_cube() {
            return point;
        }
        let (face, [s, t], distance) = cube::project(coordinates);
        Self { coordinates: [s, t, 0.0], normalized: true, face: Some(face), scale: 0.5 / distance, ..point }
    }

    /// The level at which a step along the screen is one texel long.
    pub fn level_for(&self, texture: &Texture, gradients: [[f32; 3]; 2]) -> f32 {
        let size = |axis: usize| match (self.face, self.normalized) {
            (Some(_), _) => texture.levels[0].size[0] as f32,
            (None, true) => texture.levels[0].size[axis] as f32,
            (None, false) => 1.0,
        };
        let [along_x, along_y] = gradients.map(|gradient| {
            let mut steps: [f32; 3] = std::array::from_fn(|axis| (gradient[axis] * size(axis) * self.scale).abs());
            steps.sort_by(f32::total_cmp);
            // The hardware estimates a length without a square root.
            steps[2] + steps[1] * (11.0 / 32.0) + steps[0] / 4.0
        });
        along_x.max(along_y).log2()
    }

    /// Adds the taps of a sample at this level of detail, which the sampler's bias applies to.
    pub fn taps(&self, texture: &Texture, level: Option<f32>, taps: &mut Taps) {
        let sampler = &texture.sampler;
        let last = texture.levels.len() - 1;
        if last == 0 {
            return self.taps_in(texture, &texture.levels[0], ONE, taps);
        }
        let fixed = |level: f32| i64::from((level * ONE as f32) as i32);
        let level = level.map_or(0, |level| fixed(level) + fixed(sampler.level_bias));
        let level = level.max(fixed(sampler.min_level)).min(fixed(sampler.max_level));
        let level = level.clamp(0, last as i64 * i64::from(ONE)) as u32;
        let level = if sampler.blend_levels { level } else { (level + ONE / 2) / ONE * ONE };
        for (image, weight) in texture.levels[(level / ONE) as usize..].iter().zip([ONE - level % ONE, level % ONE]) {
            self.taps_in(texture, image, weight, taps);
        }
    }

    /// The four texels around the point, counterclockwise from the one with the lower x and the higher y.
    pub fn neighbours(&self, texture: &Texture) -> [Option<u64>; 4] {
        let image = &texture.levels[0];
        let [x, y] = [0, 1].map(|axis| self.between(image, axis).first);
        [[x, y + 1, 0], [x + 1, y + 1, 0], [x + 1, y, 0], [x, y, 0]].map(|texel| self.address(texture, image, texel))
    }

    fn taps_in(&self, texture: &Texture, image: &Image, weight: u32, taps: &mut Taps) {
        let mut add = |texel, weight| {
            if weight != 0 {
                taps.push(Tap { address: self.address(texture, image, texel), weight });
            }
        };
        if !texture.sampler.linear {
            let texel = |axis| if axis < self.axes { self.fixed_position(image, axis, 0.0) >> 8 } else { 0 };
            return add([texel(0), texel(1), texel(2)], weight);
        }
        let along = |axis: usize| {
            let between = self.between(image, axis);
            let at_edge = between.first < 0 || between.first + 1 >= image.size[axis].into();
            let is_clamped = at_edge && self.mode(texture, axis) == AddressMode::Clamp && !self.is_seamless(texture);
            if is_clamped { Between { fraction: 0, ..between } } else { between }
        };
        let x = along(0);
        let y = along(1);
        let z = if self.axes == 3 { along(2) } else { Between::default() };
        for (z, weight) in z.split(weight, true).into_iter().filter(|&(_, weight)| weight != 0) {
            for (side, (x, weight)) in x.split(weight, true).into_iter().enumerate() {
                for (y, weight) in y.split(weight, side == 1) {
                    add([x, y, z], weight);
                }
            }
        }
    }

    /// In 256ths of a texel, rounded down after adding `shift` texels.
    #[inline]
    fn fixed_position(&self, image: &Image, axis: usize, shift: f64) -> i64 {
        let texels = f64::from(self.coordinates[axis]) * if self.normalized { image.size[axis].into() } else { 1.0 };
        let scaled = (texels.clamp(-FAR, FAR) + shift) * f64::from(ONE);
        let whole = scaled as i64;
        whole - i64::from(whole as f64 > scaled) + (i64::from(self.offsets[axis]) << 8)
    }

    #[inline]
    fn between(&self, image: &Image, axis: usize) -> Between {
        let position = self.fixed_position(image, axis, LINEAR_SHIFT);
        Between { first: position >> 8, fraction: position as u32 % ONE }
    }

    #[inline]
    fn mode(&self, texture: &Texture, axis: usize) -> AddressMode {
        match texture.sampler.address_modes[axis] {
            AddressMode::Wrap | AddressMode::Mirror if !self.normalized => AddressMode::Clamp,
            mode => mode,
        }
    }

    fn is_seamless(&self, texture: &Texture) -> bool {
        self.face.is_some() && texture.sampler.seamless
    }

    #[inline(always)]
    fn address(&self, texture: &Texture, image: &Image, [x, y, z]: [i64; 3]) -> Option<u64> {
        let fold = |axis: usize, index| fold(index, image.size[axis], self.mode(texture, axis));
        let last_slice = image.size[2] - 1;
        let (x, y, z) = match self.face {
            None if self.axes == 3 => (fold(0, x)?, fold(1, y)?, fold(2, z)?),
            None => (fold(0, x)?, fold(1, y)?, self.layer.min(last_slice)),
            Some(face) => {
                let (face, [x, y]) = if self.is_seamless(texture) {
                    cube::across_edge(face, [x, y], image.size[0])
                } else {
                    (face, [x, y])
                };
                (fold(0, x)?, fold(1, y)?, (self.layer.min(last_slice / FACES) * FACES + face).min(last_slice))
            }
        };
        Some(image.row_address(y, z).wrapping_add(u64::from(x) * texture.format.texel_bytes()))
    }
}

impl Between {
    /// Shares a weight between the two texels. A tie goes to the second if `ties_up`.
    #[inline]
    fn split(self, weight: u32, ties_up: bool) -> [(i64, u32); 2] {
        let second = (weight * self.fraction + ONE / 2 - u32::from(!ties_up)) / ONE;
        [(self.first, weight - second), (self.first + 1, second)]
    }
}

/// The texel that an index stands for; `None` for the border.
#[inline]
fn fold(index: i64, size: u32, mode: AddressMode) -> Option<u32> {
    let size = i64::from(size);
    let folded = match mode {
        _ if (0..size).contains(&index) => index,
        _ if size == 0 => return None,
        AddressMode::Border => return None,
        AddressMode::Clamp => index.clamp(0, size - 1),
        AddressMode::Wrap => index.rem_euclid(size),
        AddressMode::Mirror => index.rem_euclid(2 * size).min((-1 - index).rem_euclid(2 * size)),
    };
    Some(folded as u32)
}
