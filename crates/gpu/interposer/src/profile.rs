//! `softwarp profile` on a GPU.
//!
//! Counts come from a twin, and times from the program's own kernel. The twin runs first, as a rehearsal, and the
//! memory that it wrote is put back. A launch that cannot be rehearsed is run by its twin alone, and is not timed.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use rustc_hash::{FxHashMap, FxHashSet};
use softwarp_api_check::{Buffer, Buffers, CallSite};
use softwarp_card::Card;
use softwarp_findings::words::brief;
use softwarp_profile::rules::SECTOR_BYTES;
use softwarp_profile::work::{self, Locality, Resources};
use softwarp_profile::{Recorder, Work, nvtx};
use softwarp_protocol::events::{Allocation, Listener, WorkId};
use softwarp_protocol::settings::Verb;
use softwarp_rewrite::count::{self, Layout};
use softwarp_rewrite::{AllocationBounds, PointerSource, Survey, table_words};

use crate::code::{LoadedKernel, Ptx, Reason, Twin, word_at};
use crate::device::{self, Block, DriverContext, LONG_TIMEOUT, SHORT_TIMEOUT};
use crate::driver::{self, Handle, Result, function};
use crate::launch::Launch;
use crate::settings::settings;
use crate::tensor_maps::BOXES;
use crate::tool::Tool;

/// The most work whose results are kept unread while the program does not wait for any.
const MAX_PENDING: usize = 64;

static RECORDER: LazyLock<Arc<Recorder>> = LazyLock::new(|| Arc::new(Recorder::new(settings())));

#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(get_export_table: nvtx::GetExportTable) -> c_int {
    // SAFETY: only NVTX calls this function.
    (settings().verb == Verb::Profile && unsafe { nvtx::inject(get_export_table, &RECORDER) }).into()
}

/// The kernel, the address of its survey, the threads in a block, and whether the twin is for a rehearsal.
type TwinKey = (u64, usize, u32, bool);

#[derive(Default)]
pub struct Profiler {
    buffers: Buffers,
    twins: FxHashMap<TwinKey, std::result::Result<Arc<Counting>, Reason>>,
    pending: Vec<Pending>,
    gaps: FxHashSet<String>,
}

struct Counting {
    twin: Twin,
    layout: Layout,
}

/// Work whose time is not known yet.
struct Pending {
    id: WorkId,
    context: u64,
    events: [Handle; 2],
    /// `None` for a copy or a fill.
    launch: Option<Counts>,
}

/// A launch, with its counters as the twin left them.
struct Counts {
    work: Work,
    memory: Option<(Arc<Counting>, Vec<u64>)>,
    /// The bytes of the buffers among its arguments.
    reach: u64,
}

/// A launch and its kernel.
#[derive(Clone, Copy)]
struct ProfiledLaunch<'a> {
    kernel: &'a LoadedKernel,
    ptx: &'a Ptx,
    survey: &'a Survey,
    launch: &'a Launch<'a>,
    arguments: &'a [u8],
}

impl Tool for Profiler {
    fn listener(&self) -> Arc<dyn Listener> {
        RECORDER.clone()
    }

    fn buffers(&self) -> &Buffers {
        &self.buffers
    }

    fn allocated(&mut self, allocation: &Allocation) {
        RECORDER.allocated(allocation);
        self.buffers.insert(Buffer::new(allocation.clone(), CallSite::ReturnAddresses(Arc::default()), false));
    }

    fn freed(&mut self, allocation: &Allocation) {
        RECORDER.freed(allocation);
        self.buffers.remove(allocation.address);
    }

    fn launch(
        &mut self,
        device: &mut DriverContext,
        kernel: &LoadedKernel,
        launch: &Launch,
        arguments: &[u8],
        id: WorkId,
    ) -> Result<()> {
        RECORDER.runs_on(|| card_of(device));
        if !RECORDER.wants(id) {
            return launch.run();
        }
        if self.pending.len() > MAX_PENDING {
            self.collect(Some(device));
        }
        let registers = driver::function_attribute(function::REGISTERS, kernel.function).ok();
        let resources = registers.map(|registers| Resources { registers, ..Resources::default() });
        let digest = kernel.ptx.as_ref().map_or(0, |ptx| ptx.outline.digest);
        let about = work::Kernel { name: kernel.name.clone(), digest, resources, ..work::Kernel::default() };
        // Without a preference the attribute is -1.
        let carveout =
            driver::function_attribute(function::CARVEOUT, kernel.function).ok().filter(|&percent| percent <= 100);
        let work = Work { kernel: about, shape: (&launch.info(kernel, arguments)).into(), carveout, ..Work::default() };
        let reach = self.buffers.among_arguments(arguments).iter().map(|buffer| buffer.size()).sum();
        let mut counts = Counts { work, memory: None, reach };

        let ran = kernel.ptx.as_ref().map_err(Reason::clone).and_then(|ptx| {
            let survey = &kernel.survey(ptx, arguments, &self.buffers)?;
            self.count(device, ProfiledLaunch { kernel, ptx, survey, launch, arguments }, &mut counts)
        });
        match ran {
            Ok(Ran::Rehearsal) => {}
            Ok(Ran::ForGood) => {
                self.gap(&format!("the time of `{}`, which cannot be run twice, is not measured", brief(&kernel.name)));
                RECORDER.counted(id, counts.into_work(), None);
                return Ok(());
            }
            Err(reason) => self.gap(&format!("`{}` has no counters, because {reason}", brief(&kernel.name))),
        }
        let start = device.record_event(launch.stream);
        launch.run()?;
        if let (Ok(start), Ok(end)) = (start, device.record_event(launch.stream)) {
            self.pending.push(Pending { id, context: device.context, events: [start, end], launch: Some(counts) });
        }
        Ok(())
    }

