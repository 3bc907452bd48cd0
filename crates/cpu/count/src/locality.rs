//! Estimates how far a launch's global addresses spread and how often they return, from some of its blocks.
//!
//! Which blocks are traced depends on their indices alone, so the estimate is the same under any schedule. A *site* is
//! an instruction. The sites whose addresses overlap make up a range, which is most often one array.

use std::collections::BTreeMap;
use std::ops::Range;

use softwarp_device::{MemoryKind, Platform};
use softwarp_profile::model::ATOMIC_SPAN_BYTES;
use softwarp_profile::rules::{Action, FETCH_BYTES, LINE_BYTES, Request, SECTOR_BYTES};
use softwarp_profile::work::{AddressRange, Loads, Locality};
use softwarp_profile::{Counter, Counters};

use crate::plan::{Atomic, CountedAccess};
use crate::reuse::{BlockTrace, Reuse, lines_of};
use crate::sample::GOLDEN;

/// One block in this many is traced, besides the first and the last.
const TRACING_PERIOD: u64 = 128;

pub fn is_traced(index: [u32; 3], grid: [u32; 3]) -> bool {
    let [x, y, z] = index.map(u64::from);
    let linear = (z * u64::from(grid[1]) + y) * u64::from(grid[0]) + x;
    linear.wrapping_mul(GOLDEN) < u64::MAX / TRACING_PERIOD || index == grid.map(|side| side - 1)
}

#[derive(Default)]
pub struct Traces {
    block: BlockTrace,
    sites: BTreeMap<usize, SiteTraffic>,
    rereads: Vec<Loads>,
}

#[derive(Clone)]
struct SiteTraffic {
    line: usize,
    action: Action,
    atomic: Option<Atomic>,
    extent: Range<u64>,
    /// The same within the current block.
    block_extent: Option<Range<u64>>,
    /// Of the requests that were followed.
    sectors: u64,
    bytes: u64,
    first: Loads,
    scattered_sectors: u64,
    /// The widest extent within one block.
    window: u64,
}

fn join(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.min(b.start)..a.end.max(b.end)
}

impl Traces {
    /// A request of one of the block's `warps`.
    pub fn add(&mut self, site: usize, access: &CountedAccess, request: &Request, warp: usize, warps: usize) {
        let lines = lines_of(request);
        let is_cached = !access.bypasses_l1 && access.atomic.is_none();
        let is_followed = !is_cached || self.block.add(warp, warps, site, access.action, &lines);
        let start = request.active_addresses().min().unwrap_or(0);
        let end = request.active_addresses().max().unwrap_or(0).saturating_add(request.size.into());
        let traffic = self.site(site, access, start..end);
        if !is_followed {
            return;
        }
        let mut all = Loads { requests: 1, ..Loads::default() };
        for &(_, sectors) in &lines {
            all += Loads::of_line(sectors);
        }
        let sectors = all.sectors;
        traffic.sectors += sectors;
        traffic.bytes += u64::from(request.active.count_ones() * request.size);
        if is_scattered(request, lines.len()) {
            traffic.scattered_sectors += sectors;
        }
        if !is_cached || access.action != Action::Load {
            traffic.first += all;
        }
    }

    /// A run of bytes that a bulk copy moves.
    pub fn add_run(&mut self, site: usize, access: &CountedAccess, run: Range<u64>) {
        let bytes = run.end - run.start;
        let traffic = self.site(site, access, run);
        let sectors = bytes.div_ceil(SECTOR_BYTES);
        traffic.sectors += sectors;
        traffic.bytes += bytes;
        traffic.first +=
            Loads { sectors, fetches: bytes.div_ceil(FETCH_BYTES), lines: bytes.div_ceil(LINE_BYTES), requests: 0 };
    }

    fn site(&mut self, site: usize, access: &CountedAccess, touched: Range<u64>) -> &mut SiteTraffic {
        let traffic = self.sites.entry(site).or_insert_with(|| SiteTraffic {
            line: access.line,
            action: access.action,
            atomic: access.atomic,
            extent: touched.clone(),
            block_extent: None,
            sectors: 0,
            bytes: 0,
            first: Loads::default(),
            scattered_sectors: 0,
            window: 0,
        });
        traffic.extent = join(&traffic.extent, &touched);
        traffic.block_extent = Some(join(traffic.block_extent.as_ref().unwrap_or(&touched), &touched));
        traffic
    }

