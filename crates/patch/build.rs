//! Lists the recipes of `patches/`, so that adding one is adding its file.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let directory = directory_in("CARGO_MANIFEST_DIR")?.join("../../patches");
    println!("cargo::rerun-if-changed={}", directory.display());
    let mut rows = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".toml") {
            rows.push(format!("({name:?}, {:?})", fs::read_to_string(entry.path())?));
        }
    }
    rows.sort();
    fs::write(directory_in("OUT_DIR")?.join("shipped.rs"), format!("[{}]", rows.join(",")))
}

fn directory_in(variable: &str) -> io::Result<PathBuf> {
    Ok(env::var_os(variable).ok_or(io::ErrorKind::NotFound)?.into())
}
