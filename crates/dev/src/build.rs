//! Builds the workspace's products with cargo.

use std::env;
use std::path::PathBuf;

use anyhow::Result;
use xshell::{Cmd, Shell};

use crate::{root, target_dir};

/// Builds the `cuda-shim` command for this machine, optimised or not, and returns its path.
pub fn cli(release: bool) -> Result<PathBuf> {
    let sh = Shell::new()?;
    let (profile, directory) = if release { ("release", "release") } else { ("dev", "debug") };
    cargo(&sh, "build").args(["--quiet", "--package", "cuda-shim", "--profile", profile]).run()?;
    Ok(target_dir().join(directory).join("cuda-shim"))
}

/// A cargo command that works on this workspace, whatever the current directory.
pub fn cargo<'a>(sh: &'a Shell, subcommand: &str) -> Cmd<'a> {
    sh.cmd(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .arg(subcommand)
        .arg("--manifest-path")
        .arg(root().join("Cargo.toml"))
        .arg("--target-dir")
        .arg(target_dir())
        .quiet()
}
