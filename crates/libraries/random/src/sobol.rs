//! Sobol's quasirandom sequence, with the direction numbers of Joe and Kuo.

use ::sobol::params::JoeKuoD6;

use crate::philox::Philox;

pub const MAX_DIMENSIONS: usize = 20_000;

/// The direction vectors of the first dimensions. Those for 32 bits are the upper halves of the first 32.
pub fn directions(dimensions: usize) -> Vec<[u64; 64]> {
    let table = match dimensions {
        ..=100 => JoeKuoD6::minimal(),
        101..=1000 => JoeKuoD6::standard(),
        _ => JoeKuoD6::extended(),
    };
    let of_polynomial = |coefficients: u32, initial: &[u32]| {
        let mut vectors = [0_u64; 64];
        let degree = initial.len();
        for bit in 0..64 {
            let term = |lag: usize| vectors[bit - lag] * u64::from(coefficients >> (degree - 1 - lag) & 1);
            vectors[bit] = match initial.get(bit) {
                Some(&number) => u64::from(number) << (63 - bit),
                None => (1..degree)
                    .fold(vectors[bit - degree] ^ vectors[bit - degree] >> degree, |sum, lag| sum ^ term(lag)),
            };
        }
        vectors
    };
    let others = table.dim_params.iter().map(|dimension| of_polynomial(dimension.a, &dimension.m));
    std::iter::once(of_polynomial(0, &[1; 64])).chain(others).take(dimensions).collect()
}

/// What a scrambled sequence adds to every point of each dimension, bit by bit. That keeps the points evenly spread.
pub fn scramble_constants() -> impl Iterator<Item = u64> {
    let mut bits = Philox::new(0, 0);
    std::iter::repeat_with(move || bits.draw::<2>()).map(|[low, high]| u64::from(high) << 32 | u64::from(low))
}

pub(crate) struct Sequence {
    /// The direction vectors and the first point of each.
    dimensions: Vec<([u64; 64], u64)>,
    is_wide: bool,
    place: u64,
}

impl Sequence {
    pub fn new(dimensions: usize, is_wide: bool, is_scrambled: bool, offset: u64) -> Self {
        let origins = scramble_constants().map(|constant| if is_scrambled { constant } else { 0 });
        Self { dimensions: directions(dimensions).into_iter().zip(origins).collect(), is_wide, place: offset }
    }

    pub fn is_wide(&self) -> bool {
        self.is_wide
    }

    /// Gives each dimension an equal part of `values`. Points follow the Gray code, so each differs by one vector.
    pub fn fill<T>(&mut self, values: &mut [T], convert: impl Fn(u64) -> T) {
        let count = values.len() / self.dimensions.len();
        let mask = if self.is_wide { u64::MAX } else { u64::MAX << 32 };
        for (values, (vectors, origin)) in values.chunks_mut(count.max(1)).zip(&self.dimensions) {
            let code = self.place ^ self.place >> 1;
            let mut point = (0..64).filter(|bit| code >> bit & 1 == 1).fold(*origin, |point, bit| point ^ vectors[bit]);
            for (index, value) in values.iter_mut().enumerate() {
                *value = convert(point & mask);
                point ^= vectors[self.place.wrapping_add(index as u64).trailing_ones().min(63) as usize];
            }
        }
        self.place = self.place.wrapping_add(count as u64);
    }
}
