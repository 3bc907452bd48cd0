//! Marsaglia's XORWOW, in cuRAND's default order: results come in turn from 4096 subsequences that are 2^67 apart.

use std::array;
use std::sync::LazyLock;

const SUBSEQUENCES: usize = 4096;
const SPACING_BITS: usize = 67;
const WEYL_STEP: u32 = 362_437;

/// The part of the state that changes linearly, as bits.
type Shift = [u32; 5];

/// Some number of steps: what they make of each bit of a [`Shift`].
#[derive(Clone)]
struct Jump(Vec<Shift>);

static TO_NEXT_SUBSEQUENCE: LazyLock<Jump> =
    LazyLock::new(|| (0..SPACING_BITS).fold(Jump::one(), |jump, _| jump.then(&jump)));

fn step([first, second, third, fourth, last]: Shift) -> Shift {
    let mixed = first ^ first >> 2;
    [second, third, fourth, last, last ^ last << 4 ^ mixed ^ mixed << 1]
}

impl Jump {
    fn one() -> Self {
        Self((0..160).map(|bit| step(array::from_fn(|word| u32::from(word == bit / 32) << (bit % 32)))).collect())
    }

    fn apply(&self, state: Shift) -> Shift {
        self.0.iter().enumerate().fold([0; 5], |sum, (bit, image)| {
            let mask = (state[bit / 32] >> (bit % 32) & 1).wrapping_neg();
            array::from_fn(|word| sum[word] ^ image[word] & mask)
        })
    }

    fn then(&self, next: &Self) -> Self {
        Self(self.0.iter().map(|&image| next.apply(image)).collect())
    }
}

fn skip(mut state: Shift, mut steps: u64) -> Shift {
    let mut jump = Jump::one();
    while steps > 0 {
        if steps % 2 == 1 {
            state = jump.apply(state);
        }
        jump = jump.then(&jump);
        steps /= 2;
    }
    state
}

pub struct Xorwow {
    /// Each with its Weyl counter.
    states: Vec<(Shift, u32)>,
    turn: usize,
}

impl Xorwow {
    pub fn new(seed: u64, offset: u64) -> Self {
        let low = (seed as u32 ^ 0xaad2_6b49).wrapping_mul(1_099_087_573);
        let high = ((seed >> 32) as u32 ^ 0xf7dc_efdd).wrapping_mul(2_591_861_531);
        let add = u32::wrapping_add;
        let first =
            [add(123_456_789, low), 362_436_069 ^ low, add(521_288_629, high), 88_675_123 ^ high, add(5_783_321, low)];
        let rounds = offset / SUBSEQUENCES as u64;
        let counter = add(add(6_615_241, add(low, high)), WEYL_STEP.wrapping_mul(rounds as u32));
        let shifts = std::iter::successors(Some(skip(first, rounds)), |&shift| Some(TO_NEXT_SUBSEQUENCE.apply(shift)));
        let mut generator = Self { states: shifts.take(SUBSEQUENCES).map(|shift| (shift, counter)).collect(), turn: 0 };
        for _ in 0..offset % SUBSEQUENCES as u64 {
            generator.draw::<1>();
        }
        generator
    }

    /// Consecutive words of the subsequence whose turn it is.
    pub fn draw<const N: usize>(&mut self) -> [u32; N] {
        let (shift, counter) = &mut self.states[self.turn];
        self.turn = (self.turn + 1) % SUBSEQUENCES;
        array::from_fn(|_| {
            *shift = step(*shift);
            *counter = counter.wrapping_add(WEYL_STEP);
            shift[4].wrapping_add(*counter)
        })
    }
}
