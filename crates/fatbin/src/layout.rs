//! The layout of a fatbin, as nvcc writes it and cuobjdump reads it.

use core::ops::Range;

use crate::{Arch, Compression, Entry, Gpu, Kind, Suffix, Version};

/// How every fatbin starts: its magic number, its version and the size of its header.
pub const MAGIC: [u8; 8] = *b"\x50\xed\x55\xba\x01\x00\x10\x00";

/// [`MAGIC`], and the size of the entries that follow.
pub const FATBIN_HEADER: usize = 16;

const ENTRY_HEADER: u64 = 64;

/// Where an entry's header has each field.
pub(crate) mod field {
    pub(crate) const KIND: usize = 0;
    /// In a member of a concatenated entry, where its part of the payload starts.
    pub(crate) const HEADER_SIZE: usize = 4;
    pub(crate) const PAYLOAD_SIZE: usize = 8;
    pub(crate) const COMPRESSED_SIZE: usize = 16;
    /// Where the part of the header starts that depends on the kind, or zero.
    pub(crate) const EXTENSION: usize = 20;
    pub(crate) const MINOR: usize = 24;
    pub(crate) const MAJOR: usize = 26;
    pub(crate) const ARCH: usize = 28;
    pub(crate) const IDENTIFIER: usize = 32;
    pub(crate) const FLAGS: usize = 40;
    pub(crate) const UNPACKED_SIZE: usize = 56;
}

/// The kind of entry whose header lists the headers of others, and whose payload holds theirs.
const CONCATENATED: u16 = 0x100;

const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
pub(crate) const FLAGS_COMPRESSED: u64 = 0xf000;
const FLAG_SPECIFIC: u64 = 0x10_0000;
const FLAG_FAMILY: u64 = 0x20_0000;

/// Where a fatbin is: in memory, or in a file.
pub trait Bytes {
    type Error: From<Malformed>;

    fn read<const N: usize>(&self, offset: u64) -> Result<[u8; N], Self::Error>;
}

impl Bytes for [u8] {
    type Error = Malformed;

