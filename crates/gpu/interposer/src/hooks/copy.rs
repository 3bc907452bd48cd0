//! Copies and fills.

use softwarp_abi::copy::memory_type::{ARRAY, HOST};
use softwarp_abi::copy::{End3D, Memcpy2D, Memcpy3D};
use softwarp_protocol::events::{CopyInfo, Region, WorkKind};

use super::{Call, Out, hooks};
use crate::driver::{self, Handle, SUCCESS, Status};
use crate::session::State;

/// The value of `CUpointer_attribute` that fails for memory that the driver does not know.
pub const MEMORY_TYPE: i32 = 2;

/// Where a call puts its work, and whether it waits for it.
#[derive(Clone, Copy)]
pub(super) enum Order {
    Blocking,
    Stream(Handle),
}

/// The work of one call. An array has no region.
#[derive(Clone, Copy)]
pub(super) enum Transfer {
    Copy { source: Option<Region>, target: Option<Region> },
    Fill(Region),
}

use Order::{Blocking, Stream};

hooks! {
    fn cuMemcpy | cuMemcpy_ptds | cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds | cuMemcpyDtoH_v2 | cuMemcpyDtoH_v2_ptds
        | cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds(target: u64, source: u64, size: u64)
        => |call| transfer(call, Blocking, linear(target, source, size));
    fn cuMemcpyAsync | cuMemcpyAsync_ptsz | cuMemcpyHtoDAsync_v2 | cuMemcpyHtoDAsync_v2_ptsz | cuMemcpyDtoHAsync_v2
        | cuMemcpyDtoHAsync_v2_ptsz | cuMemcpyDtoDAsync_v2 | cuMemcpyDtoDAsync_v2_ptsz
        (target: u64, source: u64, size: u64, stream: Handle)
        => |call| transfer(call, Stream(stream), linear(target, source, size));
    fn cuMemcpyPeer | cuMemcpyPeer_ptds(target: u64, _to: Handle, source: u64, _from: Handle, size: u64)
        => |call| transfer(call, Blocking, linear(target, source, size));
    fn cuMemcpyPeerAsync | cuMemcpyPeerAsync_ptsz
        (target: u64, _to: Handle, source: u64, _from: Handle, size: u64, stream: Handle)
        => |call| transfer(call, Stream(stream), linear(target, source, size));

    fn cuMemcpy2D_v2 | cuMemcpy2D_v2_ptds | cuMemcpy2DUnaligned_v2 | cuMemcpy2DUnaligned_v2_ptds(copy: Out<Memcpy2D>)
        => |call| transfer(call, Blocking, Transfer::of(copy.get()));
    fn cuMemcpy2DAsync_v2 | cuMemcpy2DAsync_v2_ptsz(copy: Out<Memcpy2D>, stream: Handle)
        => |call| transfer(call, Stream(stream), Transfer::of(copy.get()));
    fn cuMemcpy3D_v2 | cuMemcpy3D_v2_ptds | cuMemcpy3DPeer | cuMemcpy3DPeer_ptds(copy: Out<Memcpy3D>)
        => |call| transfer(call, Blocking, Transfer::of(copy.get()));
    fn cuMemcpy3DAsync_v2 | cuMemcpy3DAsync_v2_ptsz | cuMemcpy3DPeerAsync | cuMemcpy3DPeerAsync_ptsz
        (copy: Out<Memcpy3D>, stream: Handle) => |call| transfer(call, Stream(stream), Transfer::of(copy.get()));
    fn cuMemcpyAtoD_v2 | cuMemcpyAtoD_v2_ptds | cuMemcpyAtoH_v2 | cuMemcpyAtoH_v2_ptds
        (target: u64, _array: Handle, _offset: u64, size: u64)
        => |call| transfer(call, Blocking, Transfer::Copy { source: None, target: Some(Region::linear(target, size)) });
    fn cuMemcpyBatchAsync_v2 | cuMemcpyBatchAsync_v2_ptsz(
        _targets: usize, _sources: usize, _sizes: usize, _count: usize, _attributes: usize, _starts: usize,
        _attribute_count: usize, _stream: Handle,
    ) => |call| call.then(|state| state.tool.unseen(Some("batches of copies")));
    fn cuMemcpyBatchAsync | cuMemcpyBatchAsync_ptsz(
        _targets: usize, _sources: usize, _sizes: usize, _count: usize, _attributes: usize, _starts: usize,
        _attribute_count: usize, _failed: usize, _stream: Handle,
    ) => |call| call.then(|state| state.tool.unseen(Some("batches of copies")));
    fn cuMemcpy3DBatchAsync_v2 | cuMemcpy3DBatchAsync_v2_ptsz(_count: usize, _list: usize, _flags: u64, _stream: Handle)
        => |call| call.then(|state| state.tool.unseen(Some("batches of copies")));

    fn cuMemsetD8_v2 | cuMemsetD8_v2_ptds(target: u64, _value: u8, count: u64)
        => |call| transfer(call, Stream(0), fill(target, 0, 1, count, 1));
    fn cuMemsetD16_v2 | cuMemsetD16_v2_ptds(target: u64, _value: u16, count: u64)
        => |call| transfer(call, Stream(0), fill(target, 0, 2, count, 1));
    fn cuMemsetD32_v2 | cuMemsetD32_v2_ptds(target: u64, _value: u32, count: u64)
        => |call| transfer(call, Stream(0), fill(target, 0, 4, count, 1));
    fn cuMemsetD8Async | cuMemsetD8Async_ptsz(target: u64, _value: u8, count: u64, stream: Handle)
        => |call| transfer(call, Stream(stream), fill(target, 0, 1, count, 1));
    fn cuMemsetD16Async | cuMemsetD16Async_ptsz(target: u64, _value: u16, count: u64, stream: Handle)
        => |call| transfer(call, Stream(stream), fill(target, 0, 2, count, 1));
    fn cuMemsetD32Async | cuMemsetD32Async_ptsz(target: u64, _value: u32, count: u64, stream: Handle)
        => |call| transfer(call, Stream(stream), fill(target, 0, 4, count, 1));
    fn cuMemsetD2D8_v2 | cuMemsetD2D8_v2_ptds(target: u64, pitch: u64, _value: u8, width: u64, height: u64)
        => |call| transfer(call, Stream(0), fill(target, pitch, 1, width, height));
    fn cuMemsetD2D16_v2 | cuMemsetD2D16_v2_ptds(target: u64, pitch: u64, _value: u16, width: u64, height: u64)
        => |call| transfer(call, Stream(0), fill(target, pitch, 2, width, height));
    fn cuMemsetD2D32_v2 | cuMemsetD2D32_v2_ptds(target: u64, pitch: u64, _value: u32, width: u64, height: u64)
        => |call| transfer(call, Stream(0), fill(target, pitch, 4, width, height));
    fn cuMemsetD2D8Async | cuMemsetD2D8Async_ptsz
        (target: u64, pitch: u64, _value: u8, width: u64, height: u64, stream: Handle)
        => |call| transfer(call, Stream(stream), fill(target, pitch, 1, width, height));
    fn cuMemsetD2D16Async | cuMemsetD2D16Async_ptsz
        (target: u64, pitch: u64, _value: u16, width: u64, height: u64, stream: Handle)
        => |call| transfer(call, Stream(stream), fill(target, pitch, 2, width, height));
    fn cuMemsetD2D32Async | cuMemsetD2D32Async_ptsz
        (target: u64, pitch: u64, _value: u32, width: u64, height: u64, stream: Handle)
        => |call| transfer(call, Stream(stream), fill(target, pitch, 4, width, height));
}

