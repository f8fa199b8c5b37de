//! Searches the constant data of an ELF file, where even a stripped file keeps its strings.

use std::ops::{ControlFlow, Range};

use cushim_elf::{Elf, Result};

/// The longest string that [`scan`] shows whole.
pub const LONGEST: usize = 128;

/// Small enough to stay in the processor's cache between the read and the search.
const BLOCK: u64 = 128 << 10;

/// Shows `visit` the constant data in overlapping blocks, until it breaks.
///
/// The last block comes first, because linkers put what they take from archives at the end.
pub fn scan<T>(elf: &Elf, mut visit: impl FnMut(&[u8]) -> ControlFlow<T>) -> Result<Option<T>> {
    let mut block = Vec::new();
    for range in ranges(elf, &[".rodata"])? {
        for index in (0..(range.end - range.start).div_ceil(BLOCK)).rev() {
            let start = range.start + index * BLOCK;
            block.resize((range.end - start).min(BLOCK + LONGEST as u64) as usize, 0);
            elf.source().fill_at(&mut block, start)?;
            if let ControlFlow::Break(found) = visit(&block) {
                return Ok(Some(found));
            }
        }
    }
    Ok(None)
}

/// Where in the file the sections of these names are; without section headers, all that is loaded.
///
/// The ranges do not overlap, so no file can have itself read more than once.
pub fn ranges(elf: &Elf, names: &[&str]) -> Result<Vec<Range<u64>>> {
    let mut ranges = Vec::new();
    if elf.has_sections() {
        for name in names {
            ranges.extend(elf.sections_named(name)?);
        }
    } else {
        let filled = elf.load_segments().filter(|segment| segment.p_filesz > 0);
        ranges.extend(filled.map(|it| it.p_offset..it.p_offset + it.p_filesz));
    }
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    Ok(ranges)
}
