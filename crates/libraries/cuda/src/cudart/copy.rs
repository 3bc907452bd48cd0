//! Copies and fills in one, two and three dimensions.

use softwarp_device::texture::Array;
use softwarp_device::{Attribute, Direction, Error, Fill, Region, Result, Stream, Transfer, ensure, report};

use super::registry;
use crate::abi::In;
use crate::handle::Handle;
use crate::thread::{self, DEFAULT_STREAM};

/// `cudaExtent`, with a width in bytes unless an array takes part.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Extent {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

/// `cudaPitchedPtr`
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PitchedPointer {
    pub address: u64,
    pub pitch: u64,
    pub width: u64,
    /// The rows of one slice.
    pub height: u64,
}

/// The fields of `cudaMemcpy3DParms` for one end of the copy.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct End {
    pub array: Handle<Array>,
    pub position: [u64; 3],
    pub pointer: PitchedPointer,
}

/// `cudaMemcpy3DParms`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy3D {
    pub source: End,
    pub target: End,
    pub extent: Extent,
    pub kind: u32,
}

/// `cudaMemcpy3DPeerParms`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PeerCopy3D {
    source: End,
    source_device: i32,
    target: End,
    target_device: i32,
    extent: Extent,
}

impl PitchedPointer {
    /// The part that starts at `[x, y, z]`.
    pub fn region(&self, [x, y, z]: [u64; 3], extent: Extent) -> Region {
        let pitch = self.pitch;
        let slice_pitch = self.pitch.saturating_mul(self.height);
        let offset = z.saturating_mul(slice_pitch).saturating_add(y.saturating_mul(pitch)).saturating_add(x);
        let Extent { width, height, depth } = extent;
        Region { address: self.address.saturating_add(offset), width, height, depth, pitch, slice_pitch }
    }
}

impl End {
    /// The bytes in a texel, if this end is an array.
    fn texel_bytes(&self) -> Result<Option<u64>> {
        if self.array.bits() == 0 {
            return Ok(None);
        }
        ensure(self.pointer.address == 0, Error::InvalidValue)?;
        Ok(Some(self.array.get()?.shape().format.texel.texel_bytes()))
    }

    /// The extent's width is in bytes here. A position in an array counts texels.
    fn region(&self, extent: Extent) -> Result<Region> {
        if let Some(texel) = self.texel_bytes()? {
            let [x, y, z] = self.position;
            return self
                .array
                .get()?
                .region([x.saturating_mul(texel), y, z], [extent.width, extent.height, extent.depth]);
        }
        let region = self.pointer.region(self.position, extent);
        ensure(self.pointer.address != 0 || region.is_empty(), Error::InvalidValue)?;
        check_pitch(region)
    }

    fn of(region: &Region) -> Self {
        let height = region.slice_pitch.checked_div(region.pitch).unwrap_or(region.height);
        let pointer = PitchedPointer { address: region.address, pitch: region.pitch, width: region.width, height };
        Self { pointer, ..Self::default() }
    }
}

impl Copy3D {
    pub fn transfer(&self) -> Result<Transfer> {
        let source_texel = self.source.texel_bytes()?;
        let target_texel = self.target.texel_bytes()?;
        let direction = direction(self.kind, source_texel.is_some(), target_texel.is_some())?;
        ensure(source_texel.zip(target_texel).is_none_or(|(source, target)| source == target), Error::InvalidValue)?;
        let width = self.extent.width.saturating_mul(source_texel.or(target_texel).unwrap_or(1));
        let extent = Extent { width, ..self.extent };
        transfer(self.target.region(extent)?, self.source.region(extent)?, direction)
    }

    pub fn of(transfer: &Transfer) -> Self {
        let source = &transfer.info().source;
        let target = &transfer.info().target;
        let extent = Extent { width: source.width, height: source.height, depth: source.depth };
        Self { source: End::of(source), target: End::of(target), extent, kind: transfer.direction() as u32 }
    }
}

impl PeerCopy3D {
    fn transfer(&self) -> Result<Transfer> {
        thread::device(self.source_device).and(thread::device(self.target_device))?;
        let kind = Direction::DeviceToDevice as u32;
        Copy3D { source: self.source, target: self.target, extent: self.extent, kind }.transfer()
    }
}

/// The direction of a copy, which must call every array a device's memory.
pub fn direction(kind: u32, source_is_array: bool, target_is_array: bool) -> Result<Direction> {
    let direction = Direction::from_number(kind)?;
    let agrees = (direction.is_from_device() || !source_is_array) && (direction.is_to_device() || !target_is_array);
    ensure(agrees || direction == Direction::Inferred, Error::InvalidMemcpyDirection).map(|()| direction)
}

