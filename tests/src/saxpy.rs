//! The example program, which the demo and the tests both run.

use std::path::{Path, PathBuf};

use crate::{Cc, Finish, Finished, Simulated, command, shim};

/// The example, linked so that the loader binds every symbol at start-up.
pub fn example() -> Cc {
    Cc::file("examples/saxpy/saxpy.c").link(shim()).flag("-Wl,-z,now")
}

/// A simulated driver that does on the CPU what the example's kernel would do.
pub fn simulated_driver(version: &str) -> PathBuf {
    Simulated::new(version).source(include_str!("saxpy.c")).build()
}

/// Runs it with `CUDA_SHIM_LOG=1`.
pub fn run(program: &Path, driver: &Path) -> Finished {
    command(program).env("CUDA_SHIM_LOG", "1").env("CUDA_SHIM_DRIVER", driver).finish()
}

/// Each symbol in a log, in the order of first use, with its route.
pub fn routes(log: &str) -> Vec<(&str, &str)> {
    let lines = log.lines().filter_map(|line| line.strip_prefix("cuda-shim: ")?.split_once(": "));
    lines.filter(|(symbol, _)| cushim_abi::Symbol::named(symbol).is_some()).collect()
}
