//! The layout of a fatbin, as nvcc writes it and cuobjdump reads it.

use std::ops::Range;

use cushim_elf::Source;
use memchr::memmem;

use crate::payload::Payload;
use crate::{
    Arch, Compression, Entry, Error, Fatbin, Gpu, Kind, MAX_ENTRIES, MAX_HEADERS, Result, Suffix,
    Version,
};

/// How every fatbin starts: its magic number, its version and the size of its header.
pub const MAGIC: [u8; 8] = *b"\x50\xed\x55\xba\x01\x00\x10\x00";

const FATBIN_HEADER: u64 = 16;
const ENTRY_HEADER: u64 = 64;

/// The kind of entry whose header lists the headers of others, and whose payload holds theirs.
const CONCATENATED: u16 = 0x100;

const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAGS_COMPRESSED: u64 = 0xf000;
const FLAG_SPECIFIC: u64 = 0x10_0000;
const FLAG_FAMILY: u64 = 0x20_0000;

pub(crate) struct Reader<'a> {
    pub(crate) source: &'a dyn Source,
    /// How many headers have been read from this file.
    pub(crate) headers: &'a mut usize,
}

impl Reader<'_> {
    /// The fatbin that `range` starts with, and its end.
    pub(crate) fn fatbin(&mut self, range: Range<u64>) -> Result<(Fatbin, u64)> {
        let header: [u8; FATBIN_HEADER as usize] = self.header(&range)?;
        if !header.starts_with(&MAGIC) {
            return Err(malformed(range.start, "no fatbin starts here"));
        }
        let mut rest = range.start + FATBIN_HEADER..range.end;
        let size = u64::from_le_bytes(bytes_at(&header, 8));
        let mut body = take(&mut rest, size, "the entries run past the end of their section")?;

        let mut fatbin = Fatbin { entries: Vec::new(), has_code: false };
        while !body.is_empty() {
            let header = EntryHeader(self.header(&body)?);
            let whole = take(&mut body, header.size(), "an entry's header runs past its fatbin")?;
            let payload = take(&mut body, header.payload_size(), "an entry runs past its fatbin")?;
            if header.size() < ENTRY_HEADER {
                return Err(malformed(whole.start, "an entry's header is too short"));
            }
            if header.kind() == CONCATENATED {
                self.members(&header, whole, &mut fatbin.entries)?;
            } else {
                fatbin.entries.push(header.entry(whole.start)?);
            }
            within_entry_limit(fatbin.entries.len())?;
            fatbin.has_code = fatbin.has_code || header.payload(payload).has_code(self.source)?;
        }
        Ok((fatbin, rest.start))
    }

    /// Adds the entries that the concatenated entry `outer`, at `whole`, lists. They do not nest.
    fn members(
        &mut self,
        outer: &EntryHeader,
        mut whole: Range<u64>,
        entries: &mut Vec<Entry>,
    ) -> Result<()> {
        const WHY: &str = "a list of entries runs past its header";
        take(&mut whole, outer.extension(), WHY)?;
        let list: [u8; 8] = self.header(&whole)?;
        take(&mut whole, list.len() as u64, WHY)?;
        for _ in 0..u32::from_le_bytes(bytes_at(&list, 0)) {
            let member = EntryHeader(self.header(&whole)?);
            // A member's size field holds something else. It ends after its last string.
            let mut size = string_end(&member.0, 32).max(ENTRY_HEADER);
            if member.extension() != 0 {
                let mut extension = whole.clone();
                take(&mut extension, member.extension(), WHY)?;
                size = size.max(string_end(&self.header::<8>(&extension)?, 0));
            }
            let at = take(&mut whole, size, WHY)?.start;
            let compression = outer.compression();
            entries.push(Entry { compression, concatenated: true, ..member.entry(at)? });
            within_entry_limit(entries.len())?;
        }
        Ok(())
    }

    /// The first bytes of `range`.
    fn header<const N: usize>(&mut self, range: &Range<u64>) -> Result<[u8; N]> {
        *self.headers += 1;
        if *self.headers > MAX_HEADERS {
            return Err(Error::OverLimit { what: "fatbin headers", limit: MAX_HEADERS });
        }
        take(&mut range.clone(), N as u64, "a header is cut short")?;
        let mut bytes = [0; N];
        self.source.fill_at(&mut bytes, range.start)?;
        Ok(bytes)
    }
}

struct EntryHeader([u8; ENTRY_HEADER as usize]);

