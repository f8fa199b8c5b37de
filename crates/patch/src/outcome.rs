//! What a run did.

use std::path::PathBuf;

use cushim_inspect::walk::Found;

pub struct Patched {
    pub files: Vec<(Found, Verdict)>,
    /// Whether `--use-shim` met a file that uses the driver, patched already or not.
    pub met_a_user: bool,
}

/// What became of a file.
pub enum Verdict {
    Unchanged,
    Changed(Vec<Change>),
    /// It is not a file that takes edits.
    Skipped(String),
    /// It is in a tree and cannot be read as ELF, as happens to test data.
    Damaged(anyhow::Error),
    Failed(anyhow::Error),
}

pub enum Change {
    Elf(cushim_elf::Change),
    /// The dynamic section had no room, and left the place that `_DYNAMIC` points to.
    MovedDynamicSection,
    /// A Python module imports this hook first.
    Hook(PathBuf),
}
