//! Builds the C libraries into the command when nothing else is going to install them.
//!
//! `cargo install` takes executables only. `cargo xtask dist` installs the libraries itself, and
//! the tests build their own.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SET_BY_DIST: &str = "CUDA_SHIM_LIBDIR_FROM_BINDIR";

fn main() -> Result<()> {
    println!("cargo::rerun-if-env-changed={SET_BY_DIST}");
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("..");
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let mut entries = String::new();
    let mut hasher = DefaultHasher::new();
    if must_bundle(&root)? {
        for (path, file) in build_libraries(&root, &out)? {
            fs::read(&file)?.hash(&mut hasher);
            entries += &format!("({path:?}, include_bytes!({file:?})),");
        }
    }
    println!("cargo::rustc-env=BUNDLE_HASH={:016x}", hasher.finish());
    Ok(fs::write(out.join("bundle.rs"), format!("&[{entries}]"))?)
}

/// Cargo does not say that it is installing. It then optimises, or has checked out the source.
fn must_bundle(root: &Path) -> Result<bool> {
    let may_be_installed = env::var("PROFILE")? == "release" || root.join(".cargo-ok").exists();
    Ok(may_be_installed && env::var_os(SET_BY_DIST).is_none())
}

/// Each library's path below the library directory, and its built file.
fn build_libraries(root: &Path, out: &Path) -> Result<Vec<(String, PathBuf)>> {
    for input in ["Cargo.lock", "Cargo.toml", "crates", "shim", "symbols"] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    let target = env::var("TARGET")?;
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(root).stdout(io::stderr()).env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo.args(["build", "--locked", "--profile=library", "--target", &target]);
    cargo.arg("--target-dir").arg(out);

    let mut libraries = Vec::new();
    for entry in fs::read_dir(root.join("shim"))? {
        let Ok(manifest) = fs::read_to_string(entry?.path().join("Cargo.toml")) else { continue };
        let package = value(&manifest, "[package]", "name")?;
        let path = value(&manifest, "[package.metadata.library]", "path")?;
        cargo.args(["--package", package]);
        let file = format!("{target}/library/lib{}.so", package.replace('-', "_"));
        libraries.push((path.to_owned(), out.join(file)));
    }
    if !cargo.status()?.success() {
        return Err("cannot build the C libraries".into());
    }
    libraries.sort();
    Ok(libraries)
}

/// A string in one of our own manifests. A TOML parser would be compiled for every build.
fn value<'a>(manifest: &'a str, table: &str, key: &str) -> Result<&'a str> {
    let start = format!("{key} = \"");
    let mut lines = manifest.lines().skip_while(|line| *line != table);
    let text = lines.find_map(|line| line.strip_prefix(&start)?.strip_suffix('"'));
    Ok(text.ok_or_else(|| format!("a manifest below shim/ has no `{key}` in {table}"))?)
}
