//! `cargo xtask bench`.

use anyhow::{Result, bail};
use cuda_shim::Outcome;

/// bench.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> Result<Outcome> {
    bail!("nothing was asked for")
}
