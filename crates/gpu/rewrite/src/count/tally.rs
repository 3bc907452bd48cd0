//! Where a counting twin keeps its counts, and what they add up to.
//!
//! Its memory starts as zeros. It holds an example for each meter, and then the copies of the counters. A counter is a
//! word of two 32-bit halves.

use softwarp_profile::Counter;
use softwarp_profile::instruction::Class;
use softwarp_profile::rules::{self, Action, Memory, Request, Totals, WARP_SIZE};
use softwarp_profile::work::{Line, Place};

use crate::access::{CHUNK_BYTES, Space};

/// One for each scheduler of a large card.
const MAX_COPIES: usize = 512;

/// A large kernel has fewer copies, so that reading them stays cheap.
const MAX_WORDS: usize = 1 << 17;

#[derive(Default)]
pub struct Layout {
    /// Where the kernel's code starts.
    pub start: Option<Place>,
    places: Vec<Option<Place>>,
    words: usize,
    pub(super) meters: Vec<Meter>,
    /// A line, the counter of the warps and lanes that get there, and what each adds.
    pub(super) terms: Vec<(usize, usize, TallyTerm)>,
}

pub(super) enum TallyTerm {
    Instruction(Class),
    Divergence,
    /// With the number of its meter.
    Request(usize),
    /// Its counter has copies and their 16-byte chunks.
    BulkCopy {
        stores: bool,
        is_linear: bool,
    },
    /// Each warp reads so many bytes of the operands of a `wgmma`, without conflicts.
    Product {
        bytes: u32,
    },
    /// An access to local or constant memory.
    Private {
        space: Space,
        action: Action,
        size: u32,
    },
}

/// Three counters for the cost of requests: the units beyond the first and beyond the ideal; the lines and the passes
/// through the cache beyond the first; and the collisions.
pub(super) struct Meter {
    pub word: usize,
    pub memory: Memory,
    pub action: Action,
    pub size: u32,
}

impl Meter {
    pub const WORDS: usize = 3;

    /// Its rank and its lanes, and the address of each lane.
    pub const EXAMPLE_WORDS: usize = 1 + WARP_SIZE;

    fn totals(&self, [requests, lanes]: [u64; 2], sums: &[[u64; 2]]) -> Totals {
        let [units, excess] = sums[self.word];
        let [lines, passes] = sums[self.word + 1];
        let [collisions, _] = sums[self.word + 2];
        Totals {
            requests,
            bytes: lanes * u64::from(self.size),
            units: requests + units,
            ideal: (requests + units).saturating_sub(excess),
            lines: requests + lines,
            cache_wavefronts: requests + passes,
            collisions,
        }
    }

    fn example(&self, words: &[u64]) -> Option<Request> {
        let (&head, addresses) = words.split_first()?;
        let active = (head >> 32) as u32;
        let addresses = addresses.try_into().ok()?;
        (active != 0).then_some(Request {
            memory: self.memory,
            action: self.action,
            size: self.size,
            active,
            addresses,
        })
    }
}

impl Layout {
    pub(super) const ARGUMENTS: usize = 3;

    /// The words of memory that a launch needs. Its [table](crate::table_words) follows them, and has a first word that
    /// is not 0 once a rehearsal has written outside its allocations.
    pub fn size(&self) -> usize {
        self.example_words() + self.copies() * self.stride()
    }

    /// The twin's added parameter, for memory at this address.
    pub fn arguments(&self, memory: u64) -> Vec<u64> {
        let choice = (self.copies() - 1) as u64 | (8 * self.stride() as u64) << 32;
        vec![memory + 8 * self.example_words() as u64, memory, choice]
    }

    /// The lines that did anything, from the memory of a launch that has ended.
    pub fn tally(&self, memory: &[u64]) -> Vec<Line> {
        let (examples, copies) = memory.split_at(self.example_words());
        let mut sums = vec![[0; 2]; self.words];
        for copy in copies.chunks(self.stride()) {
            for ([low, high], &word) in sums.iter_mut().zip(copy) {
                *low += word & u64::from(u32::MAX);
                *high += word >> 32;
            }
        }
        let mut lines: Vec<_> =
            self.places.iter().map(|place| Line { place: place.clone(), ..Line::default() }).collect();
        for (line, counter, term) in self.terms.iter().filter(|(_, counter, _)| sums[*counter][0] > 0) {
            let line = &mut lines[*line];
            let [warps, lanes] = sums[*counter];
            match *term {
                TallyTerm::Instruction(class) => class.count(warps, lanes, &mut line.counters),
                TallyTerm::Divergence => line.counters[Counter::DivergentBranches] += warps,
                TallyTerm::Request(number) => {
                    let meter = &self.meters[number];
                    rules::count(meter.memory, meter.action, meter.totals([warps, lanes], &sums), &mut line.counters);
                    let example = meter.example(&examples[number * Meter::EXAMPLE_WORDS..][..Meter::EXAMPLE_WORDS]);
                    example.inspect(|request| line.keep_if_worst(request));
                }
                TallyTerm::BulkCopy { stores, is_linear } => {
                    line.counters[Counter::LinearBulkCopies] += warps * u64::from(is_linear);
                    let counter = if stores { Counter::BulkStoreBytes } else { Counter::BulkLoadBytes };
                    line.counters[counter] += lanes * u64::from(CHUNK_BYTES);
                }
                TallyTerm::Product { bytes } => {
                    let wavefronts = warps * u64::from(bytes).div_ceil(rules::LINE_BYTES);
                    line.counters[Counter::SharedLoadRequests] += warps;
                    line.counters[Counter::SharedLoadWavefronts] += wavefronts;
                    line.counters[Counter::SharedLoadBytes] += wavefronts * rules::LINE_BYTES;
                }
                TallyTerm::Private { space: Space::Const, .. } => line.counters[Counter::ConstantLoadRequests] += warps,
                TallyTerm::Private { action, size, .. } => {
                    let [requests, bytes, lines] = rules::local_counters(action);
                    line.counters[lines] += warps * u64::from(size).div_ceil(rules::WORD_BYTES);
                    line.counters[requests] += warps;
                    line.counters[bytes] += lanes * u64::from(size);
                }
            }
        }
        lines.retain(|line| line.counters.nonzero().next().is_some());
        lines.sort_by(|a, b| a.place.cmp(&b.place));
        lines
    }

    pub(super) fn add_words(&mut self, count: usize) -> usize {
        self.words += count;
        self.words - count
    }

    pub(super) fn line(&mut self, place: Option<Place>) -> usize {
        self.places.iter().rposition(|known| *known == place).unwrap_or_else(|| {
            self.places.push(place);
            self.places.len() - 1
        })
    }

    fn example_words(&self) -> usize {
        (self.meters.len() * Meter::EXAMPLE_WORDS).next_multiple_of(16)
    }

    /// Each copy starts a line of the cache.
    fn stride(&self) -> usize {
        self.words.max(1).next_multiple_of(16)
    }

    fn copies(&self) -> usize {
        1 << (MAX_WORDS / self.stride()).clamp(1, MAX_COPIES).ilog2()
    }
}
