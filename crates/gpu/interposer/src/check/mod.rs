//! `softwarp check` on a GPU.
//!
//! A twin runs in the kernel's place and logs its mistakes, which are read whenever the program has waited for the
//! device. So are its shadows of global memory, unless other work needs to know first which bytes it wrote.

mod gates;
mod log;
mod owners;
mod plan;
mod repeats;
mod report;
mod shadow;
mod wild;

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::{FxHashMap, FxHashSet};
use softwarp_api_check::libraries::SCAN_GAP;
use softwarp_api_check::{Buffer, Buffers, CallSite, HostAccesses, HostChecker, Piece, ReadDevice, Work};
use softwarp_findings::words::brief;
use softwarp_findings::{Collector, Finding, Kind, Kinds, selects};
use softwarp_protocol::events::{Allocation, Listener, WorkId};
use softwarp_protocol::settings::Settings;
use softwarp_rewrite::check::{self, Arguments, BlockLayout, COUNTS, Mistake, Site, TwinLimit, TwinPlan};
use softwarp_rewrite::{BlindSpot, Survey};

pub use plan::is_device_memory;

use crate::code::{LoadedKernel, NO_PTX, Ptx, Reason, Twin, c_string};
use crate::device::DriverContext;
use crate::driver::{self, Handle, LEGACY_STREAM, Result};
use crate::launch::Launch;
use crate::pools::POOLS;
use crate::tool::Tool;
use gates::Gates;
use log::Log;
use plan::Planner;
use repeats::{RepeatKey, Repeats};
use shadow::{Running, Shadow};

/// The most launches whose mistakes can wait in the log.
const MAX_LAUNCHES: usize = 1 << 14;

/// The most launches whose shadows are unread, and the most bytes in those of all but the latest.
const MAX_RUNNING: usize = 64;
const MAX_RUNNING_BYTES: u64 = 256 << 20;

/// With more new tensors than this, all buffers are searched for unwritten ones.
const MAX_BLANK_TENSORS: usize = 64;

/// The uses of unwritten memory that go unseen whatever the kernel is like.
const UNSEEN_UNWRITTEN: &str =
    "unwritten bits of a value, and unwritten data that is copied or lies in managed or host memory";

pub struct Checker {
    host: Arc<HostChecker>,
    /// Patterns for the kernels to check; all of them if there is none.
    kernels: Vec<String>,
    /// By kernel, address of the survey, and plan.
    twins: FxHashMap<(u64, usize, TwinPlan), std::result::Result<Arc<Checking>, Reason>>,
    /// By context.
    logs: FxHashMap<u64, Log>,
    /// The latest launches, oldest first. They are numbered without gaps.
    launches: VecDeque<Launched>,
    launch_count: u64,
    tallies: Vec<RisingFinding>,
    /// Oldest first.
    running: VecDeque<Unread>,
    repeats: Repeats,
    gates: Gates,
    /// The kernels without PTX that the summary knows of.
    opaque: FxHashSet<u64>,
    /// Counts the changes to the set of allocations.
    generation: u64,
    /// The generation in which all memory was last taken to be written.
    written_in: Option<u64>,
    /// The tensors that have become buffers since. They spare a search of all buffers.
    blank_tensors: Vec<Arc<Buffer>>,
}

struct Checking {
    twin: Twin,
    sites: Vec<Site>,
    /// Whether it has logged a mistake, or would have with other data. Its later launches may then do so in silence.
    has_doubts: AtomicBool,
    has_run: AtomicBool,
    counts: u64,
    kernel: String,
    context: u64,
}

/// A launch whose results have yet to be read.
struct Unread {
    running: Running,
    code: Arc<Checking>,
    key: Option<RepeatKey>,
}

struct Launched {
    code: Arc<Checking>,
    site: CallSite,
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
    /// The tensors among its arguments, which may be gone by the time that the log is read.
    tensors: Vec<Arc<Buffer>>,
    pieces: Arc<[Piece]>,
}

