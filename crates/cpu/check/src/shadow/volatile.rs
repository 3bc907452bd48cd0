//! Conflicts between volatile accesses, which are races unless some thread polls the location.
//!
//! The poll may come after the conflict, so the verdict waits for the end of the launch.

use rustc_hash::{FxHashMap, FxHashSet};
use softwarp_ir::Space;

use super::cells::Conflict;

/// The most conflicts that are kept for one pair of sites.
const MAX_SUSPECTS: usize = 32;

/// With more polled words than this, all count as polled.
const MAX_POLLED: usize = 1 << 20;

/// A word of global memory, or the same word of every block's shared memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PolledWord(Space, u64);

impl PolledWord {
    pub fn at(space: Space, address: u64) -> Self {
        Self(space, address / 4)
    }
}

#[derive(Default)]
pub struct VolatileConflicts {
    polled: FxHashSet<PolledWord>,
    suspects: FxHashMap<[u32; 2], Vec<(Space, Conflict)>>,
}

impl VolatileConflicts {
    pub fn note_poll(&mut self, word: PolledWord) {
        if self.polled.len() < MAX_POLLED {
            self.polled.insert(word);
        }
    }

    pub fn suspect(&mut self, sites: [u32; 2], space: Space, conflict: Conflict) {
        let suspects = self.suspects.entry(sites).or_default();
        if suspects.len() < MAX_SUSPECTS && !self.polled.contains(&PolledWord::at(space, conflict.address)) {
            suspects.push((space, conflict));
        }
    }

    pub fn into_races(self) -> impl Iterator<Item = (Space, Conflict)> {
        let Self { polled, suspects } = self;
        suspects.into_values().flatten().filter(move |(space, conflict)| {
            polled.len() < MAX_POLLED && !polled.contains(&PolledWord::at(*space, conflict.address))
        })
    }
}
