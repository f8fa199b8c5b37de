//! An edited file, described as the old one with some bytes written over it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::copy::copy_start;
use crate::source::{BLOCK, Reader, Source};

/// The edited file. It can be read as a [`Source`] before, or in place of, being written.
pub struct Plan<'a> {
    original: Reader<'a>,
    /// How much of the original's start is the basis.
    kept: u64,
    size: u64,
    /// Later ones win.
    patches: Vec<Patch>,
    pub(crate) leaves_dynamic_behind: bool,
}

struct Patch {
    range: Range<u64>,
    content: Content,
}

enum Content {
    Bytes(Vec<u8>),
    Zeros,
    /// What the original has from this offset on.
    Original(u64),
}

impl<'a> Plan<'a> {
    pub(crate) fn new(original: Reader<'a>, kept: u64) -> Self {
        Plan { original, kept, size: kept, patches: Vec::new(), leaves_dynamic_behind: false }
    }

    /// Whether the dynamic section leaves the place that the linker gave it. The loader follows,
    /// but the file's own `_DYNAMIC` symbol does not.
    pub fn moves_dynamic_section(&self) -> bool {
        self.leaves_dynamic_behind
    }

    /// Writes the edited file to `output`, which is empty. `original` is the file that was read.
    pub fn write(&self, original: &File, output: &File) -> io::Result<()> {
        let mut buffer = Vec::new();
        let mut write = |range: Range<u64>| {
            range.clone().step_by(BLOCK as usize).try_for_each(|offset| {
                buffer.resize(BLOCK.min(range.end - offset) as usize, 0);
                self.fill_at(&mut buffer, offset)?;
                output.write_all_at(&buffer, offset)
            })
        };
        if self.size <= BLOCK {
            return write(0..self.size);
        }
        copy_start(original, output, self.kept)?;
        for patch in &self.patches {
            write(patch.range.start..patch.range.end.min(self.kept))?;
        }
        write(self.kept..self.size)
    }

    pub(crate) fn patch_count(&self) -> u64 {
        self.patches.len() as u64
    }

    pub(crate) fn put(&mut self, offset: u64, bytes: Vec<u8>) {
        self.push(offset..offset + bytes.len() as u64, Content::Bytes(bytes));
    }

    pub(crate) fn zero(&mut self, range: Range<u64>) {
        self.push(range, Content::Zeros);
    }

    pub(crate) fn copy(&mut self, offset: u64, from: Range<u64>) {
        self.push(offset..offset + (from.end - from.start), Content::Original(from.start));
    }

    fn push(&mut self, range: Range<u64>, content: Content) {
        self.size = self.size.max(range.end);
        self.patches.push(Patch { range, content });
    }
}

impl Source for Plan<'_> {
    fn size(&self) -> io::Result<u64> {
        Ok(self.size)
    }

    fn fill_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let end = offset.checked_add(buffer.len() as u64).filter(|&end| end <= self.size);
        let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
        let (kept, added) = buffer.split_at_mut((self.kept.clamp(offset, end) - offset) as usize);
        if !kept.is_empty() {
            self.original.source.fill_at(kept, offset)?;
        }
        added.fill(0);
        for Patch { range, content } in &self.patches {
            let common = range.start.max(offset)..range.end.min(end);
            if common.is_empty() {
                continue;
            }
            let part =
                &mut buffer[(common.start - offset) as usize..(common.end - offset) as usize];
            let skipped = common.start - range.start;
            match content {
                Content::Bytes(bytes) => bytes.fill_at(part, skipped)?,
                Content::Zeros => part.fill(0),
                Content::Original(from) => self.original.source.fill_at(part, from + skipped)?,
            }
        }
        Ok(())
    }
}
