//! `cuda-shim patch`.

use anyhow::{Result, bail};

use crate::Outcome;

/// Edit the libraries and search paths of ELF files.
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<Outcome> {
    bail!("no edit was asked for")
}
