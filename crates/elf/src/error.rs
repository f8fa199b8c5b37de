//! Why a file cannot be read or edited.

use std::io;

pub type Result<T> = std::result::Result<T, Error>;

/// The caller knows the file's name, and adds it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not an ELF file")]
    NotElf,
    /// A sound file, as far as it was read, of a form that CUDA does not exist for.
    #[error("{0} ELF files are not supported")]
    Unsupported(&'static str),
    #[error("malformed ELF file: {0}; build or download it again")]
    Malformed(String),
    #[error("over the limit of {limit} {what}")]
    OverLimit { what: &'static str, limit: u64 },
    /// A sound file that takes no edit at all.
    #[error("{0}")]
    NotEditable(&'static str),
    /// A sound file that takes only edits that fit in place.
    #[error(
        "the edit needs another program header, but {0}; \
         link the file with a search path at least as long as the new one, or with a stock script"
    )]
    NoRoom(&'static str),
    #[error("a library name or directory is empty, or holds a NUL or a separator")]
    BadName,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(crate) fn malformed(why: impl ToString) -> Error {
    Error::Malformed(why.to_string())
}
