//! `cuda-shim patch` on other linkers' output, for aarch64, and on real libraries and wheels.

mod bindings;
mod faults;
mod linkers;
mod nvidia;

use std::path::PathBuf;
use std::sync::LazyLock;

use cushim_tests::patching::Lab;

const STRIPPERS: &[&str] = &["strip", "llvm-strip"];

static CLI: LazyLock<PathBuf> = LazyLock::new(|| cushim_dev::build::cli(false).unwrap());

fn lab() -> Lab {
    Lab::new(&*CLI)
}

/// Files for aarch64, which run with 64 KiB pages.
fn aarch64_lab() -> Lab {
    const QEMU: &[&str] = &["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-p", "65536"];
    Lab::with_tools(&*CLI, "aarch64-linux-gnu-gcc", QEMU)
}