    pub fn end_block(&mut self) {
        self.block.replay(|reuse, loads| match reuse {
            Reuse::First { site } => drop(self.sites.entry(site).and_modify(|traffic| traffic.first += loads)),
            Reuse::Again { bits } => add_at(&mut self.rereads, bits, loads),
        });
        for traffic in self.sites.values_mut() {
            if let Some(extent) = traffic.block_extent.take() {
                traffic.window = traffic.window.max(extent.end - extent.start);
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (bits, loads) in other.rereads.into_iter().enumerate() {
            add_at(&mut self.rereads, bits, loads);
        }
        for (site, more) in other.sites {
            let Some(traffic) = self.sites.get_mut(&site) else {
                self.sites.insert(site, more);
                continue;
            };
            traffic.extent = join(&traffic.extent, &more.extent);
            traffic.sectors += more.sectors;
            traffic.bytes += more.bytes;
            traffic.first += more.first;
            traffic.scattered_sectors += more.scattered_sectors;
            traffic.window = traffic.window.max(more.window);
        }
    }

    /// Scales what was traced to the launch's `totals`. `line` gives the counters of a line.
    pub fn extrapolate<'a>(&self, totals: &Counters, line: impl Fn(usize) -> Option<&'a Counters>) -> Locality {
        let scale = |is_load: bool, all: u64| {
            let own = self.sites.values().filter(|site| (site.action == Action::Load) == is_load);
            let traced: u64 = own.map(|site| site.sectors).sum();
            move |count: u64| (count as f64 * all as f64 / traced.max(1) as f64).round() as u64
        };
        let loaded = scale(true, totals.loaded_sectors());
        let stored = scale(false, totals.stored_sectors());

        let mut sites: Vec<&SiteTraffic> = self.sites.values().collect();
        sites.sort_by_key(|site| site.extent.start);
        let mut ranges: Vec<(Range<u64>, AddressRange)> = Vec::new();
        for site in sites {
            if ranges.last().is_none_or(|(extent, _)| extent.end < site.extent.start) {
                let is_on_host = is_on_host(site.extent.start);
                ranges.push((site.extent.clone(), AddressRange { is_on_host, ..AddressRange::default() }));
            }
            let last = ranges.len() - 1;
            let (extent, range) = &mut ranges[last];
            *extent = join(extent, &site.extent);
            range.bytes = (extent.end - extent.start).next_multiple_of(SECTOR_BYTES);
            if site.action == Action::Load {
                range.loads += site.first.map(loaded);
                range.scattered_loads += loaded(site.scattered_sectors.min(site.first.sectors));
            } else {
                range.stores += site.first.map(stored);
                range.stored_bytes += stored(site.bytes);
                range.scattered_stores += stored(site.scattered_sectors);
            }
            if site.scattered_sectors > site.sectors / 2 {
                range.scatter_bytes = range.scatter_bytes.max(site.window);
            }
        }
        let rereads = self.rereads.iter().map(|loads| loads.map(loaded)).collect();
        let mut locality = Locality::of(ranges.into_iter().map(|(_, range)| range).collect(), rereads);
        self.add_serial_atomics(&mut locality, line);
        locality
    }

    /// Sites that overlap take turns with each other, as the copies in an unrolled loop do.
    fn add_serial_atomics<'a>(&self, locality: &mut Locality, line: impl Fn(usize) -> Option<&'a Counters>) {
        let sites = self.sites.values().filter(|site| site.atomic.is_some());
        let mut traced: BTreeMap<usize, u64> = BTreeMap::new();
        for site in sites.clone() {
            *traced.entry(site.line).or_default() += site.sectors;
        }
        let of_site = |site: &SiteTraffic| Some(AtomicTurns::of(site, line(site.line)?, traced[&site.line]));
        let mut all: Vec<AtomicTurns> = sites.filter_map(of_site).collect();
        all.sort_by_key(|turns| turns.extent.start);
        let mut joined: Option<AtomicTurns> = None;
        for turns in all {
            turns.raise(locality);
            let overlapping = joined.take().filter(|known| known.extent.end > turns.extent.start);
            joined.insert(overlapping.map_or(turns.clone(), |known| known.with(&turns))).raise(locality);
        }
    }
}

/// Atomic operations that are spread evenly over some bytes.
#[derive(Clone)]
struct AtomicTurns {
    extent: Range<u64>,
    all: u64,
    floats: u64,
}

impl AtomicTurns {
    /// A site has its share of its line's `counts`, by the sectors that were traced.
    fn of(site: &SiteTraffic, counts: &Counters, line_sectors: u64) -> Self {
        use Counter::*;
        let of_line = match site.atomic {
            Some(Atomic::CombinedInteger) => counts[GlobalAtomicRequests],
            _ => counts.sum(&[GlobalAtomicSectors, GlobalAtomicCollisions]),
        };
        let all = (of_line as f64 * site.sectors as f64 / line_sectors.max(1) as f64).round() as u64;
        Self { extent: site.extent.clone(), all, floats: if site.atomic == Some(Atomic::Float) { all } else { 0 } }
    }

    fn with(self, other: &Self) -> Self {
        Self {
            extent: join(&self.extent, &other.extent),
            all: self.all + other.all,
            floats: self.floats + other.floats,
        }
    }

    fn raise(&self, locality: &mut Locality) {
        let on_each = |turns: u64, bytes: u64| turns / (self.extent.end - self.extent.start).div_ceil(bytes).max(1);
        locality.serial_integer_atomics = locality.serial_integer_atomics.max(on_each(self.all, ATOMIC_SPAN_BYTES));
        // A sum of floats takes longer, but only the next in its own sector waits for it.
        locality.serial_float_atomics = locality.serial_float_atomics.max(on_each(self.floats, SECTOR_BYTES));
    }
}

fn is_on_host(address: u64) -> bool {
    let allocation = Platform::get().ok().and_then(|platform| platform.memory().find(address));
    allocation.is_some_and(|allocation| matches!(allocation.kind, MemoryKind::Pinned | MemoryKind::Registered))
}

fn add_at(sums: &mut Vec<Loads>, index: usize, loads: Loads) {
    if sums.len() <= index {
        sums.resize(index + 1, Loads::default());
    }
    sums[index] += loads;
}

/// Whether the lanes go to lines of their own, in no order.
fn is_scattered(request: &Request, lines: usize) -> bool {
    let addresses = request.active_addresses();
    let descents = addresses.clone().zip(addresses.skip(1)).filter(|(before, after)| after < before).count();
    let lanes = request.active.count_ones() as usize;
    lines > 2.max(lanes / 2) && (lanes / 4..=3 * lanes / 4).contains(&descents)
}
