//! The structures that describe copies and fills. In a copy, x and the width count bytes.

/// Values of `CUmemorytype`.
pub mod memory_type {
    pub const HOST: u32 = 1;
    pub const DEVICE: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const UNIFIED: u32 = 4;
}

/// The fields that say which memory one end of a copy lies in.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct CopyMemory {
    /// A [`memory_type`], which says which of the other fields counts.
    pub kind: u32,
    pub host: u64,
    pub device: u64,
    pub array: u64,
}

/// One end of a [`Memcpy2D`].
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct End2D {
    pub position: [u64; 2],
    pub memory: CopyMemory,
    pub pitch: u64,
}

/// `CUDA_MEMCPY2D`
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Memcpy2D {
    pub source: End2D,
    pub target: End2D,
    pub width: u64,
    pub height: u64,
}

/// One end of a [`Memcpy3D`].
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct End3D {
    pub position: [u64; 3],
    pub level: u64,
    pub memory: CopyMemory,
    /// Only in a copy between peers.
    pub context: u64,
    pub pitch: u64,
    /// The rows in a slice.
    pub height: u64,
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Memcpy3D {
    pub source: End3D,
    pub target: End3D,
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

impl From<Memcpy2D> for Memcpy3D {
    fn from(Memcpy2D { source, target, width, height }: Memcpy2D) -> Self {
        let end = |End2D { position: [x, y], memory, pitch }| End3D {
            position: [x, y, 0],
            memory,
            pitch,
            ..End3D::default()
        };
        Self { source: end(source), target: end(target), width, height, depth: 1 }
    }
}

/// `cudaMemsetParams` and `CUDA_MEMSET_NODE_PARAMS`
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct MemsetParams {
    pub address: u64,
    pub pitch: u64,
    pub value: u32,
    pub element_size: u32,
    /// In elements.
    pub width: u64,
    pub height: u64,
}

const _: () = assert!(size_of::<Memcpy2D>() == 128 && size_of::<Memcpy3D>() == 200 && size_of::<MemsetParams>() == 40);
