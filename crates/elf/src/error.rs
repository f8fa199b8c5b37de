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
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(crate) fn malformed(why: impl ToString) -> Error {
    Error::Malformed(why.to_string())
}