    fn start_timer(&mut self, device: &mut DriverContext, stream: Handle) -> Option<Handle> {
        RECORDER.runs_on(|| card_of(device));
        device.record_event(stream).ok()
    }

    fn stop_timer(&mut self, device: &mut DriverContext, stream: Handle, start: Handle, id: WorkId) {
        if let Ok(end) = device.record_event(stream) {
            self.pending.push(Pending { id, context: device.context, events: [start, end], launch: None });
        }
    }

    fn collect(&mut self, mut device: Option<&mut DriverContext>) {
        self.pending.retain_mut(|Pending { id, context, events: [start, end], launch }| {
            let Some(device) = device.as_mut().filter(|device| device.context == *context) else { return true };
            let ms = match driver::elapsed_ms(*start, *end) {
                Err(driver::NOT_READY) => return true,
                elapsed => elapsed.ok().map(f64::from),
            };
            match (launch.take(), ms) {
                (Some(counts), _) => RECORDER.counted(*id, counts.into_work(), ms),
                (None, Some(ms)) => RECORDER.measured(*id, ms),
                (None, None) => {}
            }
            device.reuse_events([*start, *end]);
            false
        });
    }

    fn unseen(&mut self, what: Option<&str>) {
        what.inspect(|what| self.gap(&format!("{what} are left out")));
    }

    fn gap(&mut self, what: &str) {
        if self.gaps.insert(what.to_owned()) {
            // A process that outlives the command line has nobody left to tell.
            _ = settings().note_gap(what);
        }
    }
}

fn card_of(device: &DriverContext) -> Card {
    let ordinal = device.ordinal as c_int;
    let product = driver::device_name(ordinal).unwrap_or_else(|_| "GPU".to_owned());
    let memory_bytes = driver::device_memory(ordinal).unwrap_or_default();
    Card::from_driver(&product, memory_bytes, |attribute| {
        driver::device_attribute(attribute as c_int, ordinal).ok().map(u32::cast_signed)
    })
}

/// How a twin was run.
enum Ran {
    Rehearsal,
    ForGood,
}

impl Profiler {
    /// Runs a twin. If this fails, the launch has had no effect.
    fn count(
        &mut self,
        device: &mut DriverContext,
        subject: ProfiledLaunch,
        counts: &mut Counts,
    ) -> std::result::Result<Ran, Reason> {
        let ProfiledLaunch { kernel, ptx, survey, launch, arguments } = subject;
        let stream = launch.stream;
        let mut counting = self.twin(device, subject, true)?;
        if !survey.uncounted.is_empty() {
            let instructions = Survey::list(&survey.uncounted);
            self.gap(&format!(
                "the counts of `{}` leave out accesses to memory by {instructions}",
                brief(&kernel.name)
            ));
        }
        let saved = self.save(device, subject);
        if saved.is_none() {
            counting = self.twin(device, subject, false)?;
        }
        let started = launch.fits(device, kernel, survey, &counting.twin, launch.shared).then(|| {
            let entry = |(_, range): &(Block, Range<u64>)| AllocationBounds {
                start: range.start,
                length: range.end - range.start,
                reserved: range.end - range.start,
            };
            let table = table_words(0, 0, &Vec::from_iter(saved.iter().flatten().map(entry)), &BOXES.lock());
            let size = 8 * counting.layout.size() as u64;
            let memory = device.take_zeroed(size + size_of_val(&*table) as u64, stream)?;
            driver::upload(memory.address + size, &table, stream)?;
            let more = counting.layout.arguments(memory.address);
            launch.run_twin(&counting.twin, ptx, arguments, &more, launch.shared).map(|()| memory)
        });
        let Some(Ok(memory)) = started else {
            device.give_back(saved.into_iter().flatten().map(|(block, _)| block), false);
            return Err("it does not fit the card once it is instrumented".to_owned());
        };
        let timeout = if survey.features.can_poll { SHORT_TIMEOUT } else { LONG_TIMEOUT };
        let ended = saved.is_some() || device::wait_for(&[stream], timeout);
        let mut words =
            ended.then(|| driver::download(memory.address, counting.layout.size() + 1, stream).ok()).flatten();
        // A rehearsal that has written what cannot be put back stands for the launch.
        let has_escaped = words.as_mut().and_then(Vec::pop).is_some_and(|word| word != 0);
        for (copy, range) in saved.iter().flatten().filter(|_| !has_escaped) {
            // This fails only if the twin has, and then so does the program's next call.
            _ = driver::copy(range.start, copy.address, range.end - range.start, stream);
        }
        let ended = ended && device::wait_for(&[stream], timeout);
        counts.work.incomplete = words.is_none();
        counts.memory = words.map(|words| (counting, words));
        let ran = if saved.is_some() && !has_escaped { Ran::Rehearsal } else { Ran::ForGood };
        device.give_back(saved.into_iter().flatten().map(|(block, _)| block).chain([memory]), ended);
        Ok(ran)
    }

