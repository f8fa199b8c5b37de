//! Copies a file as cheaply as its file system allows.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;

/// Makes the empty file `to` a copy of the first `length` bytes of `from`. Holes stay holes.
pub(crate) fn copy_start(mut from: &File, mut to: &File, length: u64) -> io::Result<()> {
    let mut position = 0;
    while let Some(data) = next_data(from, position..length)? {
        from.seek(io::SeekFrom::Start(data.start))?;
        to.seek(io::SeekFrom::Start(data.start))?;
        // Between files this is `copy_file_range`, which shares blocks where that is possible.
        if io::copy(&mut from.take(data.end - data.start), &mut to)? < data.end - data.start {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        position = data.end;
    }
    if position < length {
        to.set_len(length)?;
    }
    Ok(())
}

/// The first stretch of `range` that is not a hole.
fn next_data(file: &File, range: Range<u64>) -> io::Result<Option<Range<u64>>> {
    if range.is_empty() {
        return Ok(None);
    }
    let data = match seek(file, SeekFrom::Data(range.start)) {
        Ok(start) => start..seek(file, SeekFrom::Hole(start))?.min(range.end),
        Err(Errno::NXIO) => return Ok(None),
        // This file system does not know where its holes are.
        Err(Errno::INVAL | Errno::OPNOTSUPP) => range,
        Err(error) => return Err(error.into()),
    };
    Ok(Some(data).filter(|data| !data.is_empty()))
}
