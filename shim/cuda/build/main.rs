//! Expands the tables into the library's exports and typed bindings, and sets its link flags.
//!
//! Two packages share this script and `src/`. They differ in nothing but the soname.

mod bindings;

use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;
use cushim_abi::Symbol;
use cushim_version::ToolkitVersion;

/// The toolkit whose types the adapters are written against. It is pinned because adapters refuse
/// what they find in reserved bytes: a field that a later toolkit carves out of those must not
/// slip past them.
const ADAPTERS_TOOLKIT: ToolkitVersion = ToolkitVersion::new(13, 5);

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=Cargo.toml");
    let is_stand_in = env::var("CARGO_PKG_NAME")?.ends_with("stand-in");
    println!("cargo::rustc-check-cfg=cfg(stand_in)");
    if is_stand_in {
        println!("cargo::rustc-cfg=stand_in");
    }
    let soname = if is_stand_in { "libcuda.so.1" } else { "libcuda_shim.so.1" };
    println!("cargo::rustc-link-arg=-Wl,-soname,{soname}");
    // A driver cannot be unloaded, and it may hold pointers to adapters.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    // References within the library must not be looked up, nor bound to the other soname's copy.
    println!("cargo::rustc-link-arg=-Wl,-Bsymbolic");
    println!("cargo::rustc-link-arg=-Wl,-z,defs");
    // The start files only add clean-up for `dlclose`, and four symbols to look up at start-up.
    println!("cargo::rustc-link-arg=-nostartfiles");

    let out = PathBuf::from(env::var("OUT_DIR")?);
    let table = cushim_tables::committed(ADAPTERS_TOOLKIT)?;
    let exports: String = Symbol::all().map(|symbol| format!("export!({symbol});\n")).collect();
    fs::write(out.join("exports.rs"), exports)?;
    fs::write(out.join("types.rs"), bindings::types(&table)?)?;
    fs::write(out.join("calls.rs"), bindings::calls(&table)?)?;
    Ok(fs::write(out.join("adapters.rs"), bindings::adapter_addresses(&table)?)?)
}
