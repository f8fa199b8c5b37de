//! Makes room when the string table or the dynamic section outgrows its place.
//!
//! The tables move to one new loaded segment at the end of the file, which starts with `.dynstr`.
//! Its header is added by growing the program header table in place, and the metadata that stood
//! there moves along. Notes only step aside, because a core dump keeps a file's first page and finds
//! the build ID there. Code and data never move. A later edit recognises the segment and lays it
//! out afresh, so a file gains one segment at most.
//!
//! The simpler way, moving the program header table, gives files that GNU strip and llvm-strip
//! both break.

use std::ops::Range;

use goblin::elf::header::header64::SIZEOF_EHDR;
use goblin::elf::program_header::{PF_R, PF_W, PT_DYNAMIC, PT_LOAD, PT_PHDR};
use goblin::elf::section_header::{SHT_DYNAMIC, SHT_STRTAB};
use goblin::elf::{ProgramHeader, SectionHeader};
use scroll::Pwrite;

use crate::error::malformed;
use crate::movable::{ALIGNMENT, MOVABLE_SEGMENTS, Movable, section_range, segment_range};
use crate::source::{Record, contains, encode, overlap};
use crate::{Elf, Error, Machine, Plan, Result};

/// The address space of a process is smaller than this on both architectures.
const ADDRESS_LIMIT: u64 = 1 << 56;

/// How far a note steps aside: past the new program header, and with its alignment kept.
const NOTE_STEP: u64 = ALIGNMENT;

/// How much of a file's start a core dump is sure to hold.
const FIRST_PAGE: u64 = 4 << 10;

/// Where the tables are in the edited file.
pub(crate) struct Layout<'e> {
    elf: &'e Elf<'e>,
    /// The part of the file that the dynamic section may fill.
    pub(crate) dynamic: Range<u64>,
    moves: Vec<Move>,
    /// The segment that the moved pieces are in.
    segment: ProgramHeader,
}

struct Move {
    from: Range<u64>,
    to: Range<u64>,
}