/// A copy between regions whose addresses the program gave.
pub fn transfer(target: Region, source: Region, direction: Direction) -> Result<Transfer> {
    // SAFETY: the API requires the host memory of a copy to be valid when the copy uses it.
    unsafe { Transfer::new(thread::context()?.platform().memory(), target, source, direction) }
}

pub fn linear(target: u64, source: u64, size: u64, kind: u32) -> Result<Transfer> {
    transfer(Region::linear(target, size), Region::linear(source, size), Direction::from_number(kind)?)
}

pub fn to_symbol(symbol: u64, source: u64, size: u64, offset: u64, kind: u32) -> Result<Transfer> {
    linear(symbol_address(symbol, size, offset, kind, true)?, source, size, kind)
}

pub fn from_symbol(target: u64, symbol: u64, size: u64, offset: u64, kind: u32) -> Result<Transfer> {
    linear(target, symbol_address(symbol, size, offset, kind, false)?, size, kind)
}

fn symbol_address(symbol: u64, size: u64, offset: u64, kind: u32, write: bool) -> Result<u64> {
    let variable = registry::variable(symbol)?;
    let direction = Direction::from_number(kind)?;
    let is_device = if write { direction.is_to_device() } else { direction.is_from_device() };
    ensure(is_device || direction == Direction::Inferred, Error::InvalidMemcpyDirection)?;
    // From an offset within the variable, an overrun is refused like that of any allocation.
    ensure(offset < variable.size || size == 0, Error::InvalidValue)?;
    Ok(variable.address.wrapping_add(offset))
}

fn pitched(target: [u64; 2], source: [u64; 2], width: u64, height: u64, kind: u32) -> Result<Transfer> {
    let region = |[address, pitch]: [u64; 2]| check_pitch(Region::pitched(address, pitch, width, height));
    transfer(region(target)?, region(source)?, Direction::from_number(kind)?)
}

pub fn check_pitch(region: Region) -> Result<Region> {
    let is_one_row = region.height <= 1 && region.depth <= 1;
    let is_valid = (region.width..=softwarp_device::card().limit(Attribute::MaxPitch).into()).contains(&region.pitch);
    ensure(is_valid || is_one_row || region.is_empty(), Error::InvalidPitchValue).map(|()| region)
}

pub fn fill(region: Region, value: u32, element_size: u32) -> Result<Fill> {
    Fill::new(thread::context()?.platform().memory(), region, value, element_size)
}