/// A finding whose count is still rising on the device.
struct RisingFinding {
    code: Arc<Checking>,
    slot: u32,
    finding: Finding,
    counted: u64,
}

/// A launch and its kernel.
#[derive(Clone, Copy)]
struct CheckedLaunch<'a> {
    kernel: &'a LoadedKernel,
    ptx: &'a Ptx,
    survey: &'a Arc<Survey>,
    launch: &'a Launch<'a>,
    arguments: &'a [u8],
    work: &'a Arc<Work>,
}

impl Checker {
    pub fn new(settings: &Settings, read_device: ReadDevice) -> Self {
        let findings = Collector::new(Kinds::all_but(&settings.ignore), settings.results.as_deref());
        if findings.wants(Kind::Deadlock) {
            findings.gap(needs_cpu("deadlocks"));
        }
        if findings.wants(Kind::UninitializedRead) {
            findings.gap(needs_cpu(UNSEEN_UNWRITTEN));
        }
        Self {
            host: HostChecker::new(findings, HostAccesses::PinnedAndIdleManaged, read_device),
            kernels: settings.kernels.clone(),
            twins: FxHashMap::default(),
            logs: FxHashMap::default(),
            launches: VecDeque::new(),
            launch_count: 0,
            tallies: Vec::new(),
            running: VecDeque::new(),
            repeats: Repeats::default(),
            gates: Gates::default(),
            opaque: FxHashSet::default(),
            generation: 0,
            written_in: None,
            blank_tensors: Vec::new(),
        }
    }

    pub fn host(&self) -> Arc<HostChecker> {
        self.host.clone()
    }

    /// Runs a twin, or the kernel itself for a repeat. If this fails, the launch has had no effect.
    fn check(&mut self, device: &mut DriverContext, subject: CheckedLaunch) -> std::result::Result<(), Reason> {
        let CheckedLaunch { kernel, survey, launch, work, .. } = subject;
        let is_crowded = self.running.len() >= MAX_RUNNING
            || self.running.iter().map(|unread| unread.running.bytes()).sum::<u64>() > MAX_RUNNING_BYTES;
        self.finish_launches(device, |unread| is_crowded || (unread.key.is_some() && unread.running.has_ended()));
        let planner = Planner::new(&self.host, device, subject);
        let has_unseen_writes = planner.has_unseen_writes();
        let key = RepeatKey::of(subject, &planner);
        match key.as_ref().and_then(|key| self.repeats.effects(key, &planner)) {
            Some(effects) => {
                launch.run().map_err(|status| format!("the driver fails with error {status}"))?;
                repeats::replay(&self.host, subject, &planner, effects);
            }
            None => self.run_twin(device, subject, planner, key)?,
        }
        if survey.features.lets_later_kernel_start {
            work.let_dependents_start();
        }
        self.host.findings.launched(&kernel.name);
        if has_unseen_writes {
            self.unseen(None);
        }
        Ok(())
    }

