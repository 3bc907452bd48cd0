//! Turns the records of a log into findings.

use std::sync::Arc;

use softwarp_api_check::wording::{self, BadAccess, Distance, Memory, MemoryKind, Origin, Race, RaceCause, Side};
use softwarp_api_check::{Buffer, Buffers};
use softwarp_findings::words::index;
use softwarp_findings::{Finding, Kind, Role};
use softwarp_protocol::events::MemoryKind as AllocationKind;
use softwarp_rewrite::Space;
use softwarp_rewrite::check::{AccessSite, Mistake, Record, Site, Stamp, TwinLimit};

use super::Launched;

/// `None` for two copies of one barrier in the source, for signals to the host, and for a record that a stray
/// write has damaged.
pub fn describe(buffers: &Buffers, launch: &Launched, record: &Record) -> Option<Finding> {
    let sites = &launch.code.sites;
    let site = sites.get(record.site())?;
    let trace = site.trace.clone();
    let thread = launch.thread_name(record.block, record.thread);
    let finding = match record.mistake {
        Mistake::Access { address, start, length, size } => {
            let access = site.access.as_ref()?;
            let memory = match access.space {
                Space::Global | Space::Generic => {
                    let piece = launch.pieces.iter().find(|piece| piece.reach == (start..start + length));
                    let known = piece
                        .map(|piece| piece.buffer.clone())
                        .or_else(|| launch.tensor(start))
                        .or_else(|| buffers.pointed_to(start))
                        .or_else(|| buffers.pointed_to(address));
                    known.map(Memory::buffer).or_else(|| Memory::just_before(buffers, address))
                }
                _ => Some(launch.array(access, start, length)),
            };
            // An address below a 32-bit window's array has wrapped round.
            let is_near = access.array.is_some() && address >> 32 == 0;
            let address = if is_near { i64::from(address as i32) as u64 } else { address };
            let alignment = access.alignment.into();
            let has_tensors = buffers.has_tensors();
            let writes = access.mode.writes();
            // A twin is given no length for a freed buffer, and its log may be read after a later free.
            let was_live = length > 0;
            BadAccess { memory, address, size: size.into(), alignment, writes, has_tensors, was_live }
                .describe(trace, &thread)
        }
        Mistake::Race { address, other } => race(buffers, launch, record, site, address, other)?.describe(),
        Mistake::StaleLoad { address, other } => stale_load(race(buffers, launch, record, site, address, other)?),
        Mistake::Unfenced { address, other } => {
            race(buffers, launch, record, site, address, other)?.describe_cause(Some(RaceCause::ProxyFence))
        }
        Mistake::Limit(_) => return None,
        Mistake::Undefined { origin, usage } => {
            let source = sites.get(origin as usize)?;
            let origin = match &source.access {
                None if source.is_division => Origin::Division,
                None => Origin::Shuffle,
                Some(load) if load.space == Space::Local => Origin::Local,
                Some(load) => {
                    Origin::Load { in_shared: load.space == Space::Shared, place: None, element: load.element.into() }
                }
            };
            wording::undefined(origin, [source.trace.clone(), trace], &thread, usage)
        }
        Mistake::MissingLane { mask } => wording::missing_lane(trace, &thread, record.thread % 32, mask),
        Mistake::Divergence { other, thread } => {
            let other = sites.get(other as usize).filter(|other| other.trace != trace || trace.place().is_none())?;
            let waits = |thread| format!("thread {} waits here", index(unflatten(thread, launch.block), launch.block));
            let barriers = [(trace, waits(record.thread)), (other.trace.clone(), waits(thread))];
            wording::divergence(&format!("block {}", index(record.block, launch.grid)), barriers)
        }
    };
    Some(finding.label(Role::Context, launch.site.trace(), "launched here").in_kernel(&launch.code.kernel))
}

