//! What a program has said about its managed memory. There is only one memory here, so it is merely remembered.

use std::collections::BTreeMap;
use std::ops::Range;

const PAGE: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Device(u32),
    Host,
}

/// The state of a page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Advice {
    pub read_mostly: bool,
    pub preferred: Option<Location>,
    pub last_prefetch: Option<Location>,
    /// The [`Location::bit`] of each.
    pub accessed_by: u32,
}

impl Location {
    pub fn bit(self) -> u32 {
        match self {
            Self::Device(ordinal) => 1 << ordinal,
            Self::Host => 1 << 31,
        }
    }
}

/// The advice from each key up to the next.
#[derive(Default)]
pub struct AdviceMap(BTreeMap<u64, Advice>);

impl AdviceMap {
    fn at(&self, address: u64) -> Advice {
        self.0.range(..=address).next_back().map(|(_, &advice)| advice).unwrap_or_default()
    }

    /// Changes the advice for the pages that `range` touches.
    pub fn advise(&mut self, range: Range<u64>, change: impl Fn(&mut Advice)) {
        let start = range.start / PAGE * PAGE;
        let end = range.end.next_multiple_of(PAGE);
        for boundary in [start, end] {
            let advice = self.at(boundary);
            self.0.insert(boundary, advice);
        }
        for (_, advice) in self.0.range_mut(start..end) {
            change(advice);
        }
    }

    /// What all the pages of `range` have in common.
    pub fn advice(&self, range: Range<u64>) -> Advice {
        let same = |first: Option<Location>, second| first.filter(|_| first == second);
        self.0.range(range.clone()).fold(self.at(range.start), |common, (_, page)| Advice {
            read_mostly: common.read_mostly && page.read_mostly,
            preferred: same(common.preferred, page.preferred),
            last_prefetch: same(common.last_prefetch, page.last_prefetch),
            accessed_by: common.accessed_by & page.accessed_by,
        })
    }
}
