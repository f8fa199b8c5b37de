//! `cargo xtask bench`: each topic measures us beside the peers, and prints Markdown tables.

mod calls;
mod check;
mod environment;
mod kernels;
mod measure;
mod patch;
mod start_up;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use cuda_shim::Outcome;
use cushim_dev::target_dir;

/// Measure the library and the command beside their peers. It needs valgrind, pip and micromamba.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What to measure; everything by default.
    topics: Vec<Topic>,
    /// Where `environment` makes its copies, which take 13 GB; beside the build by default.
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Topic {
    Calls,
    StartUp,
    Kernels,
    Patch,
    Check,
    /// `patch` and `check` on a PyTorch environment.
    Environment,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let topics = if args.topics.is_empty() { Topic::value_variants() } else { &args.topics };
    for topic in topics {
        match topic {
            Topic::Calls => calls::run()?,
            Topic::StartUp => start_up::run()?,
            Topic::Kernels => kernels::run()?,
            Topic::Environment => {
                environment::run(args.scratch.as_deref().unwrap_or(&target_dir()))?
            }
            Topic::Patch => patch::run()?,
            Topic::Check => check::run()?,
        }
    }
    Ok(Outcome::Fine)
}
