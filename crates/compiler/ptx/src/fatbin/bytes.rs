//! Reading the fields of an image that may be damaged.

use super::error::{Error, Result};

pub(super) const TRUNCATED: Error = Error::Damaged("it ends before its headers say");

/// The little-endian number of `size` bytes at `offset`.
pub(super) fn field(bytes: &[u8], offset: usize, size: usize) -> Result<usize> {
    Ok(slice(bytes, offset, size)?.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
}

pub(super) fn slice(bytes: &[u8], offset: usize, size: usize) -> Result<&[u8]> {
    bytes.get(offset..).and_then(|rest| rest.get(..size)).ok_or(TRUNCATED)
}

/// Where a part of an image ends, if that is plausible.
pub(super) fn end_of(offset: usize, size: usize) -> Result<usize> {
    offset.checked_add(size).filter(|&end| end <= u32::MAX as usize).ok_or(Error::Damaged("a size is impossible"))
}
