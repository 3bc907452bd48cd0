//! The registers of one call, as one path sees them.

use softwarp_semantics::{ALL_LANES, LaneMask, Lanes, each_lane};

use crate::code::{Jump, Operand, Register};

pub struct Registers<'a> {
    pub own: &'a mut [Lanes],
    pub constants: &'a [Lanes],
    /// The lanes to write: all 32 if the path is the whole of its warp, since that is faster.
    pub written: LaneMask,
}

impl Registers<'_> {
    #[inline(always)]
    pub fn get(&self, operand: Operand) -> &Lanes {
        match operand {
            Operand::Register(register) => &self.own[register as usize],
            Operand::Constant(index) => &self.constants[index as usize],
        }
    }

    #[inline]
    pub fn set(&mut self, register: Register, values: &Lanes) {
        let target = &mut self.own[register as usize];
        match self.written {
            ALL_LANES => *target = *values,
            lanes => {
                for lane in each_lane(lanes) {
                    target[lane] = values[lane];
                }
            }
        }
    }

    pub fn fill(&mut self, register: Register, value: u64) {
        self.set(register, &[value; _]);
    }

    /// Sets a register to a function of each lane's operands.
    #[inline(always)]
    pub fn compute<const N: usize>(
        &mut self,
        register: Register,
        operands: [Operand; N],
        op: impl Fn([u64; N]) -> u64,
    ) {
        if self.written == ALL_LANES {
            let operands = operands.map(|operand| self.get(operand));
            let mut values = [0; _];
            for (lane, value) in values.iter_mut().enumerate() {
                *value = op(std::array::from_fn(|index| operands[index][lane]));
            }
            self.own[register as usize] = values;
        } else {
            for lane in each_lane(self.written) {
                self.own[register as usize][lane] = op(std::array::from_fn(|index| self.get(operands[index])[lane]));
            }
        }
    }

    #[inline]
    pub fn gather(&self, operands: &[Operand], values: &mut [Lanes]) {
        for (&operand, value) in operands.iter().zip(values) {
            *value = *self.get(operand);
        }
    }

    #[inline]
    pub fn scatter(&mut self, registers: &[Register], values: &[Lanes]) {
        for (&register, value) in registers.iter().zip(values) {
            self.set(register, value);
        }
    }

    /// Gives the target of a jump its parameters.
    #[inline]
    pub fn pass(&mut self, jump: &Jump, scratch: &mut [Lanes]) {
        if jump.overlaps {
            self.gather(&jump.moves.args, scratch);
            self.scatter(&jump.moves.results, scratch);
        } else {
            for (&from, &to) in jump.moves.args.iter().zip(&jump.moves.results) {
                self.compute(to, [from], |[value]| value);
            }
        }
    }
}
