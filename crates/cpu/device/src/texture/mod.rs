//! Arrays, and the texture and surface objects through which kernels reach them.

mod array;
mod object;

pub use array::{Array, ArrayFormat, ArrayShape, MipmappedArray};
pub use object::{Resource, View};
pub use softwarp_semantics::texture::{AddressMode, ChannelKind, Format, Sampler};
