//! Expands a table into a library's exports and typed bindings, at build time.
//!
//! A library's build script calls [`link()`], describes its API as an [`Api`], and writes the
//! [`Expansion`]. The generated code relies on `crate::Address`, on `crate::slots::current(symbol)`,
//! on a macro `export!(name)`, and on the types and calls being included in `crate::sys`.
//!
//! # An adapter makes only the calls that its row lists
//!
//! There is no free function for an entry point. Each is the one method of a trait in `calls`, and
//! an adapter's first argument is a value that implements the traits of its row, and no others:
//!
//! ```text
//! unsafe fn cuCtxCreate_v4(call: impl row::cuCtxCreate_v4, context: *mut CUcontext, …) -> CUresult {
//!     call.cuCtxCreate_v3(context, …)
//! }
//! ```
//!
//! Only the generated `extern "C"` wrapper can make that value. It has the table's prototype, so a
//! wrong signature does not compile either.

mod calls;
mod link;
mod types;

use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;
use cushim_tables::{EntryPoint, Table};

pub use crate::link::link;

/// What a library exports, and what its adapters are written against.
pub struct Api<'a> {
    pub table: &'a Table,
    /// The header whose types and prototypes become Rust: `cuda.h`.
    pub header: &'a str,
    /// The C type that an entry point returns.
    pub returns: fn(&EntryPoint) -> &str,
    /// The path of the type that has a constant for each name: `cushim_abi::Symbol`.
    pub symbol_type: &'a str,
    /// Every export, also those that `table` lacks.
    pub names: Vec<&'a str>,
    pub rows: Vec<Row<'a>>,
}

/// An adapter. If `symbol` has a per-thread twin, that is adapted through the twins of `calls`.
pub struct Row<'a> {
    pub symbol: &'a str,
    /// Every entry point that it may call, whether always or only for some arguments.
    pub calls: Vec<&'a str>,
}

/// Rust source. Each field is written to a file of its name.
pub struct Expansion {
    /// `export!(name);` for each export.
    pub exports: String,
    /// The header's types and enumerators. They need `c_char` and `c_void` in scope.
    pub types: String,
    /// The trait `Caller`, and the modules `prototype`, `calls` and `row`.
    pub calls: String,
    /// An expression for the address of the adapter of `symbol`, if it has one. The adapters must
    /// be in the scope of the module that includes it.
    pub adapters: String,
}

impl Api<'_> {
    pub fn expand(&self) -> Result<Expansion> {
        Ok(Expansion {
            exports: self.names.iter().map(|name| format!("export!({name});\n")).collect(),
            types: types::definitions(self.table, self.header)?,
            calls: calls::traits(self)?,
            adapters: calls::adapter_addresses(self)?,
        })
    }
}

impl Expansion {
    /// Writes the four files to cargo's `OUT_DIR`.
    pub fn write(&self) -> Result<()> {
        let out = PathBuf::from(env::var("OUT_DIR")?);
        fs::write(out.join("exports.rs"), &self.exports)?;
        fs::write(out.join("types.rs"), &self.types)?;
        fs::write(out.join("calls.rs"), &self.calls)?;
        Ok(fs::write(out.join("adapters.rs"), &self.adapters)?)
    }
}
