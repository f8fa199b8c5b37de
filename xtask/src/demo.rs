//! `cargo xtask demo`: one program on every driver.

use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use cuda_shim::Outcome;
use cushim_tests::fatbin::{fatbin, ptx};
use cushim_tests::kernels::{Loaded, Loading};
use cushim_tests::{Finish, Finished, saxpy};
use cushim_version::ToolkitVersion;

/// Build one C example, and show its calls' routes with no driver, on simulated ones and on yours.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

const TOOLKIT: ToolkitVersion = ToolkitVersion::new(13, 2);

pub(crate) fn run(_: Args) -> Result<Outcome> {
    let out = &mut io::stdout().lock();
    writeln!(out, "Building examples/saxpy/saxpy.c once, with toolkit {TOOLKIT}'s declarations.")?;
    let program = saxpy::example().toolkit(TOOLKIT).program();

    let run = saxpy::run(&program, Path::new("/dev/null"));
    ensure!(show(out, "No driver", &run)?, "the example failed with no driver");
    for version in ["11.2", "12.2", "13.2"] {
        let run = saxpy::run(&program, &saxpy::simulated_driver(version));
        let title = format!("Simulated driver {version} (a test double; no GPU is used)");
        ensure!(show(out, &title, &run)?, "the example failed on simulated driver {version}");
    }

    show_kernels(out)?;

    // This one keeps the user's environment, which may be what leads to the driver.
    let run = Command::new(&program).env("CUDA_SHIM_LOG", "1").finish();
    if saxpy::routes(&run.stderr).contains(&("cuInit", "no driver")) {
        writeln!(out, "\nThis host's driver: there is none, so that run is left out.")?;
    } else if !show(out, "This host's driver", &run)? {
        writeln!(out, "`cargo run --package cuda-shim -- doctor` says what is wrong with it.")?;
        return Ok(Outcome::Finding);
    }
    Ok(Outcome::Fine)
}

/// Loads a kernel as toolkit 13.2 packs it, on a driver that would give error 222.
fn show_kernels(out: &mut impl Write) -> Result<()> {
    writeln!(out, "\nA kernel of PTX 9.2, compressed with zstd, on simulated drivers")?;
    let image = fatbin([ptx("75", [9, 2])
        .with_code(".version 9.2\n.target sm_75\n.entry kernel() { ret; }\n")
        .zstd()]);
    for version in ["12.2", "13.2"] {
        let Loaded { copy, log, .. } = Loading::on(version).load("ModuleData", &[&image]);
        match String::from_utf8_lossy(&copy).split_once(".version ") {
            Some((_, rest)) => {
                writeln!(out, "  {version} gets a copy, of PTX {}\n    {log}", &rest[..3])?
            }
            None => writeln!(out, "  {version} gets the program's own image")?,
        }
    }
    Ok(())
}

/// Returns whether the run succeeded.
fn show(out: &mut impl Write, title: &str, run: &Finished) -> Result<bool> {
    writeln!(out, "\n{title}")?;
    let routes = saxpy::routes(&run.stderr);
    let (native, others): (Vec<_>, Vec<_>) =
        routes.iter().partition(|(_, route)| *route == "native");
    for &(symbol, route) in others {
        writeln!(out, "  {symbol:<24}{route}")?;
    }
    let native: Vec<_> = native.iter().map(|(symbol, _)| *symbol).collect();
    for (index, symbols) in native.chunks(4).enumerate() {
        writeln!(out, "  {:<8}{}", if index == 0 { "native:" } else { "" }, symbols.join(" "))?;
    }
    let own_errors = run.stderr.lines().filter(|line| !line.starts_with("cuda-shim: "));
    for line in run.stdout.lines().chain(own_errors) {
        writeln!(out, "  => {line}")?;
    }
    Ok(run.status.success())
}
