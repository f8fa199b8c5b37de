//! Finds the libraries that were installed with this command.

mod bundle;
mod wheel;

use std::env;
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

const SHIM_SONAME: &str = cushim_locate::libraries::CUDA.shim_soname;

/// The private directory of the stand-in, below the library directory.
pub(crate) const STAND_IN_DIR: &str = "cuda-shim";

/// The library directory as seen from `bin`. `cargo xtask dist` sets it to match `--libdir`.
const LIBDIR_FROM_BINDIR: &str = match option_env!("CUDA_SHIM_LIBDIR_FROM_BINDIR") {
    Some(path) => path,
    None => "../lib",
};

/// This program's own file, with links resolved. It needs no `/proc`.
pub(crate) fn executable() -> Result<PathBuf> {
    let path = env::current_exe().or_else(|_| path_given_to_exec().canonicalize());
    path.context("cannot find this program's own path")
}

/// It may be relative to the working directory, which the command never changes.
fn path_given_to_exec() -> &'static Path {
    // SAFETY: `getauxval` takes any key.
    let address = unsafe { libc::getauxval(libc::AT_EXECFN) } as *const c_char;
    if address.is_null() {
        return Path::new("");
    }
    // SAFETY: this entry points to a C string on the initial stack, which lasts as long as the
    // process.
    Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(address) }.to_bytes()))
}

/// The directory that holds `libcuda_shim.so.1`.
///
/// It is found from this executable, so an install can be moved. A command that came from
/// `cargo install` carries the libraries inside it, and unpacks them.
pub(crate) fn library_dir() -> Result<PathBuf> {
    let executable = executable()?;
    let bindir = executable.parent().unwrap_or(Path::new("/"));
    let prefix = bindir.parent().unwrap_or(bindir);
    let has_shim = |directory: &PathBuf| directory.join(SHIM_SONAME).is_file();

    let mut own = wheel::library_dirs(prefix).into_iter().chain([bindir.join(LIBDIR_FROM_BINDIR)]);
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let system = ["/usr/local/lib", "/usr/local/lib64", &multiarch, "/usr/lib64", "/usr/lib"];
    let directory = if let Some(directory) = own.find(has_shim) {
        directory
    } else if bundle::is_present() {
        bundle::unpack(prefix)?
    } else if let Some(directory) = system.map(PathBuf::from).into_iter().find(has_shim) {
        directory
    } else {
        bail!(
            "{SHIM_SONAME} is not installed beside this command or in a system directory; \
             install your distribution's package, or run \
             `cargo xtask dist --prefix {}` in a checkout of cuda-shim",
            cushim_inspect::text::shell_word(prefix)
        );
    };
    Ok(directory.canonicalize()?)
}
