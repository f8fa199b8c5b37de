//! How every one of the C libraries is linked.

use std::fs;

use anyhow::{Context, Result};

/// Tells cargo how to link the package that is being built, and returns its soname: the last
/// component of `path` under `[package.metadata.library]`.
pub fn link() -> Result<String> {
    println!("cargo::rerun-if-changed=Cargo.toml");
    // A build script runs in its package's directory, even if the script is another package's.
    let soname = soname(&fs::read_to_string("Cargo.toml")?)?;
    println!("cargo::rustc-link-arg=-Wl,-soname,{soname}");
    // A driver cannot be unloaded, and it may hold pointers to adapters.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    // References within the library must not be looked up, nor bound to another one's copy. It
    // exports no data, and plain `-Bsymbolic` would have the loader search it first for each import.
    println!("cargo::rustc-link-arg=-Wl,-Bsymbolic-functions");
    println!("cargo::rustc-link-arg=-Wl,-z,defs");
    // The start files only add clean-up for `dlclose`, and four symbols to look up at start-up.
    println!("cargo::rustc-link-arg=-nostartfiles");
    Ok(soname)
}

fn soname(manifest: &str) -> Result<String> {
    let manifest: toml::Table = toml::from_str(manifest)?;
    let path = || manifest.get("package")?.get("metadata")?.get("library")?.get("path")?.as_str();
    let path = path().context("Cargo.toml has no `path` under [package.metadata.library]")?;
    Ok(path.rsplit_once('/').map_or(path, |(_, name)| name).to_owned())
}

#[test]
fn the_soname_is_the_last_component_of_the_path() {
    let of = |path| soname(&format!("[package.metadata.library]\npath = {path:?}")).unwrap();
    assert_eq!(of("libcuda_shim.so.1"), "libcuda_shim.so.1");
    assert_eq!(of("cuda-shim/libcuda.so.1"), "libcuda.so.1");
    assert!(soname("[package]").unwrap_err().to_string().contains("package.metadata.library"));
}
