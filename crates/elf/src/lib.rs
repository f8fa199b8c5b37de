//! Reads and edits the dynamic section of ELF files.
//!
//! Nothing here holds a file in memory, or trusts it: each table is read in blocks through a
//! [`Source`], after its place and size have been checked against the file and the [`limits`].

mod error;
pub mod limits;
mod read;
mod source;
mod strings;
mod symbols;

pub use goblin::elf::{ProgramHeader, SectionHeader};

pub use crate::error::{Error, Result};
pub use crate::read::{Elf, Kind, Machine, SearchPath, SearchTag, is_elf};
pub use crate::source::Source;
pub use crate::symbols::Import;
