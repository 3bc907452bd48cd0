//! L'Ecuyer's MRG32k3a, in cuRAND's order: results come in turn from subsequences that are 2^76 apart.

use std::{array, iter};

const SPACING_BITS: u32 = 76;
const SUBSEQUENCES: usize = 81920;
const LEGACY_SUBSEQUENCES: usize = 4096;
const MODULI: [u64; 2] = [4_294_967_087, 4_294_944_443];

/// One step of each of the two recurrences.
const STEPS: [Jump; 2] = [
    Jump { rows: [[0, 1, 0], [0, 0, 1], [MODULI[0] - 810_728, 1_403_580, 0]], modulus: MODULI[0] },
    Jump { rows: [[0, 1, 0], [0, 0, 1], [MODULI[1] - 1_370_589, 0, 527_612]], modulus: MODULI[1] },
];

/// The last three values of a recurrence.
type Recent = [u64; 3];

/// Some number of steps, as a matrix.
#[derive(Clone, Copy)]
struct Jump {
    rows: [Recent; 3],
    modulus: u64,
}

impl Jump {
    fn dot(&self, row: Recent, column: Recent) -> u64 {
        (0..3).map(|index| row[index] * column[index] % self.modulus).sum::<u64>() % self.modulus
    }

    fn apply(&self, recent: Recent) -> Recent {
        self.rows.map(|row| self.dot(row, recent))
    }

    fn doubled(self) -> Self {
        let column = |index: usize| self.rows.map(|row| row[index]);
        Self { rows: self.rows.map(|row| array::from_fn(|index| self.dot(row, column(index)))), ..self }
    }

    fn repeat(mut self, times: u64, mut recent: Recent) -> Recent {
        for bit in 0..u64::BITS {
            if times >> bit & 1 == 1 {
                recent = self.apply(recent);
            }
            self = self.doubled();
        }
        recent
    }
}

pub struct Mrg {
    states: Vec<[Recent; 2]>,
    turn: usize,
}

impl Mrg {
    pub fn new(seed: u64, offset: u64, is_legacy: bool) -> Self {
        let count = if is_legacy { LEGACY_SUBSEQUENCES } else { SUBSEQUENCES };
        let halves = [seed as u32 ^ 0x5555_5555, (seed >> 32) as u32 ^ 0xaaaa_aaaa];
        let factors = if seed == 0 { [1; 2] } else { halves.map(u64::from) };
        let first = array::from_fn(|which| {
            let seeded = array::from_fn(|index| 12345 * factors[(which + index) % 2] % MODULI[which]);
            STEPS[which].repeat(offset / count as u64, seeded)
        });
        let spacings = STEPS.map(|step| (0..SPACING_BITS).fold(step, |jump, _| jump.doubled()));
        let next = |state: &[Recent; 2]| Some(array::from_fn(|which| spacings[which].apply(state[which])));
        let mut generator = Self { states: iter::successors(Some(first), next).take(count).collect(), turn: 0 };
        for _ in 0..offset % count as u64 {
            generator.values::<1>();
        }
        generator
    }

    /// Consecutive values of the subsequence whose turn it is, from 1 to the first modulus.
    fn values<const N: usize>(&mut self) -> [f64; N] {
        let turn = self.turn;
        self.turn = (turn + 1) % self.states.len();
        let state = &mut self.states[turn];
        array::from_fn(|_| {
            *state = array::from_fn(|which| STEPS[which].apply(state[which]));
            let [first, second] = state.map(|recent| recent[2]);
            (if first > second { first - second } else { first + MODULI[0] - second }) as f64
        })
    }

    pub fn draw<const N: usize>(&mut self) -> [u32; N] {
        /// Stretches the values over all 32 bits.
        const STRETCH: f64 = 1.000_000_048_662;
        self.values().map(|value| (value * STRETCH) as u32)
    }

    pub fn units<const N: usize>(&mut self) -> [f64; N] {
        self.values().map(|value| value * (1.0 / MODULI[0] as f64))
    }
}
