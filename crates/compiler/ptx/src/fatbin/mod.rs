//! Finds the PTX in what a program hands to CUDA: a fat binary, a cubin, or the text itself.

mod container;
mod elf;

use crate::limits::MAX_MODULE_BYTES;

/// The architecture of the device that softwarp imitates.
pub const DEFAULT_ARCHITECTURE: u32 = 90;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "the program holds machine code for GPUs but no PTX; rebuild it with `softwarp nvcc`, \
         or add `-gencode=arch=compute_90,code=compute_90`"
    )]
    NoPtx,
    #[error(
        "the program's PTX is for compute_{oldest} or later, and the device is sm_{device}; \
         rebuild it with `-gencode=arch=compute_{device},code=compute_{device}`"
    )]
    TooNew { oldest: u32, device: u32 },
    #[error("the GPU code in the program is damaged: {0}")]
    Damaged(&'static str),
    #[error("the GPU code in the program is larger than the limit of {MAX_MODULE_BYTES} bytes")]
    TooLarge,
}

type Result<T> = std::result::Result<T, Error>;

const TRUNCATED: Error = Error::Damaged("it ends before its headers say");

/// The PTX that suits the default architecture best. This decompresses, so call it only when the text is needed.
pub fn extract(image: &[u8]) -> Result<String> {
    extract_for(image, DEFAULT_ARCHITECTURE)
}

/// The newest PTX that a device of this architecture can run.
pub fn extract_for(image: &[u8], architecture: u32) -> Result<String> {
    if image.starts_with(container::MAGIC) {
        container::extract(image, architecture)
    } else if image.starts_with(elf::MAGIC) {
        elf::extract(image)
    } else if image.len() > MAX_MODULE_BYTES {
        Err(Error::TooLarge)
    } else {
        Ok(crate::decode(image))
    }
}

/// The length of an image of which only the start is known, or `None` for text, which ends at its first NUL.
/// `prefix(n)` gives the image's first `n` bytes; it is asked only for bytes that the headers so far have promised.
pub fn image_len<'a>(prefix: impl Fn(usize) -> &'a [u8]) -> Result<Option<usize>> {
    let starts_with = |magic: &[u8]| (1..=magic.len()).all(|length| prefix(length) == &magic[..length]);
    if starts_with(container::MAGIC) {
        container::len(prefix(container::HEADER_SIZE)).map(Some)
    } else if starts_with(elf::MAGIC) {
        elf::len(prefix).map(Some)
    } else {
        Ok(None)
    }
}

/// The little-endian number of `size` bytes at `offset`.
fn field(bytes: &[u8], offset: usize, size: usize) -> Result<usize> {
    Ok(slice(bytes, offset, size)?.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
}

fn slice(bytes: &[u8], offset: usize, size: usize) -> Result<&[u8]> {
    bytes.get(offset..).and_then(|rest| rest.get(..size)).ok_or(TRUNCATED)
}

/// Where a part of an image ends, if that is plausible.
fn end_of(offset: usize, size: usize) -> Result<usize> {
    offset.checked_add(size).filter(|&end| end <= u32::MAX as usize).ok_or(Error::Damaged("a size is impossible"))
}
