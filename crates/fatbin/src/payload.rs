//! Tells an entry that holds code from one that holds none.

use std::io::Read;
use std::ops::Range;

use cushim_elf::Source;
use memchr::memmem;
use ruzstd::decoding::StreamingDecoder;

use crate::{Compression, Kind, Result};

/// An entry without code takes 1 to 3 kB. A larger one than this is taken to have some, unread.
const MAX_EMPTY: u64 = 8 << 10;

pub(crate) struct Payload {
    pub(crate) kind: Kind,
    pub(crate) compression: Compression,
    pub(crate) range: Range<u64>,
    pub(crate) compressed_size: u64,
    pub(crate) expanded_size: u64,
}

impl Payload {
    /// False only if the payload was read and has no function in it.
    pub(crate) fn has_code(&self, source: &dyn Source) -> Result<bool> {
        // A cubin has a section for each function, named after it.
        let sign: &[u8] = match self.kind {
            Kind::Cubin => b".text.",
            Kind::Ptx => b".entry",
            Kind::Index => return Ok(false),
            Kind::LtoIr | Kind::TileIr | Kind::Other(_) => return Ok(true),
        };
        let size = self.range.end - self.range.start;
        if size.max(self.expanded_size) > MAX_EMPTY {
            return Ok(true);
        }
        let mut bytes = vec![0; size as usize];
        source.fill_at(&mut bytes, self.range.start)?;
        Ok(self.expand(bytes).is_none_or(|bytes| memmem::find(&bytes, sign).is_some()))
    }

    fn expand(&self, bytes: Vec<u8>) -> Option<Vec<u8>> {
        let compressed = bytes.get(..self.compressed_size as usize);
        let mut expanded = vec![0; self.expanded_size as usize];
        match self.compression {
            Compression::None => return Some(bytes),
            Compression::Lz4 => _ = lz4_flex::decompress_into(compressed?, &mut expanded).ok()?,
            Compression::Zstd => {
                let decoder = StreamingDecoder::new_with_max_window_size(compressed?, MAX_EMPTY);
                decoder.ok()?.read_exact(&mut expanded).ok()?;
            }
            Compression::Other => return None,
        }
        Some(expanded)
    }
}