    fn run_twin(
        &mut self,
        device: &mut DriverContext,
        subject: CheckedLaunch,
        mut planner: Planner,
        key: Option<RepeatKey>,
    ) -> std::result::Result<(), Reason> {
        let CheckedLaunch { kernel, ptx, launch, arguments, work, .. } = subject;
        let mut shadow = Shadow::prepare(device, &mut planner, launch.stream);
        let outcome = self.fitting_twin(device, &mut planner, subject).and_then(|(code, shared)| {
            let failed = |status| format!("the driver fails with error {status} on its twin");
            let table = self.table(device, &code, planner.needs_table()).map_err(failed)?;
            let shadows = shadow.arguments(device, &planner, subject, &code.twin).map_err(failed)?;
            let more = Arguments { launch: self.launch_count + 1, table, ..shadows }.words();
            launch.run_twin(&code.twin, ptx, arguments, &more, shared).map_err(failed)?;
            Ok(code)
        });
        let code = outcome.inspect_err(|_| shadow.abandon(device))?;
        if subject.survey.features.has_library_scan && self.host.findings.wants(Kind::GlobalRace) {
            self.host.findings.gap(SCAN_GAP);
        }
        if subject.survey.features.is_library_scan && self.host.findings.wants(Kind::SharedRace) {
            self.host.findings.gap(needs_cpu("races in the shared memory of the scans and sorts of CUB and Thrust"));
        }
        let buffers = planner.targets.iter().map(|target| &target.buffer);
        self.remember(Launched {
            code: code.clone(),
            site: work.site.clone(),
            grid: launch.grid,
            block: launch.block,
            shared: launch.shared,
            tensors: buffers.filter(|buffer| buffer.is_tensor()).cloned().collect(),
            pieces: planner.pieces.clone(),
        });
        self.host.findings.pending_launches(|_| 1);
        let is_wanted = |spot: &&BlindSpot| spot.kinds().iter().any(|&kind| self.host.findings.wants(kind));
        for spot in subject.survey.blind_spots.iter().filter(is_wanted) {
            self.host.findings.gap(needs_cpu(spot.words()));
        }
        for (check, why) in &planner.dropped {
            self.host.findings.gap(format!("{check} in `{}`, {why}", brief(&kernel.name)));
        }
        if !shadow.is_empty() || key.is_some() {
            self.running.push_back(Unread { running: shadow.leave_running(device, planner, subject), code, key });
            self.note_oldest_unread();
        }
        Ok(())
    }

    /// Reads the results of those launches of this context that are `wanted`, after waiting for them if need be.
    fn finish_launches(&mut self, device: &mut DriverContext, wanted: impl Fn(&Unread) -> bool) {
        let mut index = 0;
        while let Some(unread) = self.running.get(index) {
            if unread.running.context != device.context || !wanted(unread) {
                index += 1;
                continue;
            }
            let Some(Unread { running, code, key }) = self.running.remove(index) else { break };
            let effects = running.finish(device, &self.host);
            self.read_logs();
            match (effects, key) {
                (None, _) => self.unseen(Some("what a kernel wrote that did not end in time")),
                (Some(effects), Some(key)) if !code.has_doubts.load(Relaxed) => self.repeats.add(key, effects),
                _ => {}
            }
            self.note_oldest_unread();
        }
    }

    fn note_oldest_unread(&self) {
        self.host.set_oldest_unread(self.running.front().map(|unread| unread.running.work.clone()));
    }

    /// The twin with the most checks that fits, and its dynamic shared memory.
    fn fitting_twin(
        &mut self,
        device: &DriverContext,
        planner: &mut Planner,
        CheckedLaunch { kernel, ptx, survey, launch, .. }: CheckedLaunch,
    ) -> std::result::Result<(Arc<Checking>, u32), Reason> {
        loop {
            let plan = planner.plan();
            let layout = BlockLayout::new(survey, &plan);
            let shared = layout.dynamic_bytes;
            let reason = if layout.shared_bytes() <= device.max_shared {
                let key = (kernel.id, Arc::as_ptr(survey).addr(), plan);
                if !self.twins.contains_key(&key) && !self.gates.are_open(device) {
                    return Err("it was launched while other work may have been waiting for the host".to_owned());
                }
                let twin =
                    self.twins.entry(key).or_insert_with_key(|(.., plan)| build(device, kernel, ptx, survey, plan));
                match twin {
                    Ok(code) if launch.fits(device, kernel, survey, &code.twin, shared) => {
                        return Ok((code.clone(), shared));
                    }
                    Ok(_) => "its blocks would no longer all be resident".to_owned(),
                    Err(reason) => reason.clone(),
                }
            } else {
                "their shadows do not fit in shared memory".to_owned()
            };
            if !planner.lighten(&reason) {
                return Err(reason);
            }
        }
    }

