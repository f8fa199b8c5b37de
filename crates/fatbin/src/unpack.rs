//! Unpacks an entry's payload.

use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;

use crate::layout::{Located, Payload};
use crate::{Compression, Malformed};

/// The most bytes that one image is unpacked to.
pub const MAX_UNPACKED: u64 = 1 << 30;

/// More than the zstd decoder allocates for itself.
const DECODER_MEMORY: usize = 1 << 20;

/// Why no copy of an image is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Damaged,
    TooLarge,
    OutOfMemory,
    /// The PTX has this word, which means something else at the lower version.
    ChangesMeaning(&'static str),
}

/// Unpacks the entries of one fatbin.
pub(crate) struct Unpacker<'a> {
    bytes: &'a [u8],
    /// The last concatenated payload, which serves several entries.
    shared: Option<(Payload, Vec<u8>)>,
}

impl<'a> Unpacker<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Unpacker { bytes, shared: None }
    }

    /// Adds the entry's code to the end of `out`.
    pub(crate) fn append(&mut self, located: &Located, out: &mut Vec<u8>) -> Result<(), Refusal> {
        let Located { payload, part, .. } = located;
        let packed = slice(self.bytes, &payload.range)?;
        let Some(part) = part else { return payload.append(packed, out) };
        let whole = match &mut self.shared {
            Some((known, whole)) if known == payload => whole,
            shared => {
                let mut whole = Vec::new();
                payload.append(packed, &mut whole)?;
                &mut shared.insert((payload.clone(), whole)).1
            }
        };
        extend(out, slice(whole, part)?)
    }
}

impl Located {
    pub(crate) fn unpacked_size(&self) -> u64 {
        self.part.as_ref().map_or(self.payload.unpacked_size, |part| part.end - part.start)
    }
}

impl Payload {
    /// Adds what `packed`, this payload's bytes, unpacks to.
    pub(crate) fn append(&self, packed: &[u8], out: &mut Vec<u8>) -> Result<(), Refusal> {
        if self.compression == Compression::None {
            return extend(out, packed);
        }
        let packed = slice(packed, &(0..self.compressed_size))?;
        let start = out.len();
        reserve(out, self.unpacked_size)?;
        out.resize(start + self.unpacked_size as usize, 0);
        let room = &mut out[start..];
        let written = match self.compression {
            Compression::Lz4 => lz4_flex::decompress_into(packed, room).ok(),
            Compression::Zstd => {
                // The decoder would abort where this fails.
                reserve(core::hint::black_box(&mut Vec::new()), DECODER_MEMORY as u64)?;
                zrip::decompress_to_slice(packed, room).ok()
            }
            Compression::None | Compression::Other => None,
        };
        if written == Some(room.len()) && !room.is_empty() { Ok(()) } else { Err(Refusal::Damaged) }
    }
}

pub(crate) fn slice<'a>(bytes: &'a [u8], range: &Range<u64>) -> Result<&'a [u8], Refusal> {
    bytes.get(range.start as usize..range.end as usize).ok_or(Refusal::Damaged)
}

pub(crate) fn reserve(out: &mut Vec<u8>, more: u64) -> Result<(), Refusal> {
    if more.saturating_add(out.len() as u64) > MAX_UNPACKED {
        return Err(Refusal::TooLarge);
    }
    out.try_reserve_exact(more as usize).map_err(|_| Refusal::OutOfMemory)
}

pub(crate) fn extend(out: &mut Vec<u8>, bytes: &[u8]) -> Result<(), Refusal> {
    reserve(out, bytes.len() as u64)?;
    out.extend_from_slice(bytes);
    Ok(())
}

impl From<Malformed> for Refusal {
    fn from(_: Malformed) -> Refusal {
        Refusal::Damaged
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Refusal::Damaged => f.write_str("it is damaged"),
            Refusal::TooLarge => write!(f, "it unpacks to more than {} GiB", MAX_UNPACKED >> 30),
            Refusal::OutOfMemory => f.write_str("there is no memory for a copy"),
            Refusal::ChangesMeaning(word) => {
                write!(f, "`{word}` means something else in the driver's version of PTX")
            }
        }
    }
}
