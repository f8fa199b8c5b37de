//! Reads and edits the dynamic section of ELF files.
//!
//! Nothing here holds a file in memory, or trusts it: each table is read in blocks through a
//! [`Source`], after its place and size have been checked against the file and the [`limits`].
//!
//! An edit has three steps. [`Elf`] reads. [`Edit`] collects what should change and turns it into
//! a [`Plan`], without side effects. The plan then writes a new file; the old one is only read.

mod binding;
mod copy;
mod dynamic;
mod dynstr;
mod edit;
mod error;
mod layout;
pub mod limits;
mod movable;
mod plan;
mod read;
mod source;
mod strings;
mod symbols;
mod versions;

pub use goblin::elf::{ProgramHeader, SectionHeader};

pub use crate::binding::{Export, Reference, SymbolVersion, SymbolVersions};
pub use crate::edit::{Change, Edit};
pub use crate::error::{Error, Result};
pub use crate::plan::Plan;
pub use crate::read::{Elf, Kind, Machine, SearchPath, SearchTag, is_elf};
pub use crate::source::{Buffered, Source};
pub use crate::symbols::Import;