    #[inline(always)]
    fn read<const N: usize>(&self, offset: u64) -> Result<[u8; N], Malformed> {
        let bytes = self.get(offset as usize..).and_then(<[u8]>::first_chunk);
        bytes.copied().ok_or(Malformed { offset, why: "a header is cut short" })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed {
    pub offset: u64,
    pub why: &'static str,
}

/// An entry, and where its parts are.
#[derive(Clone, Debug)]
pub struct Located {
    pub entry: Entry,
    pub(crate) header: Range<u64>,
    pub(crate) payload: Payload,
    /// What a member of a concatenated entry has of the unpacked payload.
    pub(crate) part: Option<Range<u64>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Payload {
    /// With its padding.
    pub(crate) range: Range<u64>,
    pub(crate) compression: Compression,
    pub(crate) compressed_size: u64,
    pub(crate) unpacked_size: u64,
}

/// The size of the whole fatbin that has this header.
pub fn fatbin_size(header: &[u8; FATBIN_HEADER]) -> Option<u64> {
    let size = u64::from_le_bytes(bytes_at(header, MAGIC.len()));
    header.starts_with(&MAGIC).then_some(size.saturating_add(FATBIN_HEADER as u64))
}

/// The entries of one fatbin, with the members of a concatenated entry in its place. After an
/// error, what follows means nothing.
pub struct Entries<'a, B: ?Sized> {
    bytes: &'a B,
    rest: Range<u64>,
    members: Option<Members>,
}

/// What is left of a concatenated entry's list. Lists do not nest.
struct Members {
    count: u32,
    headers: Range<u64>,
    payload: Payload,
}

const LIST_OVERRUN: &str = "a list of entries runs past its header";

impl<'a, B: Bytes + ?Sized> Entries<'a, B> {
    /// Those of the fatbin that `range` starts with.
    #[inline]
    pub fn new(bytes: &'a B, mut range: Range<u64>) -> Result<Self, B::Error> {
        let offset = range.start;
        let size = fatbin_size(&read_within(bytes, &range)?);
        let size = size.ok_or(Malformed { offset, why: "no fatbin starts here" })?;
        let whole = take(&mut range, size, "the entries run past the end of their section")?;
        Ok(Entries { bytes, rest: offset + FATBIN_HEADER as u64..whole.end, members: None })
    }

    /// Where the fatbin ends.
    pub fn end(&self) -> u64 {
        self.rest.end
    }

    #[inline(always)]
    fn advance(&mut self) -> Result<Option<Located>, B::Error> {
        loop {
            if self.members.is_some()
                && let Some(member) = self.next_member()?
            {
                return Ok(Some(member));
            }
            if self.rest.is_empty() {
                return Ok(None);
            }
            let fields = Fields(read_within(self.bytes, &self.rest)?);
            let size = fields.word(field::HEADER_SIZE);
            let header = take(&mut self.rest, size, "an entry's header runs past its fatbin")?;
            let payload_size = fields.long(field::PAYLOAD_SIZE);
            let payload = take(&mut self.rest, payload_size, "an entry runs past its fatbin")?;
            if size < ENTRY_HEADER {
                let why = "an entry's header is too short";
                return Err(Malformed { offset: header.start, why }.into());
            }
            let payload = fields.payload(payload);
            if fields.short(field::KIND) != CONCATENATED {
                let entry = fields.entry(header.start)?;
                return Ok(Some(Located { entry, header, payload, part: None }));
            }
            self.start_members(header, fields.word(field::EXTENSION), payload)?;
        }
    }

    #[cold]
    fn start_members(
        &mut self,
        mut headers: Range<u64>,
        extension: u64,
        payload: Payload,
    ) -> Result<(), B::Error> {
        take(&mut headers, extension, LIST_OVERRUN)?;
        let list: [u8; 8] = read_within(self.bytes, &headers)?;
        take(&mut headers, list.len() as u64, LIST_OVERRUN)?;
        let count = u32::from_le_bytes(bytes_at(&list, 0));
        self.members = Some(Members { count, headers, payload });
        Ok(())
    }

    #[inline(never)]
    fn next_member(&mut self) -> Result<Option<Located>, B::Error> {
        let Some(Members { count: count @ 1.., headers, payload }) = &mut self.members else {
            self.members = None;
            return Ok(None);
        };
        *count -= 1;
        let fields = Fields(read_within(self.bytes, headers)?);
        // A member's header ends after its last string.
        let mut size = string_end(bytes_at(&fields.0, field::IDENTIFIER)).max(ENTRY_HEADER);
        if fields.word(field::EXTENSION) != 0 {
            let mut extension = headers.clone();
            take(&mut extension, fields.word(field::EXTENSION), LIST_OVERRUN)?;
            size = size.max(string_end(read_within(self.bytes, &extension)?));
        }
        let header = take(headers, size, LIST_OVERRUN)?;
        let start = fields.word(field::HEADER_SIZE);
        let part = Some(start..start.saturating_add(fields.long(field::PAYLOAD_SIZE)));
        let compression = payload.compression;
        let entry = Entry { compression, concatenated: true, ..fields.entry(header.start)? };
        Ok(Some(Located { entry, header, payload: payload.clone(), part }))
    }
}

impl<B: Bytes + ?Sized> Iterator for Entries<'_, B> {
    type Item = Result<Located, B::Error>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

/// The part of a header that every entry has.
struct Fields([u8; ENTRY_HEADER as usize]);

impl Fields {
    #[inline(always)]
    fn entry(&self, offset: u64) -> Result<Entry, Malformed> {
        let gpu = Gpu::new(self.word(field::ARCH) as u32);
        let gpu =
            gpu.ok_or(Malformed { offset, why: "an entry's architecture is out of range" })?;
        let suffix = match self.long(field::FLAGS) {
            flags if flags & FLAG_SPECIFIC != 0 => Suffix::Specific,
            flags if flags & FLAG_FAMILY != 0 => Suffix::Family,
            _ => Suffix::None,
        };
        let kind = match self.short(field::KIND) {
            0x01 => Kind::Ptx,
            0x02 => Kind::Cubin,
            0x08 => Kind::LtoIr,
            0x20 => Kind::Index,
            0x80 => Kind::TileIr,
            other => Kind::Other(other),
        };
        Ok(Entry {
            kind,
            arch: Arch { gpu, suffix },
            version: Version { major: self.short(field::MAJOR), minor: self.short(field::MINOR) },
            compression: self.compression(),
            concatenated: false,
        })
    }

    #[inline(always)]
    fn payload(&self, range: Range<u64>) -> Payload {
        let compression = self.compression();
        let unpacked_size = match compression {
            Compression::None => range.end - range.start,
            _ => self.long(field::UNPACKED_SIZE),
        };
        let compressed_size = self.word(field::COMPRESSED_SIZE);
        Payload { range, compression, compressed_size, unpacked_size }
    }

    #[inline(always)]
    fn compression(&self) -> Compression {
        match self.long(field::FLAGS) & FLAGS_COMPRESSED {
            0 => Compression::None,
            FLAG_LZ4 => Compression::Lz4,
            FLAG_ZSTD => Compression::Zstd,
            _ => Compression::Other,
        }
    }

    #[inline(always)]
    fn short(&self, field: usize) -> u16 {
        u16::from_le_bytes(bytes_at(&self.0, field))
    }

    #[inline(always)]
    fn word(&self, field: usize) -> u64 {
        u32::from_le_bytes(bytes_at(&self.0, field)).into()
    }

    #[inline(always)]
    fn long(&self, field: usize) -> u64 {
        u64::from_le_bytes(bytes_at(&self.0, field))
    }
}

/// The first bytes of `range`.
#[inline(always)]
fn read_within<B: Bytes + ?Sized, const N: usize>(
    bytes: &B,
    range: &Range<u64>,
) -> Result<[u8; N], B::Error> {
    take(&mut range.clone(), N as u64, "a header is cut short")?;
    bytes.read(range.start)
}

/// Splits the first `length` bytes off `range`.
#[inline(always)]
fn take(range: &mut Range<u64>, length: u64, why: &'static str) -> Result<Range<u64>, Malformed> {
    let offset = range.start;
    let end = offset.checked_add(length).filter(|&end| end <= range.end);
    range.start = end.ok_or(Malformed { offset, why })?;
    Ok(offset..range.start)
}

/// The end of the padded string that has this offset and length.
fn string_end(location: [u8; 8]) -> u64 {
    let [start, length] = [0, 4].map(|at| u32::from_le_bytes(bytes_at(&location, at)));
    (u64::from(start) + u64::from(length) + 1).next_multiple_of(8)
}

#[inline(always)]
pub(crate) fn bytes_at<const N: usize>(header: &[u8], offset: usize) -> [u8; N] {
    *header[offset..].first_chunk().expect("the field is inside the header")
}
