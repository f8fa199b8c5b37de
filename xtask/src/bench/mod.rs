//! `cargo xtask bench`: each topic measures us beside the peers, and prints Markdown tables.

mod calls;
mod check;
mod measure;
mod patch;

use anyhow::Result;
use clap::ValueEnum;
use cuda_shim::Outcome;

/// Measure the library and the command beside their peers. It needs valgrind, pip and micromamba.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What to measure; everything by default.
    topics: Vec<Topic>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Topic {
    /// The cost of a call, and of start-up.
    Calls,
    Patch,
    Check,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let topics = if args.topics.is_empty() { Topic::value_variants() } else { &args.topics };
    for topic in topics {
        match topic {
            Topic::Calls => calls::run()?,
            Topic::Patch => patch::run()?,
            Topic::Check => check::run()?,
        }
    }
    Ok(Outcome::Fine)
}
