//! String tables, which in large C++ libraries run to tens of megabytes.

use std::ops::Range;

use crate::error::malformed;
use crate::source::Reader;
use crate::{Result, limits};

/// Reads a string table through a window, so that neighbouring strings cost one read.
pub(crate) struct Strings<'a> {
    reader: Reader<'a>,
    table: Range<u64>,
    window: Vec<u8>,
    /// The index in the table of the window's first byte.
    start: u64,
}

impl<'a> Strings<'a> {
    const WINDOW: u64 = 4096;

    pub(crate) fn new(reader: Reader<'a>, table: Range<u64>) -> Self {
        Strings { reader, table, window: Vec::new(), start: 0 }
    }

    /// The string at `index`, without its terminator.
    pub(crate) fn get(&mut self, index: u64) -> Result<&[u8]> {
        let left = (self.table.end - self.table.start).saturating_sub(index);
        let mut length = Self::WINDOW;
        loop {
            if let Some(found) = self.in_window(index) {
                limits::STRING.check(found.len() as u64)?;
                return Ok(&self.window[found]);
            }
            if self.start == index {
                limits::STRING.check(self.window.len() as u64)?;
                length = length.max(2 * self.window.len() as u64);
            }
            if left == 0 || (self.start == index && self.window.len() as u64 == left) {
                return Err(malformed("a name runs past the end of its string table"));
            }
            self.load(index, length.min(left))?;
        }
    }

    /// Whether the string at `index` is `text`. The cost does not depend on that string's length.
    pub(crate) fn is(&mut self, index: u64, text: &[u8]) -> Result<bool> {
        let length = text.len() as u64 + 1;
        let left = (self.table.end - self.table.start).saturating_sub(index);
        if left < length {
            return Ok(false);
        }
        if index < self.start || index + length > self.start + self.window.len() as u64 {
            self.load(index, Self::WINDOW.max(length).min(left))?;
        }
        let found = &self.window[(index - self.start) as usize..][..length as usize];
        Ok(found.strip_suffix(&[0]) == Some(text))
    }

    /// Where the run of text that holds `index` starts. Linkers store `lib` as the tail of `/x/lib`.
    pub(crate) fn run_start(&mut self, index: u64) -> Result<u64> {
        let mut end = index;
        while end > 0 {
            limits::STRING.check(index - end)?;
            let start = end.saturating_sub(Self::WINDOW);
            self.load(start, end - start)?;
            if let Some(terminator) = self.window.iter().rposition(|&byte| byte == 0) {
                return Ok(start + terminator as u64 + 1);
            }
            end = start;
        }
        Ok(0)
    }

    fn load(&mut self, index: u64, length: u64) -> Result<()> {
        self.window = self.reader.bytes(self.table.start + index, length, "a string table")?;
        self.start = index;
        Ok(())
    }

    fn in_window(&self, index: u64) -> Option<Range<usize>> {
        let start = usize::try_from(index.checked_sub(self.start)?).ok()?;
        let length = self.window.get(start..)?.iter().position(|&byte| byte == 0)?;
        Some(start..start + length)
    }
}
