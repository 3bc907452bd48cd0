//! Allocations to which the program has lost every pointer.
//!
//! The search comes just before the program's objects are torn down, so that a pool which is never emptied is no leak.
//! What it found is reported after the destructors have had their chance to free it.

use std::io;
use std::sync::Arc;

use softwarp_findings::{Finding, Kind, Role};
use softwarp_inspect::{ProcessMemory, Scan};
use softwarp_protocol::events::MemoryKind;

use crate::buffer::{Buffer, Buffers};

/// Bytes of a buffer that are read at a time.
const PIECE: u64 = 1 << 20;

/// Fills the bytes from an address in device memory, and returns whether it could.
pub type ReadDevice = fn(address: u64, bytes: &mut [u8]) -> bool;

#[derive(Default)]
pub(crate) struct Leaks {
    /// Oldest first.
    suspects: Vec<Arc<Buffer>>,
    /// Why the search could not tell whether they are lost.
    pub(crate) obstacle: Option<io::Error>,
}

impl Leaks {
    /// `stack_pointer` is the lowest address of this thread's stack that the program still uses.
    pub(crate) fn search(buffers: &Buffers, read_device: ReadDevice, stack_pointer: u64) -> Self {
        let mut live = buffers.live();
        live.retain(|buffer| buffer.allocation.kind != MemoryKind::Internal);
        if !live.iter().any(|buffer| is_programs_to_free(buffer)) {
            return Self::default();
        }
        let (mut suspects, obstacle) = match unreached(&live, read_device, stack_pointer) {
            Ok(lost) => (lost, None),
            Err(error) => (live, Some(error)),
        };
        suspects.retain(|buffer| is_programs_to_free(buffer));
        suspects.sort_by_key(|buffer| buffer.allocation.id);
        Self { suspects, obstacle }
    }

    /// A finding for each suspect that has still not been freed.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        self.suspects.iter().filter(|buffer| !buffer.is_freed()).map(|buffer| describe(buffer)).collect()
    }
}

fn is_programs_to_free(buffer: &Buffer) -> bool {
    buffer.allocation.kind != MemoryKind::Registered && buffer.allocation.variable.is_none() && !buffer.is_tensor()
}

fn unreached(live: &[Arc<Buffer>], read_device: ReadDevice, stack_pointer: u64) -> io::Result<Vec<Arc<Buffer>>> {
    let mut scan = Scan::new(live.iter().map(|buffer| buffer.allocation.range()).collect(), stack_pointer)?;
    let indices_where = |test: fn(&Buffer) -> bool| (0..live.len()).filter(move |&index| test(&live[index]));
    for index in indices_where(|buffer| !is_programs_to_free(buffer)) {
        scan.reach(index);
    }
    // Mappings are found by their distance from the start of a reservation, so one pointer stands for all of them.
    let mappings = indices_where(|buffer| buffer.allocation.kind == MemoryKind::Mapped);
    if mappings.clone().any(|index| scan.is_reached(index)) {
        for index in mappings {
            scan.reach(index);
        }
    }
    while let Some(index) = scan.next_to_search() {
        search_contents(&mut scan, &live[index], read_device)?;
    }
    Ok((0..live.len()).filter(|&index| !scan.is_reached(index)).map(|index| live[index].clone()).collect())
}

fn search_contents(scan: &mut Scan, buffer: &Buffer, read_device: ReadDevice) -> io::Result<()> {
    let kind = buffer.allocation.kind;
    let host = ProcessMemory::open()?;
    let mut bytes = Vec::new();
    for offset in (0..buffer.size()).step_by(PIECE as usize) {
        let piece = offset..buffer.size().min(offset + PIECE);
        let is_blank =
            buffer.written.as_ref().is_some_and(|written| written.gaps(piece.clone()).next() == Some(piece.clone()));
        if is_blank || scan.is_complete() {
            continue;
        }
        bytes.resize((piece.end - piece.start) as usize, 0);
        let address = buffer.start() + offset;
        let is_on_host = matches!(kind, MemoryKind::Pinned | MemoryKind::Registered);
        let is_read = if is_on_host { host.read(address, &mut bytes) } else { read_device(address, &mut bytes) };
        if !is_read {
            // A mapping that nothing may access cannot hold a pointer that is of any use.
            return if kind == MemoryKind::Mapped {
                Ok(())
            } else {
                Err(io::Error::other("device memory cannot be read"))
            };
        }
        // What an earlier owner left in the unwritten parts is not the program's.
        for gap in buffer.written.iter().flat_map(|written| written.gaps(piece.clone())) {
            bytes[(gap.start - offset) as usize..(gap.end - offset) as usize].fill(0);
        }
        let misalignment = (address.next_multiple_of(8) - address) as usize;
        scan.search(bytes.get(misalignment..).unwrap_or_default())?;
    }
    Ok(())
}

fn describe(buffer: &Buffer) -> Finding {
    let free = match buffer.allocation.kind {
        MemoryKind::Pinned => "cudaFreeHost",
        MemoryKind::StreamOrdered => "cudaFreeAsync",
        MemoryKind::Mapped => "cuMemUnmap",
        _ if buffer.on_heap => "free",
        _ => "cudaFree",
    };
    Finding::new(Kind::Leak, format!("{} is never freed", buffer.describe(1)))
        .label(Role::Fault, buffer.origin.trace(), "allocated here")
        .note("no pointer to it is left when the program ends")
        .help(format!("call `{free}` after its last use"))
}
