//! Reading textures, and reading and writing surfaces.

use crate::AtomicOp;

/// The first operand is the object's `b64` handle. A *position* is the layer, if the geometry is layered, and then
/// the geometry's coordinates, all `b32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TextureOp {
    /// `(position..., level..., offsets...) -> 4 × b32`, with f32 coordinates unless `indexed`.
    Sample { geometry: Geometry, indexed: bool, level: Level, offset: bool },
    /// `(position..., offsets...) -> 4 × b32`: one channel of the four texels that linear filtering would blend.
    Gather { geometry: Geometry, channel: u8, offset: bool },
    /// `(level: b32) -> b32`
    QueryTexture(Query),
    /// `() -> b32`
    QuerySurface(Query),
    /// `(position...) -> elements...`, where x counts bytes.
    Load { geometry: Geometry, boundary: Boundary },
    /// `(position..., elements...) -> ()`
    Store { geometry: Geometry, boundary: Boundary },
    /// `(position..., channels: b32...) -> ()`, where x counts texels. Converts to the surface's format.
    StoreFormatted { geometry: Geometry, boundary: Boundary },
    /// `(position..., operand) -> ()`, where x counts bytes.
    Reduce { geometry: Geometry, boundary: Boundary, op: AtomicOp },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Geometry {
    Line,
    Plane,
    Volume,
    Cube,
    LayeredLine,
    LayeredPlane,
    LayeredCube,
}

impl Geometry {
    pub const fn coordinates(self) -> usize {
        match self {
            Self::Line | Self::LayeredLine => 1,
            Self::Plane | Self::LayeredPlane => 2,
            Self::Volume | Self::Cube | Self::LayeredCube => 3,
        }
    }

    pub const fn is_layered(self) -> bool {
        matches!(self, Self::LayeredLine | Self::LayeredPlane | Self::LayeredCube)
    }

    pub const fn is_cube(self) -> bool {
        matches!(self, Self::Cube | Self::LayeredCube)
    }

    /// The operands that make up a position.
    pub const fn position_operands(self) -> usize {
        self.coordinates() + self.is_layered() as usize
    }
}

/// How the mipmap level is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    /// No operands.
    Base,
    /// One f32.
    Explicit,
    /// The derivatives of the coordinates along the screen's x, and then along its y.
    Gradient,
}

/// What an access outside a surface does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Boundary {
    Trap,
    Clamp,
    /// Reads zero and writes nothing.
    Zero,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    Width,
    Height,
    Depth,
    Layers,
    Levels,
}