fn race(
    buffers: &Buffers,
    launch: &Launched,
    record: &Record,
    site: &Site,
    address: u64,
    other: Stamp,
) -> Option<Race> {
    let access = site.access.as_ref()?;
    let earlier = launch.code.sites.get(other.site as usize)?;
    let (kind, memory) = match access.space {
        Space::Shared => {
            let size = access.array.as_ref().map(|(_, size)| size.unwrap_or(launch.shared.into()));
            (Kind::SharedRace, size.map(|size| launch.array(access, 0, size)))
        }
        _ => {
            let buffer = launch.tensor(address).or_else(|| buffers.holding(address));
            // Pinned memory is where the host polls.
            let is_signal = |site: &Site| site.access.as_ref().is_some_and(|it| it.is_volatile && it.mode.writes());
            let is_pinned = buffer.as_ref().is_some_and(|buffer| buffer.allocation.kind == AllocationKind::Pinned);
            if is_pinned && is_signal(site) && is_signal(earlier) {
                return None;
            }
            (Kind::GlobalRace, buffer.map(Memory::buffer))
        }
    };
    let side = |site: &Site, block, thread, in_flight| {
        let trace = site.trace.clone();
        let mode = site.access.as_ref()?.mode;
        Some(Side { trace, thread: launch.thread_name(block, thread), mode, in_flight })
    };
    let [x, y, z] = record.block;
    let block = z.wrapping_mul(launch.grid[1]).wrapping_add(y).wrapping_mul(launch.grid[0]).wrapping_add(x);
    Some(Race {
        kind,
        memory,
        address,
        element: access.element.min(earlier.access.as_ref()?.element).into(),
        sides: [
            side(earlier, unflatten(other.block, launch.grid), other.thread, other.in_flight)?,
            side(site, record.block, record.thread, false)?,
        ],
        distance: Distance::between([(other.block, other.thread), (block, record.thread)]),
    })
}

fn stale_load(Race { memory, address, element, sides: [write, load], .. }: Race) -> Finding {
    let position = memory.as_ref().map_or("memory".to_owned(), |memory| memory.position(address, element));
    let finding = Finding::new(
        Kind::ReadOnlyLoad,
        format!("a read-only load may miss this launch's write to {position}"),
    )
    .label(Role::Fault, load.trace, format!("{} reads it through the read-only cache", load.thread))
    .label(Role::Fault, write.trace, format!("{} writes it", write.thread))
    .help(
        "drop `__ldg` or `const __restrict__`, which promise that the kernel never writes it, or pass separate buffers",
    );
    memory.iter().fold(finding, |finding, memory| memory.explain(finding))
}

/// What the summary says of a limit that a kernel has met.
pub fn gap(limit: TwinLimit, kernel: &str) -> Option<String> {
    let which = match limit {
        TwinLimit::CounterFull => "once it has synchronised more often than a GPU can count",
        TwinLimit::ValueHashed => "between stores whose values have the same hash",
        TwinLimit::OrderMerged => "between threads whose order a GPU follows only in groups",
        TwinLimit::UnknownTensorMap => "with copies through a tensor map that `cuTensorMapEncodeTiled` did not make",
        TwinLimit::SameValue => return None,
    };
    Some(format!("races in `{kernel}`, {which}"))
}

impl Launched {
    fn tensor(&self, address: u64) -> Option<Arc<Buffer>> {
        self.tensors.iter().find(|tensor| tensor.holds(address)).cloned()
    }

    fn thread_name(&self, block: [u32; 3], thread: u32) -> String {
        format!("thread {} of block {}", index(unflatten(thread, self.block), self.block), index(block, self.grid))
    }

    /// The shared, local or constant memory that an access was meant for.
    fn array(&self, access: &AccessSite, start: u64, size: u64) -> Memory {
        let kind = match (access.space, &access.array) {
            (Space::Shared, Some((name, Some(_)))) => return Memory::shared_array(name, start, size),
            (Space::Shared, Some((_, None))) => MemoryKind::DynamicShared,
            (Space::Shared, None) => MemoryKind::SharedWindow,
            (Space::Const, _) => MemoryKind::Constant,
            _ => MemoryKind::Local,
        };
        Memory { start, size, kind }
    }
}

fn unflatten(number: u32, [width, height, _]: [u32; 3]) -> [u32; 3] {
    [number % width, number / width % height, number / width / height]
}