    fn table(&mut self, device: &mut DriverContext, code: &Checking, with_entries: bool) -> Result<u64> {
        let log = match self.logs.entry(device.context) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Log::new(device)?),
        };
        // To list the host's mappings is too slow for every launch, and a pointer to one shows in the first.
        let generation = code.has_run.swap(true, Relaxed).then_some(self.generation);
        if with_entries { log.full_table(device, &self.host.buffers, generation) } else { Ok(log.empty_table()) }
    }

    fn remember(&mut self, launch: Launched) {
        self.launch_count += 1;
        self.launches.push_back(launch);
        if self.launches.len() > MAX_LAUNCHES {
            self.collect(None);
            self.launches.pop_front();
        }
    }

    fn read_logs(&mut self) {
        let first = self.launch_count + 1 - self.launches.len() as u64;
        for record in self.logs.values_mut().flat_map(Log::new_records) {
            let launch = self.launches.get(record.launch.wrapping_sub(first) as usize);
            let Some(launch) = launch else { continue };
            // A repeat would meet these limits too, whatever its data.
            if !matches!(record.mistake, Mistake::Limit(TwinLimit::CounterFull | TwinLimit::OrderMerged)) {
                launch.code.has_doubts.store(true, Relaxed);
            }
            if let Mistake::Limit(limit) = record.mistake {
                report::gap(limit, &brief(&launch.code.kernel)).inspect(|gap| self.host.findings.gap(gap));
            } else if let Some(finding) = report::describe(&self.host.buffers, launch, &record) {
                self.host.findings.add(finding.clone());
                self.tallies.push(RisingFinding { code: launch.code.clone(), slot: record.slot, finding, counted: 1 });
            }
        }
    }

    fn update_counts(&mut self, device: &mut DriverContext) -> Result<()> {
        let context = device.context;
        for tally in self.tallies.iter_mut().filter(|tally| tally.code.context == context) {
            let count = driver::download(tally.code.counts + 8 * u64::from(tally.slot), 1, device.own_stream()?)?[0];
            if count > tally.counted {
                self.host.findings.add(tally.finding.clone().times(count - tally.counted));
                tally.counted = count;
            }
        }
        Ok(())
    }
}

fn build(
    device: &DriverContext,
    kernel: &LoadedKernel,
    ptx: &Ptx,
    survey: &Survey,
    plan: &TwinPlan,
) -> std::result::Result<Arc<Checking>, Reason> {
    let checked = check::instrument(kernel.source(ptx), survey, plan).map_err(|error| error.to_string())?;
    let twin = kernel.load_twin(device, &checked.ptx)?;
    let (counts, _) = driver::find_variable(twin.module, &c_string(COUNTS)).map_err(|_| "its twin has no counts")?;
    Ok(Arc::new(Checking {
        twin,
        sites: checked.sites,
        has_doubts: AtomicBool::new(false),
        has_run: AtomicBool::new(false),
        counts,
        kernel: kernel.name.clone(),
        context: device.context,
    }))
}

impl Tool for Checker {
    fn listener(&self) -> Arc<dyn Listener> {
        self.host.clone()
    }

    fn buffers(&self) -> &Buffers {
        &self.host.buffers
    }

    fn guards_memory(&self) -> bool {
        true
    }

    fn allocated(&mut self, allocation: &Allocation) {
        self.generation += 1;
        self.host.allocated(allocation);
    }

    fn freed(&mut self, allocation: &Allocation) {
        self.generation += 1;
        POOLS.lock().forget(&self.host.buffers, allocation.range());
        self.host.freed(allocation);
    }

    fn released(&mut self, address: u64) {
        self.generation += 1;
        self.host.buffers.remove(address);
    }

