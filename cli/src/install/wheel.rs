//! The libraries of a command that came in a Python wheel.

use std::fs;
use std::path::{Path, PathBuf};

const DIST_INFO: &str = concat!("cuda_shim-", env!("CARGO_PKG_VERSION"), ".dist-info");

/// The library directory of each install of this very release below `prefix`.
pub(super) fn library_dirs(prefix: &Path) -> Vec<PathBuf> {
    // `pip install --target` puts the packages beside `bin`.
    let mut sites = vec![prefix.to_owned()];
    for lib in ["lib", "lib64"] {
        for entry in fs::read_dir(prefix.join(lib)).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let name = name.as_encoded_bytes();
            if name.starts_with(b"python") || name.starts_with(b"pypy") {
                let python = entry.path();
                sites.extend([python.join("site-packages"), python.join("dist-packages"), python]);
            }
        }
    }
    sites.retain(|site| site.join(DIST_INFO).is_dir());
    sites.sort();
    sites.iter().map(|site| site.join("cuda_shim/lib")).collect()
}
