//! `cargo xtask symbols`: NVIDIA's headers in, `symbols/<ctk>.json` out.
//!
//! The C compiler preprocesses the headers and computes every number ([`compiler`], [`probe`]), and
//! lang-c parses the declarations ([`syntax`]). Nothing here knows a function by name.

mod compiler;
mod entry_points;
mod headers;
mod probe;
mod syntax;
mod table;
mod types;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cuda_shim::Outcome;
use cuda_shim::text::printable;
use cushim_dev::generated::{self, Mode};
use cushim_dev::{nvidia, root};
use cushim_tables::Table;
use cushim_version::ToolkitVersion;

use self::headers::Headers;

/// Generate a toolkit's symbol table from NVIDIA's headers.
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("toolkit").required(true).multiple(true))]
pub(crate) struct Args {
    /// The toolkit, such as 13.2. Without --from, its pinned wheel is downloaded.
    #[arg(long, value_name = "VERSION", group = "toolkit")]
    ctk: Option<ToolkitVersion>,
    /// Take the headers from a toolkit root, an include directory, a wheel or a redist archive.
    #[arg(long, value_name = "PATH", group = "toolkit")]
    from: Option<PathBuf>,
    /// Write this file instead of symbols/<ctk>.json.
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Every toolkit of symbols/wheels.toml.
    #[arg(long, group = "toolkit", conflicts_with_all = ["ctk", "from", "out"])]
    all: bool,
    /// Write nothing; exit 1 if a table differs from what would be written.
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let toolkits: Vec<_> =
        if args.all { nvidia::pins()?.into_keys().map(Some).collect() } else { vec![args.ctk] };
    let mode = if args.check { Mode::Check } else { Mode::Write };

    let mut outcome = Outcome::Fine;
    for ctk in toolkits {
        let table = generate(ctk, args.from.as_deref())?;
        let default = || root().join(format!("symbols/{}.json", table.ctk));
        let out = args.out.clone().unwrap_or_else(default);
        let state = match (generated::sync(&out, table.to_json(), mode)?, mode) {
            (true, _) => "up to date",
            (false, Mode::Write) => "written",
            (false, Mode::Check) => {
                outcome = Outcome::Finding;
                "differs from the headers; run without --check to write it"
            }
        };
        let shown = printable(out.strip_prefix(root()).unwrap_or(&out));
        eprintln!("{shown}: {} entry points, {state}", table.entry_points.len());
    }
    Ok(outcome)
}

fn generate(ctk: Option<ToolkitVersion>, from: Option<&Path>) -> Result<Table> {
    let source = match from {
        Some(path) => path.to_owned(),
        None => nvidia::pin(ctk.context("--ctk or --from is needed")?)?.wheel().file()?,
    };
    let table = Headers::open(&source)
        .and_then(|headers| table::build(&headers, ctk))
        .with_context(|| format!("cannot make a table from {}", printable(&source)))?;
    warn_of_missing_headers(&table);
    Ok(table)
}

/// Some distributions split the interop headers off, which would make a table short in silence.
fn warn_of_missing_headers(table: &Table) {
    let Ok(newest) = cushim_tables::newest() else { return };
    let headers = |table: &Table| -> std::collections::BTreeSet<String> {
        table.entry_points.iter().map(|entry| entry.header.clone()).collect()
    };
    for header in headers(&newest).difference(&headers(table)) {
        eprintln!("warning: the table has no entry point of {header}: its typedefs are missing");
    }
}
