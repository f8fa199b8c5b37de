//! Reads the entries of CUDA fat binaries.
//!
//! A fatbin holds the kernels of one translation unit in several forms, of which the driver loads
//! the one that suits the GPU. Only headers are read, and none of them is trusted.

mod arch;
mod payload;
mod read;

use std::collections::BTreeMap;
use std::ops::Range;
use std::{fmt, io};

use cushim_elf::Source;

pub use crate::arch::{Arch, Gpu, Suffix};
pub use crate::read::MAGIC;

/// The most headers, of fatbins and of entries, that are read from one file.
pub const MAX_HEADERS: usize = 1 << 20;

/// The most entries that are kept for one file. Fatbins that are alike count once.
pub const MAX_ENTRIES: usize = 1 << 14;

/// The fatbins of one file. A large library has thousands, but of only a few kinds.
#[derive(Debug, Default)]
pub struct Fatbins {
    counts: BTreeMap<Fatbin, usize>,
    headers: usize,
    entries: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fatbin {
    pub entries: Vec<Entry>,
    /// nvcc's link step adds a fatbin with no code, whose architectures say nothing of the program.
    pub has_code: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub kind: Kind,
    pub arch: Arch,
    /// For PTX the version of its ISA. For a cubin, the minor number is its ELF ABI.
    pub version: Version,
    pub compression: Compression,
    /// Compressed together with other entries, by `nvcc --concat`.
    pub concatenated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Cubin,
    Ptx,
    /// For link-time optimisation.
    LtoIr,
    TileIr,
    /// A table of the other entries.
    Index,
    Other(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u16,
    pub minor: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Compression {
    None,
    Lz4,
    Zstd,
    Other,
}

/// The caller knows the file's name, and adds it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("malformed fatbin at offset {offset:#x}: {why}; build or download the file again")]
    Malformed { offset: u64, why: &'static str },
    #[error("over the limit of {limit} {what}")]
    OverLimit { what: &'static str, limit: usize },
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Fatbins {
    /// Adds a `.nv_fatbin` section or a `.fatbin` file: fatbins, with only zeros between them.
    pub fn add_section(&mut self, source: &dyn Source, mut range: Range<u64>) -> Result<()> {
        while let Some(start) = read::skip_zeros(source, range.clone())? {
            range.start = self.add(source, start..range.end)?;
        }
        Ok(())
    }

    /// Adds the fatbins that lie among other data. What only starts like one is passed over.
    pub fn add_embedded(&mut self, source: &dyn Source, mut range: Range<u64>) -> Result<()> {
        while let Some(start) = read::find_magic(source, range.clone())? {
            range.start = match self.add(source, start..range.end) {
                Err(Error::Malformed { .. }) => start + MAGIC.len() as u64,
                end => end?,
            };
        }
        Ok(())
    }

    /// Each kind of fatbin, and how many there are of it.
    pub fn iter(&self) -> impl Iterator<Item = (&Fatbin, usize)> + Clone {
        self.counts.iter().map(|(fatbin, &count)| (fatbin, count))
    }

    /// Adds the fatbin that `range` starts with, and returns its end.
    fn add(&mut self, source: &dyn Source, range: Range<u64>) -> Result<u64> {
        let (fatbin, end) = read::Reader { source, headers: &mut self.headers }.fatbin(range)?;
        if !self.counts.contains_key(&fatbin) {
            self.entries = read::within_entry_limit(self.entries + fatbin.entries.len())?;
        }
        *self.counts.entry(fatbin).or_default() += 1;
        Ok(end)
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Cubin => "cubin",
            Kind::Ptx => "ptx",
            Kind::LtoIr => "lto-ir",
            Kind::TileIr => "tile-ir",
            Kind::Index => "index",
            Kind::Other(_) => "other",
        }
    }
}

impl Compression {
    pub fn name(self) -> &'static str {
        match self {
            Compression::None => "none",
            Compression::Lz4 => "lz4",
            Compression::Zstd => "zstd",
            Compression::Other => "other",
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
