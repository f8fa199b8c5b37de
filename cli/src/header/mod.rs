//! `cuda-shim header`.

use anyhow::{Result, bail};

use crate::Outcome;

/// header.
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<Outcome> {
    bail!("nothing was asked for")
}
