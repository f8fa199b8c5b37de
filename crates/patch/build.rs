//! Lists the recipes of `patches/`, so that adding one is adding its file.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../patches");
    println!("cargo::rerun-if-changed={}", directory.display());
    let mut rows = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".toml") {
            rows.push(format!("({name:?}, include_str!({:?}))", entry.path()));
        }
    }
    rows.sort();
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(out.join("shipped.rs"), format!("[{}]", rows.join(",")))
}
