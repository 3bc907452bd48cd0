//! Philox 4x32-10 (Salmon and others, 2011), in cuRAND's order: blocks of four words come in turn from 65536
//! subsequences.

use std::array;

const SUBSEQUENCES: u64 = 65536;
const ROUNDS: usize = 10;
const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

pub struct Philox {
    seed: u64,
    /// In words.
    place: u64,
    /// The one that holds `place`.
    block: [u32; 4],
}

fn block(seed: u64, index: u64) -> [u32; 4] {
    let step = index / SUBSEQUENCES;
    let subsequence = index % SUBSEQUENCES;
    let mut words = [step as u32, (step >> 32) as u32, subsequence as u32, 0];
    let mut key = [seed as u32, (seed >> 32) as u32];
    for _ in 0..ROUNDS {
        let left = MULTIPLIERS[0] * u64::from(words[0]);
        let right = MULTIPLIERS[1] * u64::from(words[2]);
        let left_high = (left >> 32) as u32;
        let right_high = (right >> 32) as u32;
        words = [right_high ^ words[1] ^ key[0], right as u32, left_high ^ words[3] ^ key[1], left as u32];
        key = array::from_fn(|half| key[half].wrapping_add(KEY_STEPS[half]));
    }
    words
}

impl Philox {
    pub fn new(seed: u64, offset: u64) -> Self {
        Self { seed, place: offset, block: block(seed, offset / 4) }
    }

    pub fn draw<const N: usize>(&mut self) -> [u32; N] {
        array::from_fn(|_| {
            let word = self.block[self.place as usize % 4];
            self.place = self.place.wrapping_add(1);
            if self.place.is_multiple_of(4) {
                self.block = block(self.seed, self.place / 4);
            }
            word
        })
    }
}