impl<'e> Layout<'e> {
    /// A layout for tables of these sizes, and a plan that has all but their new contents.
    pub(crate) fn new<'a>(
        elf: &'e Elf<'a>,
        dynstr_size: u64,
        dynamic_size: u64,
    ) -> Result<(Self, Plan<'a>)> {
        let dynamic = elf.dynamic_range.clone();
        let mut layout = Layout { elf, dynamic, moves: Vec::new(), segment: ProgramHeader::new() };
        let dynamic_grows = dynamic_size > length(&elf.dynamic_range);
        if dynstr_size == length(&elf.dynstr) && !dynamic_grows {
            return Ok((layout, Plan::new(elf.reader, elf.reader.size)));
        }

        let movable = Movable::find(elf)?;
        let (reused, Displaced { mut pieces, notes }) = match added_segment(elf, &movable)? {
            Some((index, pieces)) => (Some(index), Displaced { pieces, notes: Vec::new() }),
            None => (None, displaced_by_new_header(elf, &movable)?),
        };
        // Where it has room, the dynamic section stays, and so stays under RELRO.
        if dynamic_grows && !pieces.contains(&elf.dynamic_range) {
            pieces.push(elf.dynamic_range.clone());
        }
        pieces.retain(|piece| *piece != elf.dynstr);
        pieces.insert(0, elf.dynstr.clone());

        let vacated =
            reused.map_or(elf.dynstr.clone(), |index| segment_range(&elf.segments[index]));
        let at_end = reused.is_some() && vacated.end == elf.reader.size;
        let kept = if at_end { vacated.start } else { elf.reader.size };
        let mut plan = Plan::new(elf.reader, kept);
        if !at_end {
            // A later edit could not find this copy of the strings to erase one of them.
            plan.zero(vacated);
        }

        for from in notes {
            let to = from.start + NOTE_STEP..from.end + NOTE_STEP;
            plan.copy(to.start, from.clone());
            layout.moves.push(Move { from, to });
        }

        let start = kept.next_multiple_of(ALIGNMENT);
        let mut end = start;
        for from in pieces {
            let (offset, size) = if from == elf.dynstr {
                (start, dynstr_size)
            } else if from == elf.dynamic_range {
                (end.next_multiple_of(ALIGNMENT), dynamic_size.max(length(&from)))
            } else {
                (next_congruent(end, from.start, ALIGNMENT), length(&from))
            };
            end = offset + size;
            plan.copy(offset, from.clone());
            if from == elf.dynamic_range {
                layout.dynamic = offset..end;
                let had_moved = reused
                    .is_some_and(|index| contains(&segment_range(&elf.segments[index]), &from));
                plan.leaves_dynamic_behind = !had_moved;
            }
            layout.moves.push(Move { from, to: offset..end });
        }
        layout.segment = layout.place_segment(start..end, reused)?;
        layout.moves.sort_by_key(|moved| moved.from.start);
        layout.write_headers(&mut plan, reused)?;
        Ok((layout, plan))
    }

    /// The new offset of what was at `offset`.
    pub(crate) fn offset(&self, offset: u64) -> u64 {
        self.moved(offset).map_or(offset, |moved| moved.to.start + (offset - moved.from.start))
    }

    /// The new address of what was at `address`.
    pub(crate) fn address(&self, address: u64) -> u64 {
        self.relocate(address).map_or(address, |(_, address)| address)
    }

    /// The new offset and address of what was at `address`, if it has moved.
    fn relocate(&self, address: u64) -> Option<(u64, u64)> {
        let old = self.elf.file_range(address, 1, "").ok()?.start;
        let offset = self.moved(old).map(|_| self.offset(old))?;
        if offset < self.segment.p_offset {
            return Some((offset, address.wrapping_add(NOTE_STEP)));
        }
        Some((offset, self.segment.p_vaddr + (offset - self.segment.p_offset)))
    }

    fn moved(&self, offset: u64) -> Option<&Move> {
        let next = self.moves.partition_point(|moved| moved.from.end <= offset);
        self.moves.get(next).filter(|moved| moved.from.contains(&offset))
    }

    /// The header that loads `contents` above everything else.
    fn place_segment(&self, contents: Range<u64>, reused: Option<usize>) -> Result<ProgramHeader> {
        // An aarch64 file must load on kernels with 64 KiB pages, whatever this machine has.
        // strip lays a file out by its largest alignment, so the new segment takes that one.
        let mut p_align: u64 =
            if self.elf.machine == Machine::Aarch64 { 64 << 10 } else { 4 << 10 };
        let mut end = 0;
        for (index, segment) in self.elf.segments.iter().enumerate() {
            if segment.p_type == PT_LOAD && Some(index) != reused {
                p_align = p_align.max(segment.p_align);
                end =
                    end.max(segment.p_vaddr.saturating_add(segment.p_memsz.max(segment.p_filesz)));
            }
        }
        if !p_align.is_power_of_two() || p_align.max(end) > ADDRESS_LIMIT {
            return Err(malformed("a loaded segment has an impossible address or alignment"));
        }
        let p_vaddr = end.next_multiple_of(p_align) + contents.start % p_align;
        // The loader writes to the dynamic section.
        let moves_dynamic = self.moves.iter().any(|moved| moved.from == self.elf.dynamic_range);
        let p_flags = if moves_dynamic { PF_R | PF_W } else { PF_R };
        Ok(ProgramHeader {
            p_type: PT_LOAD,
            p_flags,
            p_offset: contents.start,
            p_vaddr,
            p_paddr: p_vaddr,
            p_filesz: length(&contents),
            p_memsz: length(&contents),
            p_align,
        })
    }

    fn write_headers(&self, plan: &mut Plan, reused: Option<usize>) -> Result<()> {
        let mut header = self.elf.header;
        let segments = self.program_headers(reused);
        header.e_phnum = segments.len() as u16;

        // Go's linker puts the section headers right after the program headers.
        let sections = self.elf.section_table();
        if reused.is_none() && overlap(&sections, &new_header_slot(self.elf)) {
            header.e_shoff = segment_range(&self.segment).end.next_multiple_of(ALIGNMENT);
            plan.copy(header.e_shoff, sections);
        }
        for (index, section) in (0..).zip(&self.elf.sections) {
            if let Some(section) = self.section_header(section) {
                let offset = header.e_shoff + index * <SectionHeader as Record>::size();
                plan.put(offset, encode([section]));
            }
        }
        plan.put(header.e_phoff, encode(segments));
        let mut bytes = vec![0; SIZEOF_EHDR];
        bytes.pwrite_with(header, 0, scroll::LE).map_err(malformed)?;
        plan.put(0, bytes);
        Ok(())
    }

    fn program_headers(&self, reused: Option<usize>) -> Vec<ProgramHeader> {
        let mut segments = self.elf.segments.clone();
        match reused {
            Some(index) => segments[index] = self.segment.clone(),
            None => {
                // Loaded segments must be listed in the order of their addresses.
                let last = segments.iter().rposition(|segment| segment.p_type == PT_LOAD);
                segments.insert(last.map_or(0, |last| last + 1), self.segment.clone());
            }
        }
        let table_size = segments.len() as u64 * <ProgramHeader as Record>::size();
        for segment in &mut segments {
            if segment.p_type == PT_PHDR {
                (segment.p_filesz, segment.p_memsz) = (table_size, table_size);
            } else if MOVABLE_SEGMENTS.contains(&segment.p_type)
                && let Some((offset, address)) = self.relocate(segment.p_vaddr)
            {
                (segment.p_offset, segment.p_vaddr, segment.p_paddr) = (offset, address, address);
                if segment.p_type == PT_DYNAMIC {
                    let size = length(&self.dynamic);
                    (segment.p_filesz, segment.p_memsz) = (size, size);
                }
            }
        }
        segments
    }

    /// The new header of a section that has moved.
    fn section_header(&self, section: &SectionHeader) -> Option<SectionHeader> {
        let range =
            section_range(section).filter(|range| section.is_alloc() && !range.is_empty())?;
        let moved = self.moved(range.start)?;
        let (sh_offset, sh_addr) = self.relocate(section.sh_addr)?;
        let sh_size = match section.sh_type {
            SHT_STRTAB | SHT_DYNAMIC => length(&moved.to),
            _ => section.sh_size,
        };
        Some(SectionHeader { sh_offset, sh_addr, sh_size, ..section.clone() })
    }
}

