//! Builds the workspace's products with cargo.

use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;
use xshell::{Cmd, Shell};

use crate::generated::{self, Mode};
use crate::{root, target_dir};

/// Builds the `cuda-shim` command for this machine, optimised or not, and returns its path.
pub fn cli(release: bool) -> Result<PathBuf> {
    let sh = Shell::new()?;
    let (profile, directory) = if release { ("release", "release") } else { ("dev", "debug") };
    cargo(&sh, "build").args(["--quiet", "--package", "cuda-shim", "--profile", profile]).run()?;
    Ok(target_dir().join(directory).join("cuda-shim"))
}

/// Builds the two libraries as `dist` does, and returns a directory that is laid out like an
/// install's `lib`.
pub fn libraries() -> Result<PathBuf> {
    let sh = Shell::new()?;
    let packages = LIBRARIES.iter().flat_map(|library| ["--package", library.package]);
    cargo(&sh, "build").args(["--quiet", "--profile", "library"]).args(packages).run()?;
    let directory = target_dir().join("libraries");
    install_libraries(&target_dir().join("library"), &directory)?;
    Ok(directory)
}

/// One of the two sonames.
pub struct Library {
    pub package: &'static str,
    /// Below the library directory.
    pub path: &'static str,
}

pub const LIBRARIES: [Library; 2] = [
    Library { package: "cushim", path: "libcuda_shim.so.1" },
    Library { package: "cushim-stand-in", path: "cuda-shim/libcuda.so.1" },
];

/// Copies the libraries from cargo's output directory, and links their unversioned names to them.
fn install_libraries(built: &Path, libdir: &Path) -> Result<()> {
    for Library { package, path } in LIBRARIES {
        let artifact = built.join(format!("lib{}.so", package.replace('-', "_")));
        let path = libdir.join(path);
        generated::sync(&path, fs::read(artifact)?, Mode::Write)?;
        match symlink(path.file_name().unwrap_or_default(), path.with_extension("")) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            linked => linked?,
        }
    }
    Ok(())
}

/// A cargo command that works on this workspace, whatever the current directory.
pub fn cargo<'a>(sh: &'a Shell, subcommand: &str) -> Cmd<'a> {
    cargo_in(sh, subcommand, &target_dir())
}

/// Like [`cargo`], with a target directory of the caller's choice.
pub fn cargo_in<'a>(sh: &'a Shell, subcommand: &str, target_dir: &Path) -> Cmd<'a> {
    sh.cmd(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .arg(subcommand)
        .arg("--manifest-path")
        .arg(root().join("Cargo.toml"))
        .arg("--target-dir")
        .arg(target_dir)
        // It is compiled into the libraries, and only `dist --driver-dir` may set it.
        .env_remove("CUDA_SHIM_DRIVER_DIRS")
        .quiet()
}