impl EntryHeader {
    fn entry(&self, offset: u64) -> Result<Entry> {
        let gpu = Gpu::new(u32::from_le_bytes(bytes_at(&self.0, 28)));
        let gpu =
            gpu.ok_or_else(|| malformed(offset, "an entry's architecture is out of range"))?;
        let suffix = match self.flags() {
            flags if flags & FLAG_SPECIFIC != 0 => Suffix::Specific,
            flags if flags & FLAG_FAMILY != 0 => Suffix::Family,
            _ => Suffix::None,
        };
        let [minor, major] = [24, 26].map(|at| u16::from_le_bytes(bytes_at(&self.0, at)));
        Ok(Entry {
            kind: self.content(),
            arch: Arch { gpu, suffix },
            version: Version { major, minor },
            compression: self.compression(),
            concatenated: false,
        })
    }

    fn payload(&self, range: Range<u64>) -> Payload {
        Payload {
            kind: self.content(),
            compression: self.compression(),
            range,
            compressed_size: u32::from_le_bytes(bytes_at(&self.0, 16)).into(),
            expanded_size: u64::from_le_bytes(bytes_at(&self.0, 56)),
        }
    }

    fn content(&self) -> Kind {
        match self.kind() {
            0x01 => Kind::Ptx,
            0x02 => Kind::Cubin,
            0x08 => Kind::LtoIr,
            0x20 => Kind::Index,
            0x80 => Kind::TileIr,
            other => Kind::Other(other),
        }
    }

    fn compression(&self) -> Compression {
        match self.flags() & FLAGS_COMPRESSED {
            0 => Compression::None,
            FLAG_LZ4 => Compression::Lz4,
            FLAG_ZSTD => Compression::Zstd,
            _ => Compression::Other,
        }
    }

    fn kind(&self) -> u16 {
        u16::from_le_bytes(bytes_at(&self.0, 0))
    }

    fn size(&self) -> u64 {
        u32::from_le_bytes(bytes_at(&self.0, 4)).into()
    }

    fn payload_size(&self) -> u64 {
        u64::from_le_bytes(bytes_at(&self.0, 8))
    }

    /// Where the part of the header starts that depends on the kind, or zero.
    fn extension(&self) -> u64 {
        u32::from_le_bytes(bytes_at(&self.0, 20)).into()
    }

    fn flags(&self) -> u64 {
        u64::from_le_bytes(bytes_at(&self.0, 40))
    }
}

/// The offset of the first byte in `range` that is not zero.
pub(crate) fn skip_zeros(source: &dyn Source, range: Range<u64>) -> Result<Option<u64>> {
    find(source, range, |block| block.iter().position(|&byte| byte != 0))
}

pub(crate) fn find_magic(source: &dyn Source, range: Range<u64>) -> Result<Option<u64>> {
    let finder = memmem::Finder::new(&MAGIC);
    find(source, range, |block| finder.find(block))
}

/// Searches blocks that start small, as the next fatbin is usually at hand, and then grow.
fn find(
    source: &dyn Source,
    mut range: Range<u64>,
    position: impl Fn(&[u8]) -> Option<usize>,
) -> Result<Option<u64>> {
    let mut block = Vec::new();
    let mut step = 64;
    while !range.is_empty() {
        block.resize((range.end - range.start).min(step + MAGIC.len() as u64) as usize, 0);
        source.fill_at(&mut block, range.start)?;
        if let Some(found) = position(&block) {
            return Ok(Some(range.start + found as u64));
        }
        range.start += step;
        step = (step * 2).min(128 << 10);
    }
    Ok(None)
}

pub(crate) fn within_entry_limit(count: usize) -> Result<usize> {
    if count > MAX_ENTRIES {
        return Err(Error::OverLimit { what: "distinct fatbin entries", limit: MAX_ENTRIES });
    }
    Ok(count)
}

/// Splits the first `length` bytes off `range`.
fn take(range: &mut Range<u64>, length: u64, why: &'static str) -> Result<Range<u64>> {
    let start = range.start;
    let end = start.checked_add(length).filter(|&end| end <= range.end);
    range.start = end.ok_or_else(|| malformed(start, why))?;
    Ok(start..range.start)
}

/// The end of the padded string whose offset and length are at `offset` in `header`.
fn string_end(header: &[u8], offset: usize) -> u64 {
    let [start, length] = [offset, offset + 4].map(|at| u32::from_le_bytes(bytes_at(header, at)));
    (u64::from(start) + u64::from(length) + 1).next_multiple_of(8)
}

fn bytes_at<const N: usize>(header: &[u8], offset: usize) -> [u8; N] {
    *header[offset..].first_chunk().expect("the field is inside the header")
}

fn malformed(offset: u64, why: &'static str) -> Error {
    Error::Malformed { offset, why }
}
