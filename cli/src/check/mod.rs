//! `cuda-shim check`.
//!
//! [`inputs`] reads the uses of each file, [`report`] judges them, with the help of
//! [`packaging`], and [`text`] or [`json`] prints the result.

mod inputs;
mod json;
mod min_driver;
mod packaging;
mod report;
mod text;

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use cushim_fatbin::Arch;
pub use cushim_inspect::Mode;

use crate::Outcome;
use crate::check::inputs::Inputs;
pub use crate::check::min_driver::min_driver;
use crate::check::report::{Report, Target};
use crate::target::Driver;

/// Tell which driver and GPU a build needs, with no GPU at hand.
///
/// With no flags, gives the oldest driver that each file needs, bare and with the shim, and what
/// sets that floor. With --driver or --gpu, gives a verdict: runs, runs with the shim, will not
/// run, or unknown. It looks at imported entry points, cudart, kernels and how the file is linked.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cuda-shim check build/
  cuda-shim check dist/*.whl --driver 535.104.05 --gpu sm_90

Exit status: 0 fine or unknown, 1 a file will not run as it stands, 2 bad usage or input.")]
pub struct Args {
    /// Programs, shared libraries, fatbins, wheels, and directories of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// The driver to run on: a CUDA version (12.2) or a release (535.104.05)
    #[arg(long, value_name = "VERSION")]
    driver: Option<Driver>,

    /// A GPU to run on, such as sm_90 or 9.0; may be repeated
    #[arg(long = "gpu", value_name = "ARCH", value_delimiter = ',')]
    gpus: Vec<Arch>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let gpus: BTreeSet<_> = args.gpus.iter().map(|arch| arch.gpu).collect();
    let target = Target { driver: args.driver, gpus: gpus.into_iter().collect() };
    let Inputs { subjects, failures, examined } = Inputs::read(&args.paths)?;
    let reports: Vec<_> = subjects.into_iter().map(|it| Report::new(it, &target)).collect();

    let mut out = BufWriter::new(anstream::stdout());
    if args.json {
        json::write(&mut out, &target, &reports, &failures)?;
    } else if examined > 0 || failures.is_empty() {
        text::write(&mut out, &target, &reports, examined)?;
    }
    out.flush()?;

    let mut errors = failures.iter().map(text::failure);
    if let Some(last) = errors.next_back() {
        errors.try_for_each(|error| writeln!(io::stderr(), "error: {error}"))?;
        bail!(last);
    }
    let fails = reports.iter().any(|report| report.verdict.fails());
    Ok(if fails { Outcome::Finding } else { Outcome::Fine })
}

/// The entry of a search path as the loader reads it in `file`.
pub(crate) fn expand_origin(entry: &std::ffi::OsStr, file: &std::path::Path) -> PathBuf {
    cushim_inspect::Loader::of_this_process().expand(entry, file, cushim_elf::Machine::X86_64)
}
