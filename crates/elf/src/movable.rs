//! Finds the metadata that can move, because only headers and dynamic entries point to it.

use std::ops::Range;

use goblin::elf::dynamic::*;
use goblin::elf::program_header::{PT_DYNAMIC, PT_GNU_PROPERTY, PT_INTERP, PT_NOTE};
use goblin::elf::section_header::*;
use goblin::elf::{ProgramHeader, SectionHeader};

use crate::error::malformed;
use crate::source::{contains, overlap};
use crate::{Elf, Result};

/// No table asks for more. Pieces keep their offset modulo this, and so their alignment.
pub(crate) const ALIGNMENT: u64 = 64;

/// The segments whose contents can move.
pub(crate) const MOVABLE_SEGMENTS: [u32; 4] = [PT_INTERP, PT_NOTE, PT_GNU_PROPERTY, PT_DYNAMIC];

/// The tags whose values are the addresses of tables that can move.
pub(crate) const MOVABLE_TAGS: [u64; 7] =
    [DT_STRTAB, DT_SYMTAB, DT_HASH, DT_GNU_HASH, DT_VERSYM, DT_VERDEF, DT_VERNEED];

/// The movable pieces of a file: ranges of it that are sorted and disjoint, and move as a whole.
pub(crate) struct Movable<'e> {
    elf: &'e Elf<'e>,
    pieces: Vec<Range<u64>>,
}

impl<'e> Movable<'e> {
    pub(crate) fn find(elf: &'e Elf<'e>) -> Result<Self> {
        // A note that is not loaded has the address 0, which in a library is the file header's.
        let loaded = |address, range: Range<u64>| {
            elf.file_range(address, range.end - range.start, "").ok().filter(|at| *at == range)
        };
        let mut ranges = vec![elf.dynstr.clone(), elf.dynamic_range.clone()];
        for segment in &elf.segments {
            if MOVABLE_SEGMENTS.contains(&segment.p_type) {
                ranges.extend(loaded(segment.p_vaddr, segment_range(segment)));
            }
        }
        let is_tagged = |address| MOVABLE_TAGS.iter().any(|&tag| elf.tag(tag) == Some(address));
        for section in elf.sections.iter().filter(|section| section.is_alloc()) {
            let is_movable = match section.sh_type {
                SHT_DYNSYM | SHT_HASH | SHT_GNU_HASH => is_tagged(section.sh_addr),
                SHT_GNU_VERSYM | SHT_GNU_VERDEF | SHT_GNU_VERNEED => is_tagged(section.sh_addr),
                kind => kind == SHT_NOTE,
            };
            if is_movable {
                ranges.extend(
                    section_range(section).and_then(|range| loaded(section.sh_addr, range)),
                );
            }
        }
        // The loader finds these whatever the section headers say, and whether there are any.
        ranges.extend(elf.hash_tables()?);
        ranges.push(elf.symbol_table()?);

        // A note segment holds several sections, and the property segment is one of those.
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, piece| {
            let merge = overlap(piece, next);
            if merge {
                piece.end = piece.end.max(next.end);
            }
            merge
        });
        for table in [&elf.dynstr, &elf.dynamic_range] {
            if !ranges.contains(table) {
                return Err(malformed("its tables overlap"));
            }
        }
        Ok(Movable { elf, pieces: ranges })
    }

    /// The pieces that must move to empty `area`, or `None` if something else is in it.
    pub(crate) fn within(&self, area: &Range<u64>) -> Result<Option<Vec<Range<u64>>>> {
        let pieces: Vec<_> =
            self.pieces.iter().filter(|piece| overlap(piece, area)).cloned().collect();
        let is_clear = if self.elf.has_sections() {
            let sections = self.elf.sections.iter().filter_map(section_range);
            sections.filter(|section| overlap(section, area)).all(|section| {
                let next = pieces.partition_point(|piece| piece.end <= section.start);
                pieces.get(next).is_some_and(|piece| contains(piece, &section))
            })
        } else {
            self.is_padding_between(&pieces, area)?
        };
        Ok(is_clear.then_some(pieces))
    }

    pub(crate) fn is_note(&self, piece: &Range<u64>) -> bool {
        let mut notes = self.elf.segments.iter().filter(|segment| segment.p_type == PT_NOTE);
        notes.any(|note| overlap(piece, &segment_range(note)))
    }

    /// Without section headers, only a few zeros are known not to be code or data.
    fn is_padding_between(&self, pieces: &[Range<u64>], area: &Range<u64>) -> Result<bool> {
        let starts = [area.start].into_iter().chain(pieces.iter().map(|piece| piece.end));
        let ends = pieces.iter().map(|piece| piece.start).chain([area.end]);
        for (start, end) in starts.zip(ends).filter(|(start, end)| start < end) {
            if end - start > ALIGNMENT
                || self
                    .elf
                    .reader
                    .bytes(start, end - start, "padding")?
                    .iter()
                    .any(|&byte| byte != 0)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The bytes of the file that a section takes up.
pub(crate) fn section_range(section: &SectionHeader) -> Option<Range<u64>> {
    (!matches!(section.sh_type, SHT_NULL | SHT_NOBITS))
        .then(|| section.sh_offset..section.sh_offset.saturating_add(section.sh_size))
}

pub(crate) fn segment_range(segment: &ProgramHeader) -> Range<u64> {
    segment.p_offset..segment.p_offset.saturating_add(segment.p_filesz)
}
