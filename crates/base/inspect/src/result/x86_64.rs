//! x86-64, with the System V calling convention.

use iced_x86::{Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, Register};

use super::instruction::{Flow, Instruction, Machine, Registers};

const RAX: Registers = 1 << 0;
const RDX: Registers = 1 << 2;
const R10: Registers = 1 << 10;
const R11: Registers = 1 << 11;

pub(super) static MACHINE: Machine =
    Machine { result: RAX, returned: RAX | RDX, passed_on: !(RAX | R10 | R11), decode };

/// Any part of a register stands for all of it: no compiler writes to one part while another is in use.
fn bit(register: Register) -> Registers {
    if register.is_gpr() { 1 << register.full_register().number() } else { 0 }
}

fn decode(bytes: &[u8; 16], address: u64) -> Option<Instruction> {
    let decoded = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
    if decoded.is_invalid() {
        return None;
    }
    let mut reads = 0;
    let mut writes = 0;
    for used in InstructionInfoFactory::new().info(&decoded).used_registers() {
        match used.access() {
            OpAccess::None | OpAccess::NoMemAccess => {}
            OpAccess::Write => writes |= bit(used.register()),
            _ => reads |= bit(used.register()),
        }
    }
    let target = decoded.near_branch_target();
    let flow = match decoded.flow_control() {
        FlowControl::Next => Flow::Next,
        FlowControl::UnconditionalBranch => Flow::Jump(target),
        FlowControl::ConditionalBranch => Flow::Branch(target),
        FlowControl::Call if decoded.is_call_near() => Flow::Call(Some(target)),
        FlowControl::IndirectCall => Flow::Call(None),
        FlowControl::IndirectBranch if decoded.is_ip_rel_memory_operand() => Flow::JumpToImport,
        FlowControl::Return => Flow::Return,
        FlowControl::Exception => Flow::Trap,
        _ => Flow::Unknown,
    };
    let is_move =
        decoded.mnemonic() == Mnemonic::Mov && decoded.op0_register().is_gpr() && decoded.op1_register().is_gpr();
    Some(Instruction { reads, writes, is_move, flow, next: decoded.next_ip() })
}
