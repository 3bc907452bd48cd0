//! What the host and a checking twin tell each other.

use softwarp_api_check::wording::Usage;

/// The twin's array of 64-bit counts of mistakes, by [`Record::slot`].
pub const COUNTS: &str = "softwarp_counts";

/// The records that a log holds.
pub const MAX_RECORDS: usize = 4096;

/// All that a twin is specialised for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TwinPlan {
    pub threads: u32,
    /// Enough for the number of any block of the grid.
    pub block_bits: u32,
    /// In blocks; all ones for a kernel that makes no use of its cluster.
    pub cluster: [u32; 3],
    pub storage: BlockStorage,
    /// The bytes before a kernel's shared variables that the system and cooperative groups use.
    pub reserved_shared: u32,
    pub static_shared: u32,
    pub dynamic_shared: u32,
    /// One for each of the survey's pointers.
    pub pointers: Vec<Binding>,
    pub shared_races: bool,
    pub shared_definedness: bool,
    pub local_definedness: bool,
    pub barriers: bool,
    pub masks: bool,
    pub divisions: bool,
}

/// Where each block keeps its state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum BlockStorage {
    #[default]
    Shared,
    /// In one of the slots of [`Arguments`].
    Global,
}

impl TwinPlan {
    pub fn checks_races(&self) -> bool {
        let has_cells =
            |binding: &Binding| matches!(binding, Binding::Buffer(shadows) if shadows.race_granule.is_some());
        self.shared_races || self.pointers.iter().any(has_cells)
    }

    pub fn is_clustered(&self) -> bool {
        self.cluster.iter().any(|&side| side > 1)
    }
}

/// What a pointer holds in a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binding {
    Buffer(Shadows),
    /// It may be valid, so an access is bad only if it lands in a red zone or in freed memory.
    Unknown,
    /// It points to no device memory, so an access is good only if it lands in an allocation.
    Stray,
}

/// What is kept about each part of a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shadows {
    /// The bytes that one cell of race stamps stands for.
    pub race_granule: Option<u32>,
    pub planes: [bool; 3],
    pub written: bool,
    pub footprint: bool,
}

/// The values of a twin's added parameter.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    /// Tells launches apart in the log; never 0.
    pub launch: u64,
    /// The device address of [`table_words`](crate::table_words).
    pub table: u64,
    /// See [`BlockLayout::has_flags`](super::BlockLayout::has_flags).
    pub flags: u64,
    /// For states in global memory: a zeroed 32-bit word for each slot and each block, and the slots. There must be as
    /// many as blocks can be resident.
    pub directory: u64,
    pub slot_count: u64,
    pub slots: u64,
    pub pointers: Vec<PointerArguments>,
}

/// A bitmap has one bit for each byte of the buffer.
#[derive(Clone, Copy, Debug, Default)]
pub struct PointerArguments {
    /// The bounds, which are narrower than the buffer if a pool has cut it up.
    pub start: u64,
    pub length: u64,
    /// The address of the first byte that has shadows.
    pub origin: u64,
    /// Zeroed, for each plane.
    pub cells: [u64; 3],
    pub written: u64,
    /// A bitmap for each mode.
    pub footprints: [u64; 4],
}

impl Arguments {
    pub fn words(&self) -> Vec<u64> {
        let mut words = vec![self.launch, self.table, self.flags, self.directory, self.slot_count, self.slots];
        for pointer in &self.pointers {
            words.extend([pointer.start, pointer.length, pointer.written]);
            words.extend(pointer.cells);
            words.extend(pointer.footprints);
            words.push(pointer.origin);
        }
        words
    }
}

/// A position in [`Arguments::words`].
#[derive(Clone, Copy)]
pub(super) enum Word {
    Flags,
    Directory,
    SlotCount,
    Slots,
    Pointer(usize, Field),
}

#[derive(Clone, Copy)]
pub(super) enum Field {
    Start,
    Length,
    Written,
    Cells(usize),
    Footprint(usize),
    Origin,
}

impl Word {
    pub(super) fn count(pointers: usize) -> usize {
        6 + 11 * pointers
    }

    pub(super) fn index(self) -> usize {
        match self {
            Self::Flags => 2,
            Self::Directory => 3,
            Self::SlotCount => 4,
            Self::Slots => 5,
            Self::Pointer(pointer, Field::Start) => Self::count(pointer),
            Self::Pointer(pointer, Field::Length) => Self::count(pointer) + 1,
            Self::Pointer(pointer, Field::Written) => Self::count(pointer) + 2,
            Self::Pointer(pointer, Field::Cells(plane)) => Self::count(pointer) + 3 + plane,
            Self::Pointer(pointer, Field::Footprint(mode)) => Self::count(pointer) + 6 + mode,
            Self::Pointer(pointer, Field::Origin) => Self::count(pointer) + 10,
        }
    }
}

