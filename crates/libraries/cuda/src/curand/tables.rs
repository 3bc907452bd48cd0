//! The tables that programs give to the quasirandom generators of cuRAND's device API, and the library's version.

use std::array;
use std::sync::LazyLock;

use softwarp_device::ensure;
use softwarp_random::sobol::{self, MAX_DIMENSIONS};

use super::status::{Result, Status};
use crate::abi::Out;

/// The major and minor version and the patch level of the cuRAND that is imitated.
const VERSION: [u32; 3] = [10, 4, 0];

static VECTORS_64: LazyLock<Vec<[u64; 64]>> = LazyLock::new(|| sobol::directions(MAX_DIMENSIONS));
static VECTORS_32: LazyLock<Vec<[u32; 32]>> =
    LazyLock::new(|| VECTORS_64.iter().map(|vectors| array::from_fn(|bit| upper_half(&vectors[bit]))).collect());
static CONSTANTS_64: LazyLock<Vec<u64>> = LazyLock::new(|| sobol::scramble_constants().take(MAX_DIMENSIONS).collect());
static CONSTANTS_32: LazyLock<Vec<u32>> = LazyLock::new(|| CONSTANTS_64.iter().map(upper_half).collect());

fn upper_half(bits: &u64) -> u32 {
    (bits >> 32) as u32
}

library_api!(
    /// The scrambled set is the plain one: softwarp scrambles by the constants alone, which are its own.
    fn curandGetDirectionVectors32(vectors: Out<*const [u32; 32]>, set: u32) -> Result<()> {
        ensure(matches!(set, 101 | 102), Status::OutOfRange)?;
        Ok(vectors.set(VECTORS_32.as_ptr())?)
    }

    fn curandGetDirectionVectors64(vectors: Out<*const [u64; 64]>, set: u32) -> Result<()> {
        ensure(matches!(set, 103 | 104), Status::OutOfRange)?;
        Ok(vectors.set(VECTORS_64.as_ptr())?)
    }

    fn curandGetScrambleConstants32(constants: Out<*const u32>) -> Result<()> {
        Ok(constants.set(CONSTANTS_32.as_ptr())?)
    }

    fn curandGetScrambleConstants64(constants: Out<*const u64>) -> Result<()> {
        Ok(constants.set(CONSTANTS_64.as_ptr())?)
    }

    fn curandGetVersion(version: Out<u32>) -> Result<()> {
        Ok(version.set(VERSION[0] * 1000 + VERSION[1] * 100 + VERSION[2])?)
    }

    fn curandGetProperty(part: u32, value: Out<u32>) -> Result<()> {
        Ok(value.set(*VERSION.get(part as usize).ok_or(Status::OutOfRange)?)?)
    }
);
