//! `cargo xtask conformance`: the second ring of tests, in `tests/conformance`.

use anyhow::Result;
use cuda_shim::Outcome;
use cushim_dev::build::cargo;
use xshell::Shell;

/// Test against NVIDIA's real headers, runtimes and drivers, under qemu, with Nix and as packages.
///
/// It needs pip, micromamba and the Debian packages of ci/packages, but no GPU.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Run only the tests whose names contain one of these, such as `tables` or `nix`.
    filters: Vec<String>,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let sh = Shell::new()?;
    let tests = cargo(&sh, "test")
        .args(["--workspace", "--features", "cushim-tests/conformance", "--test", "conformance"])
        .arg("--")
        .args(args.filters);
    let status = std::process::Command::from(tests).status()?;
    Ok(if status.success() { Outcome::Fine } else { Outcome::Finding })
}
