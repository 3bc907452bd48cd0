//! The source locations of one kernel, each kept once.

use rustc_hash::FxHashMap;
use softwarp_ir::{EntityVec, Loc, Location};
use softwarp_ptx::ast::Position;

use crate::routine::Routine;

pub(crate) struct Locations {
    locations: EntityVec<Loc, Location>,
    known: FxHashMap<Location, Loc>,
    files: Vec<String>,
    /// The place in `files` of each module's numbered files.
    file_numbers: FxHashMap<(usize, u32), Option<u32>>,
}

impl Default for Locations {
    fn default() -> Self {
        let locations = vec![Location::default()].into();
        Self { locations, known: FxHashMap::default(), files: Vec::new(), file_numbers: FxHashMap::default() }
    }
}

impl Locations {
    /// For code without line information.
    pub const UNKNOWN: Loc = Loc(0);

    pub fn add(&mut self, routine: &Routine, position: Position, inlined_at: Option<Loc>) -> Loc {
        let file = *self.file_numbers.entry((routine.module_index, position.file)).or_insert_with(|| {
            let path = routine.module.file(position.file)?;
            Some(self.files.iter().position(|known| known == path).unwrap_or_else(|| {
                self.files.push(path.to_owned());
                self.files.len() - 1
            }) as u32)
        });
        let location = Location { file, line: position.line, column: position.column, inlined_at };
        *self.known.entry(location).or_insert_with_key(|location| self.locations.push(location.clone()))
    }

    pub fn finish(self) -> (EntityVec<Loc, Location>, Vec<String>) {
        (self.locations, self.files)
    }
}
