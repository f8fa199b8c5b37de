//! `cuda-shim patch`.

mod stubs;

use anyhow::{Result, bail};

pub use self::stubs::is_stub_directory;
use crate::Outcome;

/// Edit the libraries and search paths of ELF files.
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<Outcome> {
    bail!("no edit was asked for")
}
