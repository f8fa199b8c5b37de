//! `cuda-shim check`.

use anyhow::{Result, bail};

use crate::Outcome;

/// check.
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<Outcome> {
    bail!("nothing was asked for")
}
