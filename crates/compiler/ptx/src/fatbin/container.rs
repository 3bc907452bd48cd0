//! The fat binary: a header, then entries that each hold PTX or a cubin for one architecture.

use std::borrow::Cow;
use std::io::Read;

use super::{Error, Result, elf, end_of, field, slice};
use crate::limits::MAX_MODULE_BYTES;

pub(super) const MAGIC: &[u8] = &0xba55_ed50u32.to_le_bytes();
pub(super) const HEADER_SIZE: usize = 16;

const KIND_PTX: usize = 1;
const KIND_CUBIN: usize = 2;

const FLAG_LZ4: usize = 0x2000;
const FLAG_ZSTD: usize = 0x8000;
/// The code is for `sm_90a` or the like, and runs on that architecture alone.
const FLAG_SPECIFIC: usize = 0x10_0000;

/// LZ4 cannot expand its input more than this.
const LZ4_MAX_RATIO: usize = 255;

struct Entry<'a> {
    kind: usize,
    architecture: u32,
    flags: usize,
    header: &'a [u8],
    payload: &'a [u8],
}

pub(super) fn len(header: &[u8]) -> Result<usize> {
    end_of(field(header, 6, 2)?, field(header, 8, 8)?)
}

pub(super) fn extract(image: &[u8], device: u32) -> Result<String> {
    let mut entries = entries(image)?;
    entries.sort_by_key(|entry| std::cmp::Reverse((entry.architecture, entry.is_specific())));
    let usable = |kind| entries.iter().filter(move |entry| entry.kind == kind && entry.runs_on(device));
    if let Some(entry) = usable(KIND_PTX).next() {
        return Ok(crate::decode(&entry.contents()?));
    }
    if let Some(text) = usable(KIND_CUBIN).next().and_then(|entry| elf::extract(&entry.contents().ok()?).ok()) {
        return Ok(text);
    }
    let newer = entries.iter().filter(|entry| entry.kind == KIND_PTX && entry.architecture > device);
    Err(newer.map(|entry| entry.architecture).min().map_or(Error::NoPtx, |oldest| Error::TooNew { oldest, device }))
}

fn entries(image: &[u8]) -> Result<Vec<Entry<'_>>> {
    let mut rest = slice(image, field(image, 6, 2)?, field(image, 8, 8)?)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let header = slice(rest, 0, field(rest, 4, 4)?)?;
        let payload = slice(rest, header.len(), field(header, 8, 8)?)?;
        let kind = field(header, 0, 2)?;
        let architecture = field(header, 28, 4)? as u32;
        let flags = field(header, 40, 8)?;
        entries.push(Entry { kind, architecture, flags, header, payload });
        rest = &rest[header.len() + payload.len()..];
    }
    Ok(entries)
}

impl<'a> Entry<'a> {
    fn is_specific(&self) -> bool {
        self.flags & FLAG_SPECIFIC != 0
    }

    fn runs_on(&self, device: u32) -> bool {
        self.architecture == device || self.architecture < device && !self.is_specific()
    }

    fn contents(&self) -> Result<Cow<'a, [u8]>> {
        if self.flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
            return Ok(self.payload.into());
        }
        let packed = slice(self.payload, 0, field(self.header, 16, 4)?)?;
        let size = field(self.header, 56, 8)?;
        if size > MAX_MODULE_BYTES {
            return Err(Error::TooLarge);
        }
        let contents = if self.flags & FLAG_ZSTD != 0 {
            unpack_zstd(packed, size)
        } else {
            lz4_flex::block::decompress(packed, size.min(packed.len() * LZ4_MAX_RATIO)).ok()
        };
        contents.map(Cow::Owned).ok_or(Error::Damaged("it cannot be decompressed"))
    }
}

/// `None` if the stream is invalid, or longer than `size`.
fn unpack_zstd(packed: &[u8], size: usize) -> Option<Vec<u8>> {
    let mut contents = Vec::new();
    ruzstd::decoding::StreamingDecoder::new(packed).ok()?.take(size as u64 + 1).read_to_end(&mut contents).ok()?;
    (contents.len() <= size).then_some(contents)
}
