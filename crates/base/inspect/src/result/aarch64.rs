//! AArch64, by the groups of encodings in Arm's reference manual. Registers lie in the same fields throughout.
//!
//! The result's register is also the first argument's, so a result that is dropped just before a call without
//! arguments counts as used.

use super::instruction::{Flow, Instruction, Machine, Registers};

/// x9 to x17, which a call neither passes nor preserves.
const SCRATCH: Registers = 0x1ff << 9;

pub(super) static MACHINE: Machine = Machine { result: 1, returned: 0b11, passed_on: !SCRATCH, decode };

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn bits(self, lowest: u32, count: u32) -> u32 {
        self.0 >> lowest & ((1 << count) - 1)
    }

    fn has(self, bit: u32) -> bool {
        self.bits(bit, 1) == 1
    }

    fn matches(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }

    /// The register whose number starts at this bit. Number 31 is the stack pointer or zero.
    fn register(self, lowest: u32) -> Registers {
        (1 << self.bits(lowest, 5)) & !(1 << 31)
    }

    /// The target of a branch at `address`, whose signed field counts instructions.
    fn target(self, address: u64, lowest: u32, count: u32) -> u64 {
        let offset = (self.bits(lowest, count) << (32 - count)).cast_signed() >> (32 - count);
        address.wrapping_add_signed(4 * i64::from(offset))
    }
}

fn decode(bytes: &[u8; 16], address: u64) -> Option<Instruction> {
    let word = Word(u32::from_le_bytes(*bytes.first_chunk()?));
    let mut flow = Flow::Next;
    let (reads, writes) = match word.bits(25, 4) {
        0b1000 | 0b1001 => with_immediate(word),
        0b0101 | 0b1101 => with_registers(word),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => load_or_store(word),
        0b1010 | 0b1011 => {
            let reads;
            (reads, flow) = branch(word, address);
            (reads, 0)
        }
        // Floating point and vectors, of which a few take a general register as their first source.
        0b0111 | 0b1111 => (word.register(5), 0),
        _ => return None,
    };
    // `orr` with the zero register.
    let is_move = word.matches(0x7fe0_ffe0, 0x2a00_03e0);
    Some(Instruction { reads, writes, is_move, flow, next: address + 4 })
}

/// The registers that are read and written, here and below.
fn with_immediate(word: Word) -> (Registers, Registers) {
    let target = word.register(0);
    let reads = match (word.bits(23, 3), word.bits(29, 2)) {
        // `movk` keeps part of its target, and so does `bfm`.
        (0b101, 0b11) => target,
        (0b110, 0b01) => word.register(5) | target,
        // `adr`, `adrp`, `movz` and `movn`.
        (0b000 | 0b001 | 0b101, _) => 0,
        // `extr`
        (0b111, _) => word.register(5) | word.register(16),
        _ => word.register(5),
    };
    (reads, target)
}

fn with_registers(word: Word) -> (Registers, Registers) {
    let sources = word.register(5) | word.register(16);
    match word.bits(21, 8) {
        // A conditional comparison has flags in the target's place, and so may the group of additions with carry.
        0b1101_0010 | 0b1101_0000 => (sources, 0),
        // Multiply and add.
        0b1101_1000..=0b1101_1111 => (sources | word.register(10), word.register(0)),
        _ => (sources, word.register(0)),
    }
}

fn load_or_store(word: Word) -> (Registers, Registers) {
    let base = word.register(5);
    let is_vector = word.has(26);
    let (address, data, is_load) = match word.bits(27, 3) {
        0b101 => (base, word.register(0) | word.register(10), word.has(22)),
        0b111 => {
            let is_prefetch = word.bits(30, 2) == 0b11 && word.has(23);
            let has_second = !word.has(24) && word.has(21);
            let is_atomic = has_second && word.bits(10, 2) != 0b10;
            let index = if has_second { word.register(16) } else { 0 };
            (base | index, word.register(0), word.bits(22, 2) != 0 && !is_prefetch && !is_atomic)
        }
        // Exclusive, literal and structure accesses are taken to read whatever their fields could name.
        _ => return (base | word.register(0) | word.register(10) | word.register(16), 0),
    };
    match (is_vector, is_load) {
        (true, _) => (address, 0),
        (false, true) => (address, data),
        (false, false) => (address | data, 0),
    }
}

/// The registers that are read, and where control goes.
fn branch(word: Word, address: u64) -> (Registers, Flow) {
    if word.matches(0x7c00_0000, 0x1400_0000) {
        let target = word.target(address, 0, 26);
        (0, if word.has(31) { Flow::Call(Some(target)) } else { Flow::Jump(target) })
    } else if word.matches(0xff00_0000, 0x5400_0000) {
        (0, Flow::Branch(word.target(address, 5, 19)))
    } else if word.matches(0x7e00_0000, 0x3400_0000) {
        // `cbz` and `cbnz`
        (word.register(0), Flow::Branch(word.target(address, 5, 19)))
    } else if word.matches(0x7e00_0000, 0x3600_0000) {
        // `tbz` and `tbnz`
        (word.register(0), Flow::Branch(word.target(address, 5, 14)))
    } else if word.matches(0xffff_f000, 0xd65f_0000) {
        (0, Flow::Return)
    } else if word.matches(0xffff_fc1f, 0xd63f_0000) {
        (word.register(5), Flow::Call(None))
    } else if word.matches(0xffff_e01f, 0xd503_201f) {
        // Hints and barriers.
        (0, Flow::Next)
    } else if word.matches(0xffe0_001f, 0xd420_0000) {
        (0, Flow::Trap)
    } else {
        (0, Flow::Unknown)
    }
}
