//! Finds the libraries that were installed with this command.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The soname of the library that programs link against.
pub const SHIM_SONAME: &str = "libcuda_shim.so.1";

/// The private directory of the stand-in, below the library directory.
pub const STAND_IN_DIR: &str = "cuda-shim";

/// The library directory as seen from `bin`. `cargo xtask dist` sets it to match `--libdir`.
const LIBDIR_FROM_BINDIR: &str = match option_env!("CUDA_SHIM_LIBDIR_FROM_BINDIR") {
    Some(path) => path,
    None => "../lib",
};

/// The directory that holds `libcuda_shim.so.1`.
///
/// It is found from this executable, so an install can be moved. A command that came from
/// `cargo install` has no library beside it and takes the system's.
pub fn library_dir() -> Result<PathBuf> {
    let executable = env::current_exe().context("cannot find this program's own path")?;
    let bindir = executable.parent().unwrap_or(Path::new("/"));
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let system = ["/usr/local/lib", "/usr/local/lib64", &multiarch, "/usr/lib64", "/usr/lib"];
    [bindir.join(LIBDIR_FROM_BINDIR)]
        .into_iter()
        .chain(system.map(PathBuf::from))
        .find(|directory| directory.join(SHIM_SONAME).is_file())
        .and_then(|directory| directory.canonicalize().ok())
        .with_context(|| {
            format!(
                "{SHIM_SONAME} is not installed beside this command or in a system directory; \
                 install your distribution's package, or run \
                 `cargo xtask dist --prefix {}` in a checkout of cuda-shim",
                crate::text::shell_word(bindir.parent().unwrap_or(bindir))
            )
        })
}
