//! The driver API's copies that can have an array at one end: those in two and three dimensions, and runs of bytes.

use softwarp_device::texture::Array;
use softwarp_device::{Direction, Error, Region, Result, Stream, Transfer};

use super::copy::{
    cudaMemcpyArrayToArray, cudaMemcpyFromArray, cudaMemcpyFromArrayAsync, cudaMemcpyToArray, cudaMemcpyToArrayAsync,
};
use crate::abi::In;
use crate::cudart::copy::{Extent, PitchedPointer, check_pitch, transfer};
use crate::handle::Handle;
use crate::thread::{self, DEFAULT_STREAM};

// `CUmemorytype`
const HOST: u32 = 1;
const DEVICE: u32 = 2;
const ARRAY: u32 = 3;
const UNIFIED: u32 = 4;

/// The fields that say which memory one end of a copy lies in.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Memory {
    kind: u32,
    host: u64,
    device: u64,
    array: Handle<Array>,
}

/// One end of a `CUDA_MEMCPY2D`. Here and below, x and the width count bytes.
#[derive(Clone, Copy)]
#[repr(C)]
struct End2D {
    position: [u64; 2],
    memory: Memory,
    pitch: u64,
}

/// `CUDA_MEMCPY2D`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy2D {
    source: End2D,
    target: End2D,
    width: u64,
    height: u64,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct End3D {
    position: [u64; 3],
    level: u64,
    memory: Memory,
    /// Only in a copy between peers, and not needed, since all contexts share their addresses.
    context: u64,
    pitch: u64,
    height: u64,
}

/// `CUDA_MEMCPY3D` or `CUDA_MEMCPY3D_PEER`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy3D {
    source: End3D,
    target: End3D,
    extent: Extent,
}

impl End3D {
    fn region(&self, extent: Extent) -> Result<Region> {
        let address = match self.memory.kind {
            HOST => self.memory.host,
            DEVICE | UNIFIED => self.memory.device,
            ARRAY => {
                return self.memory.array.get()?.region(self.position, [extent.width, extent.height, extent.depth]);
            }
            _ => return Err(Error::InvalidValue),
        };
        // A pitch or a height of 0 leaves no gaps.
        let pitch = if self.pitch == 0 { extent.width } else { self.pitch };
        let height = if self.height == 0 { extent.height } else { self.height };
        let region = PitchedPointer { address, pitch, width: extent.width, height }.region(self.position, extent);
        check_pitch(region).map_err(|_| Error::InvalidValue)
    }
}

impl Copy3D {
    pub fn of(transfer: &Transfer) -> Self {
        let end = |region: &Region, is_device: bool| {
            let memory = match is_device {
                true => Memory { kind: DEVICE, device: region.address, ..Memory::default() },
                false => Memory { kind: HOST, host: region.address, ..Memory::default() },
            };
            let height = region.slice_pitch.checked_div(region.pitch).unwrap_or(region.height);
            End3D { memory, pitch: region.pitch, height, ..End3D::default() }
        };
        let source = &transfer.info().source;
        let target = &transfer.info().target;
        let direction = transfer.direction();
        let extent = Extent { width: source.width, height: source.height, depth: source.depth };
        Self { source: end(source, direction.is_from_device()), target: end(target, direction.is_to_device()), extent }
    }

    pub fn transfer(&self) -> Result<Transfer> {
        let is_device = |end: &End3D| matches!(end.memory.kind, DEVICE | ARRAY);
        let direction = Direction::between(is_device(&self.source), is_device(&self.target));
        transfer(self.target.region(self.extent)?, self.source.region(self.extent)?, direction)
    }
}

impl Copy2D {
    fn transfer(self) -> Result<Transfer> {
        let end = |End2D { position: [x, y], memory, pitch }| End3D {
            position: [x, y, 0],
            memory,
            pitch,
            ..End3D::default()
        };
        let extent = Extent { width: self.width, height: self.height, depth: 1 };
        Copy3D { source: end(self.source), target: end(self.target), extent }.transfer()
    }
}

