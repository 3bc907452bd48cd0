//! A set of free ranges of addresses, which hands out the tightest fit.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

#[derive(Debug, Default)]
pub struct Ranges {
    /// The size of each range, by its start.
    by_start: BTreeMap<u64, u64>,
    /// Each range as (size, start).
    by_size: BTreeSet<(u64, u64)>,
}

impl Ranges {
    /// Takes `size` bytes at a multiple of `align` out of the set.
    pub fn take(&mut self, size: u64, align: u64) -> Option<u64> {
        let (range, address) = self.by_size.range((size, 0)..).find_map(|&(length, start)| {
            let address = start.checked_next_multiple_of(align)?;
            (address - start <= length - size).then_some((start..start + length, address))
        })?;
        self.remove(range.clone());
        self.insert(range.start..address);
        self.insert(address + size..range.end);
        Some(address)
    }

    /// Puts a range into the set, and returns the whole free range that it has become part of.
    pub fn give(&mut self, mut range: Range<u64>) -> Range<u64> {
        if let Some((&start, &size)) = self.by_start.range(..range.start).next_back()
            && start + size == range.start
        {
            self.remove(start..range.start);
            range.start = start;
        }
        if let Some(&size) = self.by_start.get(&range.end) {
            self.remove(range.end..range.end + size);
            range.end += size;
        }
        self.insert(range.clone());
        range
    }

    /// Removes a whole free range, as [`give`](Self::give) returned it.
    pub fn remove(&mut self, range: Range<u64>) {
        self.by_start.remove(&range.start);
        self.by_size.remove(&(range.end - range.start, range.start));
    }

    fn insert(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.by_start.insert(range.start, range.end - range.start);
            self.by_size.insert((range.end - range.start, range.start));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_merge_and_the_tightest_fit_wins() {
        let mut ranges = Ranges::default();
        ranges.give(100..200);
        assert_eq!([ranges.take(10, 1), ranges.take(10, 64), ranges.take(70, 1)], [Some(100), Some(128), None]);
        assert_eq!(ranges.take(18, 1), Some(110));
        assert_eq!(ranges.give(100..110), 100..110);
        assert_eq!(ranges.give(128..138), 128..200);
        assert_eq!(ranges.give(110..128), 100..200);
    }
}