/// What a twin has had to take on trust. These have the first slots of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TwinLimit {
    CounterFull,
    ValueHashed,
    OrderMerged,
    UnknownTensorMap,
    /// Two stores would have raced, had their values differed.
    SameValue,
}

impl TwinLimit {
    pub(super) const ALL: [Self; 5] =
        [Self::CounterFull, Self::ValueHashed, Self::OrderMerged, Self::UnknownTensorMap, Self::SameValue];
}

/// The first mistake of one class at one site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub launch: u64,
    pub slot: u32,
    pub block: [u32; 3],
    /// Numbered through the block.
    pub thread: u32,
    pub mistake: Mistake,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mistake {
    /// `start` and `length` are what it was checked against; both are 0 if that was nothing.
    Access {
        address: u64,
        start: u64,
        length: u64,
        size: u32,
    },
    /// In shared memory, `address` counts from the start of the site's array.
    Race {
        address: u64,
        other: Stamp,
    },
    /// A load through the read-only path meets a write.
    StaleLoad {
        address: u64,
        other: Stamp,
    },
    /// A bulk copy or a `wgmma` meets an ordinary store, with no proxy fence since.
    Unfenced {
        address: u64,
        other: Stamp,
    },
    /// It is none of the kernel's, and has no site.
    Limit(TwinLimit),
    /// A value that is undefined since the site `origin` reaches this one.
    Undefined {
        origin: u32,
        usage: Usage,
    },
    MissingLane {
        mask: u32,
    },
    /// Another thread waits at the barrier `other`.
    Divergence {
        other: u32,
        thread: u32,
    },
}

/// An earlier access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub site: u32,
    /// Both are numbered with x fastest.
    pub block: u32,
    pub thread: u32,
    pub in_flight: bool,
}

impl Mistake {
    pub(super) const ACCESS: u32 = 0;
    const RACE: u32 = 1;
    const STALE_LOAD: u32 = 2;
    const UNFENCED: u32 = 3;
    pub(super) const UNDEFINED: u32 = 4;
    pub(super) const MASK: u32 = 5;
    pub(super) const DIVERGENCE: u32 = 6;
    pub(super) const CLASSES: u32 = 7;

    pub(super) fn slot(site: u32, class: u32) -> u32 {
        TwinLimit::ALL.len() as u32 + site * Self::CLASSES + class
    }
}

impl Record {
    /// `support/log.cuh` has the layout. The first word, the launch, is written last.
    pub const WORDS: usize = 8;

    pub fn site(&self) -> usize {
        (self.slot.saturating_sub(Mistake::slot(0, 0)) / Mistake::CLASSES) as usize
    }

    pub fn decode([launch, place, xy, z, first, second, third, _]: [u64; Self::WORDS]) -> Self {
        let slot = place as u32;
        let thread = (place >> 32) as u32;
        let fourth = (z >> 32) as u32;
        let other =
            Stamp { site: (third >> 32) as u32, block: second as u32, thread: third as u32, in_flight: fourth != 0 };
        let mistake = match slot.checked_sub(Mistake::slot(0, 0)).map(|slot| slot % Mistake::CLASSES) {
            None => Mistake::Limit(TwinLimit::ALL[slot as usize]),
            Some(Mistake::ACCESS) => Mistake::Access { address: first, start: second, length: third, size: fourth },
            Some(Mistake::RACE) => Mistake::Race { address: first, other },
            Some(Mistake::STALE_LOAD) => Mistake::StaleLoad { address: first, other },
            Some(Mistake::UNFENCED) => Mistake::Unfenced { address: first, other },
            Some(Mistake::UNDEFINED) => {
                let usage = [Usage::Branch, Usage::Address, Usage::Atomic, Usage::Store][second as usize % 4];
                Mistake::Undefined { origin: origin_of_tag(first as u32), usage }
            }
            Some(Mistake::MASK) => Mistake::MissingLane { mask: first as u32 },
            Some(_) => Mistake::Divergence { other: (first >> 10) as u32, thread: first as u32 % 1024 },
        };
        Self { launch, slot, block: [xy as u32, (xy >> 32) as u32, z as u32], thread, mistake }
    }
}

/// The most accesses in a kernel whose races are checked. More would take the driver too long to compile.
pub const MAX_RACE_SITES: usize = 1 << 10;

/// The site that an undefined value came from. `defined.rs` gives the layout of a tag.
fn origin_of_tag(tag: u32) -> u32 {
    (tag >> 1).saturating_sub(1)
}
