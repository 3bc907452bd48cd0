//! Whether a caller looks at the status that a function returns: a liveness analysis of its machine code.
//!
//! The walk starts at the return address, with the result in its register, and follows every path:
//!
//! - A move from one register to another copies the result, and any other write to a register ends that copy.
//! - Any other instruction that reads a copy *uses* the result. So does a call while a copy is in a register that
//!   holds an argument, or that calls preserve.
//! - A return with a copy in the result's register goes on at the next return address. That is how the wrappers in a
//!   header are seen through, and a function without a result that just leaves the register alone.
//! - A path ends when no copy is left.
//!
//! Whatever is not understood counts as a use, so that doubt raises no alarm: a jump through a register, which is how
//! libffi goes on, an unknown instruction, or too long a walk. A result that is stored is used, even if nothing loads it.

#[cfg(any(target_arch = "aarch64", test))]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

mod instruction;

use std::collections::HashSet;

use crate::ProcessMemory;
#[cfg(target_arch = "aarch64")]
use aarch64::MACHINE as HOST;
use instruction::{Flow, Instruction, Machine, Registers};
#[cfg(target_arch = "x86_64")]
use x86_64::MACHINE as HOST;

const MAX_STEPS: usize = 2000;

/// How far a callee is read to see whether it overwrites a register.
const MAX_CALLEE_STEPS: usize = 100;

/// `callers` are the return addresses of a call that is under way, innermost first.
pub fn is_result_used(callers: &[u64]) -> bool {
    ProcessMemory::open().map_or(true, |memory| Walk { machine: &HOST, memory }.finds_use(callers))
}

struct Walk {
    machine: &'static Machine,
    memory: ProcessMemory,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Position {
    address: u64,
    /// How many returns have been followed.
    depth: usize,
    copies: Registers,
}

impl Walk {
    fn finds_use(&self, callers: &[u64]) -> bool {
        let Some(&address) = callers.first() else { return true };
        let mut pending = vec![Position { address, depth: 0, copies: self.machine.result }];
        let mut seen = HashSet::new();
        while let Some(position) = pending.pop() {
            if position.copies == 0 || !seen.insert(position) {
                continue;
            }
            match self.successors(position, callers) {
                Some(successors) if seen.len() < MAX_STEPS => pending.extend(successors),
                _ => return true,
            }
        }
        false
    }

    /// `None` if the instruction at `position` uses the result.
    fn successors(&self, position: Position, callers: &[u64]) -> Option<Vec<Position>> {
        let Instruction { reads, writes, is_move, flow, next } = self.decode(position.address)?;
        let reads_copy = reads & position.copies != 0;
        if reads_copy && !is_move {
            return None;
        }
        let copies = if reads_copy { position.copies | writes } else { position.copies & !writes };
        let at = |address| Position { address, copies, ..position };
        match flow {
            Flow::Next => Some(vec![at(next)]),
            Flow::Jump(target) => Some(vec![at(target)]),
            Flow::Branch(target) => Some(vec![at(next), at(target)]),
            Flow::Call(_) | Flow::JumpToImport if copies & self.machine.passed_on != 0 => None,
            Flow::Call(Some(callee)) => Some(vec![Position { copies: self.left_alone(callee, copies), ..at(next) }]),
            Flow::Call(None) | Flow::JumpToImport | Flow::Trap => Some(Vec::new()),
            Flow::Return => {
                let depth = position.depth + 1;
                // A second copy beside the result is only what a move has left behind.
                let Machine { result, returned, .. } = *self.machine;
                let copies = if copies & result != 0 { result } else { copies & returned };
                Some(vec![Position { address: *callers.get(depth)?, depth, copies }])
            }
            Flow::Unknown => None,
        }
    }

    /// Those of `registers` that a function may never write. A compiler that has seen its body may keep a value there
    /// across the call, although the calling convention does not promise that. One path is enough to rule that out.
    fn left_alone(&self, mut address: u64, mut registers: Registers) -> Registers {
        for _ in 0..MAX_CALLEE_STEPS {
            let Some(instruction) = self.decode(address) else { break };
            registers &= !instruction.writes;
            address = match instruction.flow {
                Flow::Next | Flow::Branch(_) => instruction.next,
                Flow::Jump(target) | Flow::Call(Some(target)) => target,
                Flow::Call(None) | Flow::JumpToImport => return 0,
                Flow::Return | Flow::Trap | Flow::Unknown => break,
            };
        }
        registers
    }

