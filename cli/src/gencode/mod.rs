//! `cuda-shim gencode`.

use anyhow::{Result, bail};

use crate::Outcome;

/// gencode.
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<Outcome> {
    bail!("nothing was asked for")
}
