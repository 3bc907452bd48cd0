//! What the walk needs to know of a machine and of its instructions.

/// A bit for each general-purpose register.
pub(super) type Registers = u32;

pub(super) struct Machine {
    /// Where a function leaves an integer result.
    pub(super) result: Registers,
    /// Those that may hold any part of a result.
    pub(super) returned: Registers,
    /// Those that hold arguments, and those that a callee must preserve.
    pub(super) passed_on: Registers,
    /// The instruction at the start of these bytes, which lie at this address.
    pub(super) decode: fn(&[u8; 16], u64) -> Option<Instruction>,
}

pub(super) struct Instruction {
    /// May name too many.
    pub(super) reads: Registers,
    /// May name too few.
    pub(super) writes: Registers,
    /// Whether it only copies the register that it reads to the one that it writes.
    pub(super) is_move: bool,
    pub(super) flow: Flow,
    /// The address after it.
    pub(super) next: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Flow {
    Next,
    Jump(u64),
    Branch(u64),
    /// With the callee, if the instruction names it.
    Call(Option<u64>),
    /// A jump through a slot that the loader fills.
    #[cfg_attr(target_arch = "aarch64", expect(dead_code, reason = "there such a jump takes several instructions"))]
    JumpToImport,
    Return,
    Trap,
    Unknown,
}