runtime_api!(
    #[also(cudaMemcpy_ptds)]
    fn cudaMemcpy(target: u64, source: u64, size: u64, kind: u32) -> Result<()> {
        thread::stream(DEFAULT_STREAM)?.copy(linear(target, source, size, kind)?)
    }

    #[also(cudaMemcpyAsync_ptsz)]
    fn cudaMemcpyAsync(target: u64, source: u64, size: u64, kind: u32, stream: Handle<Stream>) -> Result<()> {
        thread::stream(stream)?.copy_async(linear(target, source, size, kind)?)
    }

    #[also(cudaMemcpy2D_ptds)]
    fn cudaMemcpy2D(
        target: u64,
        target_pitch: u64,
        source: u64,
        source_pitch: u64,
        width: u64,
        height: u64,
        kind: u32,
    ) -> Result<()> {
        thread::stream(DEFAULT_STREAM)?.copy(pitched(
            [target, target_pitch],
            [source, source_pitch],
            width,
            height,
            kind,
        )?)
    }

    #[also(cudaMemcpy2DAsync_ptsz)]
    fn cudaMemcpy2DAsync(
        target: u64,
        target_pitch: u64,
        source: u64,
        source_pitch: u64,
        width: u64,
        height: u64,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result<()> {
        thread::stream(stream)?.copy_async(pitched(
            [target, target_pitch],
            [source, source_pitch],
            width,
            height,
            kind,
        )?)
    }

    #[also(cudaMemcpy3D_ptds)]
    fn cudaMemcpy3D(copy: In<Copy3D>) -> Result<()> {
        thread::stream(DEFAULT_STREAM)?.copy(copy.get()?.transfer()?)
    }

    #[also(cudaMemcpy3DAsync_ptsz)]
    fn cudaMemcpy3DAsync(copy: In<Copy3D>, stream: Handle<Stream>) -> Result<()> {
        thread::stream(stream)?.copy_async(copy.get()?.transfer()?)
    }

    #[also(cudaMemcpyToSymbol_ptds)]
    fn cudaMemcpyToSymbol(symbol: u64, source: u64, size: u64, offset: u64, kind: u32) -> Result<()> {
        thread::stream(DEFAULT_STREAM)?.copy(to_symbol(symbol, source, size, offset, kind)?)
    }

    #[also(cudaMemcpyToSymbolAsync_ptsz)]
    fn cudaMemcpyToSymbolAsync(
        symbol: u64,
        source: u64,
        size: u64,
        offset: u64,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result<()> {
        thread::stream(stream)?.copy_async(to_symbol(symbol, source, size, offset, kind)?)
    }

    #[also(cudaMemcpyFromSymbol_ptds)]
    fn cudaMemcpyFromSymbol(target: u64, symbol: u64, size: u64, offset: u64, kind: u32) -> Result<()> {
        thread::stream(DEFAULT_STREAM)?.copy(from_symbol(target, symbol, size, offset, kind)?)
    }

    #[also(cudaMemcpyFromSymbolAsync_ptsz)]
    fn cudaMemcpyFromSymbolAsync(
        target: u64,
        symbol: u64,
        size: u64,
        offset: u64,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result<()> {
        thread::stream(stream)?.copy_async(from_symbol(target, symbol, size, offset, kind)?)
    }

    fn cudaMemcpyPeer(target: u64, target_device: i32, source: u64, source_device: i32, size: u64) -> Result<()> {
        thread::device(source_device).and(thread::device(target_device))?;
        cudaMemcpy(target, source, size, Direction::DeviceToDevice as u32)
    }

    fn cudaMemcpyPeerAsync(
        target: u64,
        target_device: i32,
        source: u64,
        source_device: i32,
        size: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        thread::device(source_device).and(thread::device(target_device))?;
        cudaMemcpyAsync(target, source, size, Direction::DeviceToDevice as u32, stream)
    }

    #[also(cudaMemcpy3DPeer_ptds)]
    fn cudaMemcpy3DPeer(copy: In<PeerCopy3D>) -> Result<()> {
        thread::stream(DEFAULT_STREAM)?.copy(copy.get()?.transfer()?)
    }

    #[also(cudaMemcpy3DPeerAsync_ptsz)]
    fn cudaMemcpy3DPeerAsync(copy: In<PeerCopy3D>, stream: Handle<Stream>) -> Result<()> {
        thread::stream(stream)?.copy_async(copy.get()?.transfer()?)
    }

    /// In the form of CUDA 13.
    #[also(cudaMemcpyBatchAsync_ptsz)]
    fn cudaMemcpyBatchAsync(
        targets: In<u64>,
        sources: In<u64>,
        sizes: In<u64>,
        count: usize,
        attributes: In<u32>,
        _first_copies: In<usize>,
        attribute_count: usize,
        stream: Handle<Stream>,
    ) -> Result<()> {
        if crate::process::is_cuda_12() {
            return Err(report::unsupported("cudaMemcpyBatchAsync in the form of CUDA 12"));
        }
        ensure(!attributes.is_null() && (1..=count).contains(&attribute_count), Error::InvalidValue)?;
        let stream = thread::stream(stream)?;
        let mut copies = Vec::new();
        for ((&target, &source), &size) in
            targets.slice(count)?.iter().zip(sources.slice(count)?).zip(sizes.slice(count)?)
        {
            copies.push(linear(target, source, size, Direction::Inferred as u32)?);
        }
        copies.into_iter().try_for_each(|copy| stream.copy_async(copy))
    }

    #[also(cudaMemset_ptds)]
    fn cudaMemset(address: u64, value: u32, size: u64) -> Result<()> {
        cudaMemset2D(address, size, value, size, 1)
    }

    #[also(cudaMemsetAsync_ptsz)]
    fn cudaMemsetAsync(address: u64, value: u32, size: u64, stream: Handle<Stream>) -> Result<()> {
        cudaMemset2DAsync(address, size, value, size, 1, stream)
    }

    #[also(cudaMemset2D_ptds)]
    fn cudaMemset2D(address: u64, pitch: u64, value: u32, width: u64, height: u64) -> Result<()> {
        thread::stream(DEFAULT_STREAM)?.fill(fill(Region::pitched(address, pitch, width, height), value & 0xff, 1)?)
    }

    #[also(cudaMemset2DAsync_ptsz)]
    fn cudaMemset2DAsync(
        address: u64,
        pitch: u64,
        value: u32,
        width: u64,
        height: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        thread::stream(stream)?.fill_async(fill(Region::pitched(address, pitch, width, height), value & 0xff, 1)?)
    }

    #[also(cudaMemset3D_ptds)]
    fn cudaMemset3D(pointer: PitchedPointer, value: u32, extent: Extent) -> Result<()> {
        thread::stream(DEFAULT_STREAM)?.fill(fill(pointer.region([0; 3], extent), value & 0xff, 1)?)
    }

    #[also(cudaMemset3DAsync_ptsz)]
    fn cudaMemset3DAsync(pointer: PitchedPointer, value: u32, extent: Extent, stream: Handle<Stream>) -> Result<()> {
        thread::stream(stream)?.fill_async(fill(pointer.region([0; 3], extent), value & 0xff, 1)?)
    }
);
