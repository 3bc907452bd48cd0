//! What one worker has counted of a launch, and the sum of those.

use softwarp_profile::rules::{Memory, Request, Worst};
use softwarp_profile::work::{Line, Locality};
use softwarp_profile::{Counter, Counters};

use crate::locality::Sample;
use crate::pattern::Addresses;
use crate::plan::{Access, CountPlan};

#[derive(Default)]
pub struct Tally {
    /// The sums of `Op::Count`'s counters over the blocks.
    counts: Vec<u64>,
    /// What the requests of each line cost.
    lines: Vec<Option<Box<Requests>>>,
    pub sample: Sample,
}

#[derive(Default)]
struct Requests {
    counters: Counters,
    /// For each memory.
    worst: [Worst; 2],
}

impl Access {
    /// The request that it makes when its operand has these addresses.
    #[inline]
    pub fn request(&self, Addresses { memory, active, values }: Addresses<'_>) -> Request {
        let width = if memory == Memory::Shared { u32::MAX.into() } else { u64::MAX };
        let addresses = values.map(|base| base.wrapping_add(self.offset) & width);
        Request { memory, action: self.action, size: self.size, active, addresses }
    }
}

impl Tally {
    pub fn new(plan: &CountPlan) -> Self {
        let lines = plan.places.iter().map(|_| None).collect();
        Self { counts: vec![0; 2 * plan.blocks.len()], lines, sample: Sample::default() }
    }

    pub fn add_counts(&mut self, counts: &[u64]) {
        for (sum, count) in self.counts.iter_mut().zip(counts) {
            *sum += count;
        }
    }

    pub fn counters(&mut self, line: usize) -> &mut Counters {
        &mut self.lines[line].get_or_insert_default().counters
    }

    pub fn price(&mut self, line: usize, request: &Request, times: u64) {
        let requests = self.lines[line].get_or_insert_default();
        let cost = request.cost();
        request.count(cost, times, &mut requests.counters);
        requests.worst[request.memory as usize].offer(request, cost);
    }

    pub fn merge(&mut self, other: Self) {
        self.add_counts(&other.counts);
        self.sample.merge(other.sample);
        for (own, other) in self.lines.iter_mut().zip(other.lines) {
            let Some(other) = other else { continue };
            let own = own.get_or_insert_default();
            own.counters += &other.counters;
            for request in other.worst.into_iter().filter_map(Worst::into_request) {
                own.worst[request.memory as usize].offer(&request, request.cost());
            }
        }
    }

    /// The lines that did anything, and how far their addresses spread.
    pub fn finish(mut self, plan: &CountPlan) -> (Vec<Line>, Locality) {
        let counts = std::mem::take(&mut self.counts);
        let warps = |count: usize| counts[2 * count];
        let lanes = |count: usize| counts[2 * count + 1];
        for (count, terms) in plan.blocks.iter().enumerate().filter(|(count, _)| warps(*count) > 0) {
            for term in terms {
                self.counters(term.line)[term.counter] += term.per_warp * warps(count) + term.per_lane * lanes(count);
            }
        }
        for branch in plan.branches.iter().filter(|branch| warps(branch.before) > 0) {
            let splits = (warps(branch.sides[0]) + warps(branch.sides[1])).saturating_sub(warps(branch.before));
            self.counters(branch.line)[Counter::DivergentBranches] += splits;
        }

        let mut totals = Counters::default();
        for line in self.lines.iter().flatten() {
            totals += &line.counters;
        }
        let locality = self.sample.extrapolate(&totals, |line| self.lines[line].as_ref().map(|line| &line.counters));
        let lines = self.lines.into_iter().zip(&plan.places).filter_map(|(line, place)| {
            let Requests { counters, worst } = *line?;
            Some(Line {
                place: place.clone(),
                counters,
                worst: worst.into_iter().filter_map(Worst::into_request).collect(),
            })
        });
        (lines.collect(), locality)
    }
}