    fn decode(&self, address: u64) -> Option<Instruction> {
        let mut bytes = [0; 16];
        self.memory.read(address, &mut bytes).then(|| (self.machine.decode)(&bytes, address)).flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `frames` are the code at each return address.
    fn is_used(machine: &'static Machine, frames: &[Vec<u8>]) -> bool {
        let padded: Vec<Vec<u8>> = frames.iter().map(|code| [code, &[0; 16][..]].concat()).collect();
        let callers: Vec<u64> = padded.iter().map(|code| code.as_ptr() as u64).collect();
        Walk { machine, memory: ProcessMemory::open().unwrap() }.finds_use(&callers)
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn on_x86_64() {
        const TEST: &[u8] = &[0x85, 0xc0]; // test eax, eax
        const ZERO: &[u8] = &[0x31, 0xc0]; // xor eax, eax
        const RETURN: &[u8] = &[0xc3];
        const CALL_IMPORT: &[u8] = &[0xff, 0x15, 0, 0, 0, 0];
        const TO_EDI: &[u8] = &[0x89, 0xc7]; // mov edi, eax
        const TO_EDX: &[u8] = &[0x89, 0xc2]; // mov edx, eax
        const FROM_EDX: &[u8] = &[0x89, 0xd0]; // mov eax, edx
        const STORE: &[u8] = &[0x89, 0x45, 0xfc]; // mov [rbp - 4], eax
        const PADDING: &[u8] = &[0x0f, 0x1f, 0x04, 0x00]; // nop [rax + rax]
        const SKIP_TWO_IF_ZERO: &[u8] = &[0x74, 2];
        const CALL_TWO_ON: &[u8] = &[0xe8, 2, 0, 0, 0];
        const JUMP_THROUGH_R10: &[u8] = &[0x41, 0xff, 0xe2];
        let used = |frames: &[&[&[u8]]]| is_used(&HOST, &frames.iter().map(|code| code.concat()).collect::<Vec<_>>());

        assert!(used(&[&[TEST]]));
        assert!(used(&[&[STORE]]));
        assert!(used(&[&[TO_EDI, CALL_IMPORT]]));
        assert!(used(&[&[JUMP_THROUGH_R10]]));
        assert!(used(&[&[SKIP_TWO_IF_ZERO, ZERO, TEST]]));
        assert!(used(&[&[TO_EDX, ZERO, FROM_EDX, RETURN], &[TEST]]));
        assert!(used(&[&[CALL_TWO_ON, TEST, RETURN]]));
        assert!(!used(&[&[CALL_TWO_ON, TEST, ZERO, RETURN]]));
        assert!(!used(&[&[PADDING, ZERO, TEST]]));
        assert!(!used(&[&[CALL_IMPORT, TEST]]));
        assert!(!used(&[&[TO_EDX, ZERO, FROM_EDX, RETURN], &[RETURN], &[CALL_IMPORT]]));
    }

    #[test]
    fn on_aarch64() {
        const TEST: u32 = 0x3400_0040; // cbz w0, +8
        const COMPARE: u32 = 0x7100_001f; // cmp w0, #0
        const ZERO: u32 = 0x5280_0000; // mov w0, #0
        const RETURN: u32 = 0xd65f_03c0;
        const CALL: u32 = 0x9400_0010; // bl +64
        const TO_W1: u32 = 0x2a00_03e1; // mov w1, w0
        const FROM_W1: u32 = 0x2a01_03e0; // mov w0, w1
        const STORE: u32 = 0xb900_1fe0; // str w0, [sp, #28]
        const LOAD: u32 = 0xf940_0fe0; // ldr x0, [sp, #24]
        const ADDRESS: u32 = 0x9100_43e0; // add x0, sp, #16
        const POP_FRAME: u32 = 0xa8c2_7bfd; // ldp x29, x30, [sp], #32
        const AUTHENTICATE: u32 = 0xd503_23bf; // autiasp
        const SKIP_ONE_IF_ZERO: u32 = 0x5400_0040; // b.eq +8
        const JUMP_THROUGH_X5: u32 = 0xd61f_00a0;
        let used = |frames: &[&[u32]]| {
            let bytes = |code: &&[u32]| code.iter().flat_map(|word| word.to_le_bytes()).collect();
            is_used(&aarch64::MACHINE, &frames.iter().map(bytes).collect::<Vec<_>>())
        };

        assert!(used(&[&[TEST]]));
        assert!(used(&[&[STORE]]));
        assert!(used(&[&[TO_W1, ZERO, CALL]]));
        assert!(used(&[&[JUMP_THROUGH_X5]]));
        assert!(used(&[&[SKIP_ONE_IF_ZERO, ZERO, COMPARE]]));
        assert!(used(&[&[TO_W1, ZERO, FROM_W1, POP_FRAME, RETURN], &[COMPARE]]));
        assert!(!used(&[&[LOAD, CALL]]));
        assert!(!used(&[&[ADDRESS, TEST]]));
        assert!(!used(&[&[TO_W1, ZERO, FROM_W1, POP_FRAME, AUTHENTICATE, RETURN], &[ZERO, RETURN]]));
    }
}