fn linear(target: u64, source: u64, size: u64) -> Transfer {
    Transfer::Copy { source: Some(Region::linear(source, size)), target: Some(Region::linear(target, size)) }
}

pub(super) fn fill(target: u64, pitch: u64, element: u64, width: u64, height: u64) -> Transfer {
    let width = width.saturating_mul(element);
    Transfer::Fill(Region::pitched(target, pitch.max(width), width, height))
}

pub(super) fn transfer(call: &Call, order: Order, transfer: Transfer) -> Status {
    let (stream, blocks) = match order {
        Blocking => (0, true),
        Stream(stream) => (stream, false),
    };
    let Some(stream) = call.running(stream) else { return call.forward() };
    let timer = call.with(|state| state.start_timer(stream));
    let status = call.forward();
    call.with(|state| {
        if status != SUCCESS {
            return transfer.regions().for_each(|(region, write)| call.session.listener.access_refused(&region, write));
        }
        let kind = transfer.work(state);
        let Ok(work) = state.submit(stream, kind) else { return };
        if let Some(start) = timer {
            state.stop_timer(stream, start, work);
        }
        if is_awaited(&kind, blocks) {
            state.awaited(&[work]);
        }
    });
    status
}

/// Whether the work has ended when its call returns.
fn is_awaited(kind: &WorkKind, blocks: bool) -> bool {
    let WorkKind::Copy(CopyInfo { source_kind, target_kind, target, .. }) = kind else { return blocks };
    let on_host = |kind: &Option<softwarp_protocol::events::MemoryKind>| kind.is_none_or(|kind| kind.is_host_visible());
    let is_pageable = || target_kind.is_none() && driver::pointer_attribute(MEMORY_TYPE, target.address).is_err();
    (blocks && (on_host(source_kind) || on_host(target_kind))) || is_pageable()
}

impl Transfer {
    /// Each with whether it is written.
    fn regions(self) -> impl Iterator<Item = (Region, bool)> {
        let (source, target) = match self {
            Self::Copy { source, target } => (source, target),
            Self::Fill(region) => (None, Some(region)),
        };
        source.map(|region| (region, false)).into_iter().chain(target.map(|region| (region, true)))
    }

    fn work(self, state: &State) -> WorkKind<'static> {
        let kind = |region: Region| state.tool.buffers().holding(region.address).map(|buffer| buffer.allocation.kind);
        match self {
            Self::Copy { source: Some(source), target: Some(target) } => {
                WorkKind::Copy(CopyInfo { source, target, source_kind: kind(source), target_kind: kind(target) })
            }
            Self::Copy { target: Some(region), .. } | Self::Fill(region) => WorkKind::Fill(region),
            Self::Copy { target: None, .. } => WorkKind::Marker,
        }
    }
}

impl Transfer {
    pub(super) fn of(copy: impl Into<Memcpy3D>) -> Self {
        let Memcpy3D { source, target, width, height, depth } = copy.into();
        // An array has no addresses.
        let region = |End3D { position: [x, y, z], memory, pitch, height: rows, .. }| {
            let start = if memory.kind == HOST { memory.host } else { memory.device };
            let slice_pitch = pitch.saturating_mul(rows);
            let offset = z.wrapping_mul(slice_pitch).wrapping_add(y.wrapping_mul(pitch)).wrapping_add(x);
            let address = start.wrapping_add(offset);
            (memory.kind != ARRAY).then_some(Region { address, width, height, depth, pitch, slice_pitch })
        };
        Self::Copy { source: region(source), target: region(target) }
    }
}

pub fn has_pageable_end(copy: Memcpy3D) -> bool {
    Transfer::of(copy).regions().any(|(region, _)| driver::pointer_attribute(MEMORY_TYPE, region.address).is_err())
}
