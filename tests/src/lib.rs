//! The simulated driver, and the harness that builds and runs C clients against it.
//!
//! The tests themselves always run on the host. With `CUSHIM_TEST_ARCH=aarch64` the C code is
//! cross-compiled and run under qemu, against the libraries in `CUSHIM_TEST_LIBDIR`.

mod cc;
pub mod fatbin;
pub mod host;
pub mod kernels;
pub mod patching;
mod process;
pub mod saxpy;
mod simulated;

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub use crate::cc::Cc;
pub use crate::process::{Finish, Finished, command};
pub use crate::simulated::{Simulated, call_with_zeros, params};

/// The libraries under test, laid out like an install's `lib`. They are built on first use.
pub fn libdir() -> &'static Path {
    static LIBDIR: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("CUSHIM_TEST_LIBDIR") {
        Some(directory) => directory.into(),
        None => cushim_dev::build::libraries().expect("the libraries should build"),
    });
    &LIBDIR
}

/// `libcuda_shim.so.1`.
pub fn shim() -> PathBuf {
    libdir().join("libcuda_shim.so.1")
}

/// The stand-in, `libcuda.so.1`.
pub fn stand_in() -> PathBuf {
    libdir().join("cuda-shim/libcuda.so.1")
}

/// The architecture of the C code, if it is not the host's.
pub fn foreign_arch() -> Option<String> {
    env::var("CUSHIM_TEST_ARCH").ok().filter(|arch| arch != env::consts::ARCH)
}
