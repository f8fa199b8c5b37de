//! Positioned reads from a file or from memory.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use goblin::container::{Container, Ctx, Endian};
use scroll::ctx::{SizeWith, TryFromCtx, TryIntoCtx};
use scroll::{Pread, Pwrite};

use crate::Result;
use crate::error::malformed;

/// Bytes that can be read at any offset.
pub trait Source {
    fn size(&self) -> io::Result<u64>;

    /// Fills all of `buffer` from `offset`, or fails.
    fn fill_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
}

impl Source for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn fill_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }
}

impl Source for [u8] {
    fn size(&self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn fill_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let bytes = usize::try_from(offset).ok().and_then(|at| self.get(at..)?.get(..buffer.len()));
        buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }
}

impl Source for Vec<u8> {
    fn size(&self) -> io::Result<u64> {
        self.as_slice().size()
    }

    fn fill_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.as_slice().fill_at(buffer, offset)
    }
}

impl<S: Source + ?Sized> Source for &S {
    fn size(&self) -> io::Result<u64> {
        (**self).size()
    }

    fn fill_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        (**self).fill_at(buffer, offset)
    }
}

/// A file with its first block in memory. That spares a small one all further system calls.
pub struct Buffered<'a> {
    file: &'a File,
    size: u64,
    head: Vec<u8>,
}

impl<'a> Buffered<'a> {
    pub fn new(file: &'a File) -> io::Result<Self> {
        let size = file.size()?;
        let mut head = vec![0; size.min(BLOCK) as usize];
        file.fill_at(&mut head, 0)?;
        Ok(Buffered { file, size, head })
    }
}

impl Source for Buffered<'_> {
    fn size(&self) -> io::Result<u64> {
        Ok(self.size)
    }

    fn fill_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.head.fill_at(buffer, offset).or_else(|_| self.file.fill_at(buffer, offset))
    }
}

/// The encoding of every file that is read: 64-bit and little-endian.
pub(crate) const ELF64: Ctx = Ctx { container: Container::Big, le: Endian::Little };

/// How much of a table is in memory at a time.
pub(crate) const BLOCK: u64 = 64 << 10;

/// One of goblin's fixed-size structures.
pub(crate) trait Record: for<'a> TryFromCtx<'a, Ctx, Error = goblin::error::Error> {
    fn size() -> u64;
}

impl<T: for<'a> TryFromCtx<'a, Ctx, Error = goblin::error::Error> + SizeWith<Ctx>> Record for T {
    fn size() -> u64 {
        T::size_with(&ELF64) as u64
    }
}

pub(crate) fn encode<T>(records: impl IntoIterator<Item = T>) -> Vec<u8>
where
    T: Record + TryIntoCtx<Ctx, Error = goblin::error::Error>,
{
    let mut bytes = Vec::new();
    for record in records {
        let offset = bytes.len();
        bytes.resize(offset + T::size() as usize, 0);
        bytes.pwrite_with(record, offset, ELF64).expect("the buffer has the record's size");
    }
    bytes
}

pub(crate) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

pub(crate) fn contains(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// A source whose reads are checked against its size. `what` names the part in an error.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub(crate) source: &'a dyn Source,
    pub(crate) size: u64,
}

impl Reader<'_> {
    pub(crate) fn range(self, offset: u64, length: u64, what: &str) -> Result<Range<u64>> {
        match offset.checked_add(length) {
            Some(end) if end <= self.size => Ok(offset..end),
            _ => Err(malformed(format_args!("{what} runs past the end of the file"))),
        }
    }

    /// The caller bounds `length`.
    pub(crate) fn bytes(self, offset: u64, length: u64, what: &str) -> Result<Vec<u8>> {
        self.range(offset, length, what)?;
        let mut bytes = vec![0; length as usize];
        self.source.fill_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    pub(crate) fn words<const N: usize>(self, offset: u64, what: &str) -> Result<[u32; N]> {
        let mut words = [0; N];
        let bytes = self.bytes(offset, 4 * N as u64, what)?;
        for (word, bytes) in words.iter_mut().zip(bytes.as_chunks().0) {
            *word = u32::from_le_bytes(*bytes);
        }
        Ok(words)
    }

    /// Visits `count` entries of `size` bytes each.
    pub(crate) fn each_entry(
        self,
        offset: u64,
        (count, size): (u64, u64),
        what: &str,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let table = self.range(offset, count.saturating_mul(size), what)?;
        let step = BLOCK / size * size;
        for start in table.clone().step_by(step as usize) {
            let block = self.bytes(start, step.min(table.end - start), what)?;
            block.chunks_exact(size as usize).try_for_each(&mut visit)?;
        }
        Ok(())
    }

    pub(crate) fn each_record<T: Record>(
        self,
        offset: u64,
        count: u64,
        what: &str,
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        self.each_entry(offset, (count, T::size()), what, |bytes| {
            visit(bytes.pread_with(0, ELF64).map_err(malformed)?)
        })
    }

    /// The caller bounds `count`.
    pub(crate) fn records<T: Record>(self, offset: u64, count: u64, what: &str) -> Result<Vec<T>> {
        let mut records = Vec::with_capacity(count as usize);
        self.each_record(offset, count, what, |record| {
            records.push(record);
            Ok(())
        })?;
        Ok(records)
    }
}
