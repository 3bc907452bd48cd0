//! Made-up launches and programs for the tests.

use softwarp_protocol::events::{
    Arithmetic, CopyInfo, LaunchInfo, LibraryInfo, Listener, MemoryKind, Region, StreamId, WorkId, WorkInfo, WorkKind,
};
use softwarp_protocol::settings::Settings;
use tempfile::TempDir;

use crate::instruction::Class;
use crate::rules::{Action, Memory, Request};
use crate::work::{Kernel, Line, Locality, Place, Shape, Work};
use crate::{Counter, Recorder, Report};

/// A full warp's request, in which each lane takes the element that `element` gives.
pub fn request(memory: Memory, action: Action, size: u32, element: impl Fn(u64) -> u64) -> Request {
    let addresses = std::array::from_fn(|lane| 4096 + element(lane as u64) * u64::from(size));
    Request { memory, action, size, active: u32::MAX, addresses }
}

/// A launch in which every warp does the same.
pub struct Builder(pub Work);

impl Builder {
    pub fn new(blocks: u32, threads: u32) -> Self {
        let shape = Shape { grid: [blocks, 1, 1], block: [threads, 1, 1], shared_bytes: 0 };
        Self(Work { kernel: Kernel { name: "kernel".into(), ..Kernel::default() }, shape, ..Work::default() })
    }

    pub fn instructions(mut self, line: u32, mnemonic: &str, times: u64, lanes: u64) -> Self {
        let parts = mnemonic.split('.').collect::<Vec<_>>();
        let warps = self.0.shape.warps() * times;
        Class::of(parts[0], &parts[1..], false).count(warps, warps * lanes, &mut self.line(line).counters);
        self
    }

    pub fn accesses(mut self, line: u32, memory: Memory, action: Action, times: u64, element: fn(u64) -> u64) -> Self {
        let request = request(memory, action, 4, element);
        let warps = self.0.shape.warps() * times;
        let line = self.line(line);
        request.count(request.cost(), warps, &mut line.counters);
        line.keep_if_worst(&request);
        self
    }

    /// Adds counts for each warp.
    pub fn counts(mut self, line: u32, counts: &[(Counter, u64)]) -> Self {
        let warps = self.0.shape.warps();
        self.line(line).counters += &counts.iter().map(|&(counter, value)| (counter, value * warps)).collect();
        self
    }

    fn line(&mut self, line: u32) -> &mut Line {
        let place = Some(Place { file: "kernel.cu".into(), line });
        let position = self.0.lines.iter().position(|known| known.place == place).unwrap_or_else(|| {
            self.0.lines.push(Line { place, ..Line::default() });
            self.0.lines.len() - 1
        });
        &mut self.0.lines[position]
    }
}

/// Copies 256 MiB, as well as it can be done.
pub fn streaming() -> Builder {
    const BYTES: u64 = 1 << 28;
    let mut builder = Builder::new(1 << 15, 256)
        .accesses(1, Memory::Global, Action::Load, 8, |lane| lane)
        .accesses(2, Memory::Global, Action::Store, 8, |lane| lane)
        .instructions(2, "add.s32", 40, 32);
    builder.0.locality = Locality {
        block_load_sectors: BYTES / 32,
        read_bytes: BYTES,
        written_bytes: BYTES,
        working_set_bytes: 2 * BYTES,
        ..Locality::default()
    };
    builder
}

pub const DEFAULT_STREAM: u64 = 1;

/// Tells a recorder what a device would.
pub struct FixtureProgram {
    pub recorder: Recorder,
    results: TempDir,
    sequence: u64,
}

impl FixtureProgram {
    pub fn new() -> Self {
        let results = tempfile::tempdir().unwrap();
        let recorder = Recorder::new(&Settings { results: Some(results.path().into()), ..Settings::default() });
        recorder.default_stream_created(StreamId(DEFAULT_STREAM));
        Self { recorder, results, sequence: 0 }
    }

    /// Submits a launch that never ends.
    pub fn start(&mut self, stream: u64, after: &[WorkId], work: &Work) -> WorkId {
        let launch = LaunchInfo {
            kernel: &work.kernel.name,
            grid: work.shape.grid,
            block: work.shape.block,
            cluster: None,
            cooperative: false,
            early_start: false,
            static_shared: 0,
            dynamic_shared: 0,
            arguments: &[],
        };
        self.submit(stream, "cudaLaunchKernel", after, WorkKind::Launch(launch))
    }

    pub fn launch(&mut self, stream: u64, after: &[WorkId], work: &Work) -> WorkId {
        let id = self.start(stream, after, work);
        self.recorder.counted(id, work.clone(), None);
        id
    }

    pub fn upload(&mut self, stream: u64, call: &'static str, host: u64, bytes: u64, pinned: bool) -> WorkId {
        let source = Region::linear(host, bytes);
        let target = Region::linear(0, bytes);
        let source_kind = pinned.then_some(MemoryKind::Pinned);
        let target_kind = Some(MemoryKind::Device);
        self.submit(stream, call, &[], WorkKind::Copy(CopyInfo { source, target, source_kind, target_kind }))
    }

    pub fn download(&mut self, stream: u64, host: u64, bytes: u64) -> WorkId {
        let source = Region::linear(0, bytes);
        let target = Region::linear(host, bytes);
        let source_kind = Some(MemoryKind::Device);
        let target_kind = Some(MemoryKind::Pinned);
        self.submit(
            stream,
            "cudaMemcpyAsync",
            &[],
            WorkKind::Copy(CopyInfo { source, target, source_kind, target_kind }),
        )
    }

    pub fn library_call(&mut self, name: &'static str, flops: u64, bytes: u64) -> WorkId {
        self.typed_call(name, flops, bytes, Arithmetic::Full)
    }

    pub fn typed_call(&mut self, name: &'static str, flops: u64, bytes: u64, arithmetic: Arithmetic) -> WorkId {
        let call =
            LibraryInfo { name, flops, arithmetic, extra_passes: 0, reads: &[Region::linear(0, bytes)], writes: &[] };
        self.submit(DEFAULT_STREAM, name, &[], WorkKind::Library(call))
    }

    pub fn report(&self) -> Report {
        Report::read(self.results.path(), "program", None, |_| Vec::new()).unwrap()
    }

    fn submit(&mut self, stream: u64, call: &'static str, after: &[WorkId], kind: WorkKind<'_>) -> WorkId {
        self.sequence += 1;
        let id = WorkId { stream: StreamId(stream), sequence: self.sequence };
        self.recorder.call_started(call);
        self.recorder.submitted(&WorkInfo { id, device: 0, in_graph: false, kind }, after);
        self.recorder.call_finished(call, 0);
        id
    }
}