    fn prepare(&mut self, device: &mut DriverContext, addresses: &[u64], in_graph: bool) {
        let is_needed = |running: &Running| addresses.iter().any(|&address| running.initialises(address));
        for Unread { running, code, .. } in self.running.iter().filter(|it| it.running.context == device.context) {
            if is_needed(running) && !running.await_writes() {
                let kernel = brief(&code.kernel);
                self.host
                    .findings
                    .gap(format!("uninitialised reads of what `{kernel}` writes, which was not waited for"));
            }
        }
        self.finish_launches(device, |unread| is_needed(&unread.running));
        let tracks_writes = self.host.findings.wants(Kind::UninitializedRead);
        let mut pools = POOLS.lock();
        // What a graph writes through a segment, its tensors do not learn of.
        pools.unseen_work += u64::from(in_graph);
        for &address in addresses {
            let exposed = pools.expose(&self.host.buffers, address, in_graph, tracks_writes);
            self.blank_tensors.extend(exposed.filter(|buffer| !buffer.is_initialised()));
        }
        if self.blank_tensors.len() > MAX_BLANK_TENSORS {
            self.blank_tensors.clear();
            self.written_in = None;
        }
    }

    fn launch(
        &mut self,
        device: &mut DriverContext,
        kernel: &LoadedKernel,
        launch: &Launch,
        arguments: &[u8],
        id: WorkId,
    ) -> Result<()> {
        if kernel.ptx.as_ref().is_err_and(|reason| reason == NO_PTX) {
            launch.run()?;
            if self.opaque.insert(kernel.id) {
                owners::note_without_ptx(&self.host.findings, &kernel.name);
            }
            self.unseen(None);
            return Ok(());
        }
        let Some(work) = self.host.work(id).filter(|_| selects(&self.kernels, &kernel.name)) else {
            self.unseen(Some("the kernels that `--kernel` leaves out"));
            return launch.run();
        };
        let mut can_poll = false;
        let checked = kernel.ptx.as_ref().map_err(Reason::clone).and_then(|ptx| {
            let survey = &kernel.survey(ptx, arguments, &self.host.buffers)?;
            can_poll = survey.features.can_poll;
            self.check(device, CheckedLaunch { kernel, ptx, survey, launch, arguments, work: &work })
        });
        if let Err(reason) = checked {
            launch.run()?;
            self.host.findings.skipped_launch();
            self.unseen(Some(&format!("`{}`, because {reason}", brief(&kernel.name))));
        }
        let is_hosts = |buffer: &Arc<Buffer>| buffer.allocation.kind.is_host_visible();
        if can_poll
            && (launch.stream != LEGACY_STREAM || self.host.buffers.among_arguments(arguments).iter().any(is_hosts))
        {
            self.gates.add(device, launch.stream);
        }
        Ok(())
    }

    fn gate_submitted(&mut self, device: &mut DriverContext, stream: Handle) {
        self.gates.add(device, stream);
    }

    fn collect(&mut self, device: Option<&mut DriverContext>) {
        self.read_logs();
        if let Some(device) = device {
            self.finish_launches(device, |unread| unread.running.has_ended());
            // A context that has failed keeps the counts that it had.
            _ = self.update_counts(device);
        }
    }

    fn idle(&mut self) {
        self.host.findings.pending_launches(|_| 0);
        self.launches.clear();
    }

    fn work_cancelled(&mut self) {
        self.host.findings.work_cancelled();
    }

    fn unseen(&mut self, what: Option<&str>) {
        what.inspect(|what| self.gap(what));
        POOLS.lock().unseen_work += 1;
        for tensor in self.blank_tensors.drain(..) {
            tensor.assume_written();
        }
        if self.host.findings.wants(Kind::UninitializedRead)
            && self.written_in.replace(self.generation) != Some(self.generation)
        {
            for buffer in self.host.buffers.live().iter().filter(|buffer| !buffer.is_initialised()) {
                buffer.assume_written();
            }
        }
    }

    fn branches_serialised(&mut self) {
        if self.host.findings.wants(Kind::StreamRace) {
            self.gap(&needs_cpu("races between the branches of a graph"));
        }
    }

    fn gap(&mut self, what: &str) {
        self.host.findings.gap(what);
    }
}

fn needs_cpu(what: &str) -> String {
    format!("{what}, which only the CPU device finds")
}
