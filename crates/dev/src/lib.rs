//! What the xtask and the tests share: the workspace's paths, builds and cached downloads.

pub mod build;
pub mod debian;
pub mod download;
pub mod generated;
pub mod nvidia;

use std::env;
use std::path::{Path, PathBuf};

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in crates/dev")
}

/// Where builds and scratch files go.
pub fn target_dir() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}
