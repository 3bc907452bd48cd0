//! Accesses that are out of bounds, misaligned, after a free, or through something that is no device pointer.

use softwarp_api_check::Buffer;
use softwarp_api_check::wording::{self, Memory, MemoryKind};
use softwarp_findings::words::demangled;
use softwarp_findings::{Finding, Kind, Role};
use softwarp_ir::layout::CLUSTER_RANK_SHIFT;
use softwarp_ir::{Loc, Space};
use softwarp_protocol::events::MemoryKind as AllocationKind;
use softwarp_semantics::resolve;

use crate::launch::LaunchChecker;
use crate::peers::is_out_of_reach;
use crate::shape::Thread;

/// The second half of a [`FindingKey`](crate::launch::Mistake) whose first is a place and not a site.
const AT_PLACE: u32 = u32::MAX - 1;

pub struct RefusedAccess {
    pub space: Space,
    pub address: u64,
    /// 0 if it is not known, and nor then is the direction.
    pub size: u64,
    pub alignment: u64,
    pub writes: bool,
    /// The start and length that it was checked against.
    pub bounds: Option<(u64, u64)>,
}

impl LaunchChecker {
    /// Returns whether its kind is one that is reported.
    pub fn report_bad_access(&self, loc: Loc, who: Thread, access: RefusedAccess) -> bool {
        let (space, mut address) = resolve(access.space, access.address);
        if space == Space::Shared {
            address = self.own_shared_offset(address);
        }
        let memory = self.origin_of(&access, space, address);
        if let Some(Memory { kind: MemoryKind::Buffer(buffer), .. }) = &memory
            && is_out_of_reach(&self.host, self.device, buffer)
        {
            self.report((Kind::InvalidPointer, loc.0, AT_PLACE), who, 1, || {
                self.describe_peer_access(loc, who, buffer)
            });
            return true;
        }
        let RefusedAccess { size, alignment, writes, .. } = access;
        let access = wording::BadAccess {
            memory,
            address,
            size,
            alignment,
            writes,
            has_tensors: self.host.buffers.has_tensors(),
            was_live: false,
        };
        let kind = access.kind();
        if !self.kinds.contains(kind) && size != 0 {
            self.skipped_ignored.call_once(|| {
                let kernel = demangled(&self.code.kernel.name);
                self.host.findings.gap(format!("an ignored {kind} access in `{kernel}`, which was left out"));
            });
        }
        self.report((kind, loc.0, AT_PLACE), who, 1, || {
            access.describe(self.code.trace_of(loc), &self.shape.name(who))
        });
        self.kinds.contains(kind)
    }

    fn describe_peer_access(&self, loc: Loc, who: Thread, buffer: &Buffer) -> Finding {
        let owner = buffer.allocation.device;
        let message = format!(
            "a kernel on device {} has no peer access to device {owner}, which holds {}",
            self.device,
            buffer.describe(1)
        );
        let help = if buffer.allocation.kind == AllocationKind::StreamOrdered {
            format!("launch it after `cudaSetDevice({owner})`, or open the pool with `cudaMemPoolSetAccess`")
        } else {
            format!(
                "launch it after `cudaSetDevice({owner})`, or call `cudaDeviceEnablePeerAccess({owner}, 0)` while device {} is current",
                self.device
            )
        };
        let label = format!("{} uses it here", self.shape.name(who));
        buffer.explain(
            Finding::new(Kind::InvalidPointer, message).label(Role::Fault, self.code.trace_of(loc), label).help(help),
        )
    }

    pub(super) fn has_reported_at(&self, loc: Loc) -> bool {
        self.kinds.iter().any(|kind| self.has_reported((kind, loc.0, AT_PLACE)))
    }

    /// Takes the rank off an address in another block of the cluster, and keeps the sign of a negative index.
    fn own_shared_offset(&self, address: u64) -> u64 {
        let is_in_cluster =
            self.shape.cluster_blocks() > 1 && address >> CLUSTER_RANK_SHIFT <= self.shape.cluster_blocks().into();
        if is_in_cluster { address % (1 << CLUSTER_RANK_SHIFT) } else { i64::from(address as i32) as u64 }
    }

    /// The memory that the access was meant for.
    fn origin_of(&self, access: &RefusedAccess, space: Space, address: u64) -> Option<Memory> {
        let bounds = access.bounds.filter(|&(start, length)| start != 0 || length < u32::MAX.into());
        let bounds = bounds.map(|(start, length)| (resolve(access.space, start), length));
        if let Some(((Space::Local, start), size)) = bounds {
            return Some(Memory { start, size, kind: MemoryKind::Local });
        }
        let pieces = self.host.pieces.of_launch(self.work.id());
        let reach = bounds.map(|((_, start), length)| start..start.saturating_add(length));
        if let Some(piece) = pieces.iter().find(|piece| Some(&piece.reach) == reach.as_ref()) {
            return Some(Memory::buffer(piece.buffer.clone()));
        }
        // The bounds of a shared array have taken on the rank of the address.
        let own = |space, start| if space == Space::Shared { start % (1 << CLUSTER_RANK_SHIFT) } else { start };
        let bounded = bounds.and_then(|((space, start), _)| self.memory_at(space, own(space, start)));
        bounded.or_else(|| self.memory_at(space, address)).or_else(|| Memory::just_before(&self.host.buffers, address))
    }
}