    fn twin(
        &mut self,
        device: &DriverContext,
        subject: ProfiledLaunch,
        rehearsal: bool,
    ) -> std::result::Result<Arc<Counting>, Reason> {
        let ProfiledLaunch { kernel, ptx, survey, .. } = subject;
        let threads = subject.launch.threads();
        let build = || {
            let counted =
                count::instrument(kernel.source(ptx), survey, threads, rehearsal).map_err(|error| error.to_string())?;
            Ok(Arc::new(Counting { twin: kernel.load_twin(device, &counted.ptx)?, layout: counted.layout }))
        };
        self.twins
            .entry((kernel.id, std::ptr::from_ref(survey).addr(), threads, rehearsal))
            .or_insert_with(build)
            .clone()
    }

    /// Copies all that a launch may write, unless it is not safe to run it twice or there is no room.
    fn save(&self, device: &mut DriverContext, subject: ProfiledLaunch) -> Option<Vec<(Block, Range<u64>)>> {
        let features = subject.survey.features;
        let among_arguments = self.buffers.among_arguments(subject.arguments);
        let sees_host = among_arguments.iter().any(|buffer| buffer.allocation.kind.is_host_visible());
        let may_be_signalled = features.can_poll && (sees_host || device.streams.len() > 1);
        if features.is_irreversible
            || (features.prints && features.has_unseen_writes)
            || may_be_signalled
            || !device::wait_for(&device.streams, SHORT_TIMEOUT)
        {
            return None;
        }
        let mut ranges = self.written(subject)?;
        ranges.sort_by_key(|range| range.start);
        ranges.dedup();
        let mut saved = Vec::new();
        let outcome = ranges.into_iter().try_for_each(|range| {
            let start = range.start;
            let size = range.end - range.start;
            let block = device.take(size)?;
            let copied = driver::copy(block.address, start, size, subject.launch.stream);
            saved.push((block, range));
            copied
        });
        if outcome.is_err() {
            device.give_back(saved.into_iter().map(|(block, _)| block), false);
            return None;
        }
        Some(saved)
    }

    /// `None` if it writes memory that we do not know.
    fn written(&self, ProfiledLaunch { ptx, survey, arguments, .. }: ProfiledLaunch) -> Option<Vec<Range<u64>>> {
        let mut ranges = Vec::new();
        let mut anywhere = survey.features.has_unseen_writes;
        for pointer in survey.pointers.iter().filter(|pointer| pointer.writes()) {
            let address = match &pointer.source {
                PointerSource::Parameter(offset) => word_at(arguments, *offset)?,
                PointerSource::Variable(name) => ptx.address_of(name)?,
            };
            match self.buffers.pointed_to(address) {
                Some(buffer) => ranges.push(self.buffers.reach(&buffer)),
                None if crate::check::is_device_memory(address) => return None,
                None => anywhere |= address != 0,
            }
        }
        if anywhere {
            ranges = self.buffers.live().iter().map(|buffer| buffer.allocation.range()).collect();
            ranges.extend(ptx.other_variables());
        }
        Some(ranges)
    }
}

impl Counts {
    fn into_work(self) -> Work {
        let Self { mut work, memory, reach } = self;
        let Some((counting, words)) = memory else { return work };
        work.kernel.place.clone_from(&counting.layout.start);
        work.lines = counting.layout.tally(&words);
        // Addresses are not kept, so a launch is taken to touch as much of its buffers as its requests could.
        let totals = work.totals();
        let read_bytes = reach.min(totals.loaded_sectors() * SECTOR_BYTES);
        let written_bytes = reach.min(totals.stored_sectors() * SECTOR_BYTES);
        work.locality = Locality {
            block_load_sectors: read_bytes / SECTOR_BYTES,
            read_bytes,
            written_bytes,
            working_set_bytes: reach.min(read_bytes + written_bytes),
            ..Locality::default()
        };
        work
    }
}
