//! What is under test: which libraries, on which architecture.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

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
