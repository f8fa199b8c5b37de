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
mod subject;

pub use crate::cc::Cc;
pub use crate::process::{Finish, Finished, command};
pub use crate::simulated::{Simulated, call_with_zeros, params};
pub use crate::subject::{foreign_arch, libdir, shim, stand_in};
