//! The shadow of global memory: the pages that one launch has touched.
//!
//! Pages are made on first touch and found through a sharded hash table, with a direct-mapped cache in front of it for
//! each worker. Blocks run on several threads, so each page has a lock. Besides the race detector's cells, a page holds
//! the launch's *footprint*, a bit for each byte, from which races between launches are decided when it ends.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use softwarp_api_check::{Buffer, Buffers, Footprint, Mode, Sites, bitmap_words};

use super::cells::{Cells, Conflict, HappensBefore, RangeAccess};
use super::runs::StampRuns;

const SHARDS: usize = 64;

/// Pages that each block's observer finds without a lock.
const CACHED_PAGES: usize = 128;

type PageCells = Cells<{ Page::BYTES as usize }>;

#[derive(Default)]
pub struct Page {
    /// The stamps are in `runs` until `has_cells`. The stored values are always in `cells`.
    runs: StampRuns,
    has_cells: bool,
    cells: PageCells,
    /// For each mode, and again for accesses that came early: a bit for each byte, and a site for each word of bits.
    touched: [Vec<(u64, u32)>; 8],
}

impl Page {
    pub const BYTES: u64 = 4096;

    /// Records accesses within this page, and adds those that they race with to `conflicts`.
    #[inline]
    pub fn record(&mut self, access: &RangeAccess, before: &HappensBefore, conflicts: &mut Vec<Conflict>) {
        if !self.has_cells && self.runs.try_add(access, &before.layout) {
            return self.cells.keep_values(access);
        }
        self.cells().record(access, before, conflicts);
    }

    /// A write to the bytes of an access that happens before it.
    pub fn earlier_write(&mut self, access: &RangeAccess, before: &HappensBefore) -> Option<Conflict> {
        if !self.has_cells && !self.runs.has_write(access.address, access.len) {
            return None;
        }
        self.cells().stamps(access.address, access.len, true).find_map(|(old, address)| {
            let new = access.stamp + ((address - access.address) >> access.thread_shift);
            before.follows(new, old).then_some(Conflict { address, sides: [(old, true), (new, false)] })
        })
    }

    #[inline]
    pub fn cells(&mut self) -> &mut PageCells {
        if !std::mem::replace(&mut self.has_cells, true) {
            for run in self.runs.drain() {
                self.cells.overwrite(&run);
            }
        }
        &mut self.cells
    }

    /// Adds bytes of this page to the launch's footprint.
    #[inline]
    pub fn touch(&mut self, address: u64, len: u64, mode: Mode, early: bool, site: u32) {
        let words = &mut self.touched[4 * usize::from(early) + mode as usize];
        words.resize(Self::BYTES as usize / 64, (0, 0));
        for (index, mask) in bitmap_words(address % Self::BYTES..address % Self::BYTES + len) {
            words[index] = (words[index].0 | mask, site);
        }
    }

    fn runs(&self, start: u64, mode: Mode, early: bool) -> impl Iterator<Item = (Range<u64>, u32)> + '_ {
        let words = (start..).step_by(64).zip(&self.touched[4 * usize::from(early) + mode as usize]);
        words.flat_map(|(base, &(mut bits, site))| {
            std::iter::from_fn(move || {
                let first = (bits != 0).then(|| bits.trailing_zeros())?;
                let end = first + (bits >> first).trailing_ones();
                bits &= u64::MAX.unbounded_shl(end);
                Some((base + u64::from(first)..base + u64::from(end), site))
            })
        })
    }
}

type SharedPage = Arc<Mutex<Page>>;

/// Pages that earlier launches are done with. Fresh memory from the system would cost more than the checking.
#[derive(Default)]
pub struct PagePool(Mutex<Vec<SharedPage>>);

pub struct GlobalShadow {
    shards: [Mutex<FxHashMap<u64, SharedPage>>; SHARDS],
    pool: Arc<PagePool>,
}

impl GlobalShadow {
    pub fn new(pool: Arc<PagePool>) -> Self {
        Self { shards: std::array::from_fn(|_| Mutex::default()), pool }
    }

    #[inline(never)]
    fn page(&self, number: u64) -> SharedPage {
        let mut shard = self.shards[number as usize % SHARDS].lock();
        shard.entry(number).or_insert_with(|| self.pool.0.lock().pop().unwrap_or_default()).clone()
    }

    /// Ends the launch. Returns what it touched, by buffer.
    pub fn finish(&self, buffers: &Buffers, sites: &Arc<dyn Sites>) -> Vec<(Arc<Buffer>, Footprint)> {
        let mut pages: Vec<_> = self.shards.iter().flat_map(|shard| std::mem::take(&mut *shard.lock())).collect();
        pages.sort_unstable_by_key(|&(number, _)| number);
        let mut footprints: FxHashMap<(u64, bool), (Arc<Buffer>, Footprint)> = FxHashMap::default();
        let mut current: Option<Arc<Buffer>> = None;
        for (number, page) in &pages {
            let mut page = page.lock();
            for (mode, early) in Mode::ALL.into_iter().flat_map(|mode| [(mode, false), (mode, true)]) {
                for (addresses, site) in page.runs(number * Page::BYTES, mode, early) {
                    current = current
                        .filter(|buffer| buffer.holds(addresses.start))
                        .or_else(|| buffers.holding(addresses.start));
                    let Some(buffer) = &current else { continue };
                    let new = || (buffer.clone(), Footprint::of_kernel(sites.clone(), early));
                    footprints.entry((buffer.start(), early)).or_insert_with(new).1.add(mode, addresses, site);
                }
            }
            page.runs.clear();
            page.has_cells = false;
            page.cells.clear();
            for words in &mut page.touched {
                words.clear();
            }
        }
        self.pool.0.lock().extend(pages.into_iter().rev().map(|(_, page)| page));
        footprints.into_values().collect()
    }
}

pub struct PageCache([Option<(u64, SharedPage)>; CACHED_PAGES]);

impl Default for PageCache {
    fn default() -> Self {
        Self([const { None }; CACHED_PAGES])
    }
}

impl PageCache {
    #[inline]
    pub fn page(&mut self, shadow: &GlobalShadow, address: u64) -> &Mutex<Page> {
        let number = address / Page::BYTES;
        // Rows of a matrix are often a power of two apart.
        let hash = number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHED_PAGES.ilog2());
        let slot = &mut self.0[hash as usize];
        slot.take_if(|(cached, _)| *cached != number);
        &slot.get_or_insert_with(|| (number, shadow.page(number))).1
    }
}