driver_api!(
    #[since(3020)]
    #[also(cuMemcpy2D_v2_ptds)]
    fn cuMemcpy2D_v2(copy: In<Copy2D>) -> Result<()> {
        thread::stream(DEFAULT_STREAM)?.copy(copy.get()?.transfer()?)
    }

    #[since(3020)]
    #[also(cuMemcpy2DUnaligned_v2_ptds)]
    fn cuMemcpy2DUnaligned_v2(copy: In<Copy2D>) -> Result<()> {
        cuMemcpy2D_v2(copy)
    }

    #[since(3020)]
    #[also(cuMemcpy2DAsync_v2_ptsz)]
    fn cuMemcpy2DAsync_v2(copy: In<Copy2D>, stream: Handle<Stream>) -> Result<()> {
        thread::stream(stream)?.copy_async(copy.get()?.transfer()?)
    }

    #[since(3020)]
    #[also(cuMemcpy3D_v2_ptds)]
    fn cuMemcpy3D_v2(copy: In<Copy3D>) -> Result<()> {
        thread::stream(DEFAULT_STREAM)?.copy(copy.get()?.transfer()?)
    }

    #[since(3020)]
    #[also(cuMemcpy3DAsync_v2_ptsz)]
    fn cuMemcpy3DAsync_v2(copy: In<Copy3D>, stream: Handle<Stream>) -> Result<()> {
        thread::stream(stream)?.copy_async(copy.get()?.transfer()?)
    }

    #[also(cuMemcpy3DPeer_ptds)]
    fn cuMemcpy3DPeer(copy: In<Copy3D>) -> Result<()> {
        thread::stream(DEFAULT_STREAM)?.submit_and_wait(copy.get()?.transfer()?.into())
    }

    #[also(cuMemcpy3DPeerAsync_ptsz)]
    fn cuMemcpy3DPeerAsync(copy: In<Copy3D>, stream: Handle<Stream>) -> Result<()> {
        cuMemcpy3DAsync_v2(copy, stream)
    }

    #[since(3020)]
    #[also(cuMemcpyHtoA_v2_ptds)]
    fn cuMemcpyHtoA_v2(array: Handle<Array>, offset: u64, source: u64, size: u64) -> Result<()> {
        cudaMemcpyToArray(array, offset, 0, source, size, Direction::HostToDevice as u32)
    }

    #[since(3020)]
    #[also(cuMemcpyHtoAAsync_v2_ptsz)]
    fn cuMemcpyHtoAAsync_v2(
        array: Handle<Array>,
        offset: u64,
        source: u64,
        size: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        cudaMemcpyToArrayAsync(array, offset, 0, source, size, Direction::HostToDevice as u32, stream)
    }

    #[since(3020)]
    #[also(cuMemcpyDtoA_v2_ptds)]
    fn cuMemcpyDtoA_v2(array: Handle<Array>, offset: u64, source: u64, size: u64) -> Result<()> {
        cudaMemcpyToArray(array, offset, 0, source, size, Direction::DeviceToDevice as u32)
    }

    #[since(3020)]
    #[also(cuMemcpyAtoH_v2_ptds)]
    fn cuMemcpyAtoH_v2(target: u64, array: Handle<Array>, offset: u64, size: u64) -> Result<()> {
        cudaMemcpyFromArray(target, array, offset, 0, size, Direction::DeviceToHost as u32)
    }

    #[since(3020)]
    #[also(cuMemcpyAtoHAsync_v2_ptsz)]
    fn cuMemcpyAtoHAsync_v2(
        target: u64,
        array: Handle<Array>,
        offset: u64,
        size: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        cudaMemcpyFromArrayAsync(target, array, offset, 0, size, Direction::DeviceToHost as u32, stream)
    }

    #[since(3020)]
    #[also(cuMemcpyAtoD_v2_ptds)]
    fn cuMemcpyAtoD_v2(target: u64, array: Handle<Array>, offset: u64, size: u64) -> Result<()> {
        cudaMemcpyFromArray(target, array, offset, 0, size, Direction::DeviceToDevice as u32)
    }

    #[since(3020)]
    #[also(cuMemcpyAtoA_v2_ptds)]
    fn cuMemcpyAtoA_v2(
        target: Handle<Array>,
        target_offset: u64,
        source: Handle<Array>,
        source_offset: u64,
        size: u64,
    ) -> Result<()> {
        cudaMemcpyArrayToArray(
            target,
            target_offset,
            0,
            source,
            source_offset,
            0,
            size,
            Direction::DeviceToDevice as u32,
        )
    }
);