/// The index and the contents of the segment that an earlier edit added: the last one, which
/// starts with the string table and holds nothing that cannot move.
fn added_segment(elf: &Elf, movable: &Movable) -> Result<Option<(usize, Vec<Range<u64>>)>> {
    let Some(index) = elf.segments.iter().rposition(|segment| segment.p_type == PT_LOAD) else {
        return Ok(None);
    };
    let segment = &elf.segments[index];
    let contents = segment_range(segment);
    let is_shared = overlap(&contents, &elf.section_table())
        || overlap(&contents, &elf.segment_table())
        || elf.load_segments().filter(|other| overlap(&contents, &segment_range(other))).count()
            > 1;
    if contents.start != elf.dynstr.start || segment.p_filesz != segment.p_memsz || is_shared {
        return Ok(None);
    }
    Ok(movable.within(&contents)?.map(|pieces| (index, pieces)))
}

/// What gives way to the program header table.
struct Displaced {
    /// These go to the new segment.
    pieces: Vec<Range<u64>>,
    /// These step aside.
    notes: Vec<Range<u64>>,
}

fn displaced_by_new_header(elf: &Elf, movable: &Movable) -> Result<Displaced> {
    let mut area = new_header_slot(elf);
    if ends_segment(elf, &area) {
        return Err(Error::NoRoom("the program headers end their segment"));
    }
    let in_slot = movable.within(&area)?;
    let in_slot = in_slot.ok_or(Error::NoRoom("code or data follows the program headers"))?;

    // A note that steps aside displaces what follows it, which may be another note.
    while let Some(displaced) = movable.within(&area)? {
        let (notes, pieces): (Vec<_>, _) =
            displaced.into_iter().partition(|piece| movable.is_note(piece));
        let end = notes.last().map_or(0, |note| note.end + NOTE_STEP);
        if notes.iter().any(|note| note.start < area.start) {
            break;
        }
        if end <= area.end {
            return Ok(Displaced { pieces, notes });
        }
        area.end = end;
        if end > FIRST_PAGE || ends_segment(elf, &area) || overlap(&area, &elf.section_table()) {
            break;
        }
    }
    Ok(Displaced { pieces: in_slot, notes: Vec::new() })
}

/// Whether `area`, which follows the program headers, is not wholly in their segment.
fn ends_segment(elf: &Elf, area: &Range<u64>) -> bool {
    let with_last_header = area.start - 1..area.end;
    let is_cut = |segment: Range<u64>| {
        overlap(&segment, &with_last_header) && !contains(&segment, &with_last_header)
    };
    area.end > elf.reader.size || elf.load_segments().map(segment_range).any(is_cut)
}

fn new_header_slot(elf: &Elf) -> Range<u64> {
    let start = elf.segment_table().end;
    start..start + <ProgramHeader as Record>::size()
}

/// The first offset from `least` on that equals `model` modulo `modulus`, a power of two.
fn next_congruent(least: u64, model: u64, modulus: u64) -> u64 {
    least + (model.wrapping_sub(least) & (modulus - 1))
}

fn length(range: &Range<u64>) -> u64 {
    range.end - range.start
}
