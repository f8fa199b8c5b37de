//! `cargo xtask symbols`: NVIDIA's headers in, `symbols/<ctk>.json` or `symbols/nvml/<ctk>.json` out.
//!
//! The C compiler preprocesses the headers and computes every number ([`compiler`], [`probe`]), and
//! lang-c parses the declarations ([`syntax`]). Nothing here knows a function by name.

mod compiler;
mod entry_points;
mod headers;
mod probe;
mod syntax;
mod table;
mod toolkits;
mod types;
mod version;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cuda_shim::Outcome;
use cushim_dev::generated::{self, Mode};
use cushim_dev::{nvidia, root};
use cushim_inspect::text::printable;
use cushim_tables::{Api, Table};

use self::headers::Headers;
use self::toolkits::Toolkits;

/// Generate a toolkit's symbol table from NVIDIA's headers.
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("toolkit").required(true).multiple(true))]
pub(crate) struct Args {
    /// The toolkit, such as 13.2, or a range, such as '>=13.0'. Without --from, the pinned wheel of
    /// each is downloaded.
    #[arg(long, value_name = "VERSION", group = "toolkit")]
    ctk: Option<Toolkits>,
    /// The API: cuda or nvml [default: cuda; with --all, both]
    #[arg(long)]
    api: Option<Api>,
    /// Take the headers from a toolkit root, an include directory, a wheel or a redist archive.
    #[arg(long, value_name = "PATH", group = "toolkit")]
    from: Option<PathBuf>,
    /// Write this file instead of the table in symbols/.
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Every toolkit that has a pinned wheel.
    #[arg(long, group = "toolkit", conflicts_with_all = ["ctk", "from", "out"])]
    all: bool,
    /// Write nothing; exit 1 if a table differs from what would be written.
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let apis = match args.api {
        Some(api) => vec![api],
        None if args.all => Api::ALL.to_vec(),
        None => vec![Api::Cuda],
    };
    let mut outcome = Outcome::Fine;
    for api in apis {
        for (source, expected) in sources(&args, api)? {
            let table = Headers::open(api, &source)
                .and_then(|headers| table::build(&headers, &expected))
                .with_context(|| format!("cannot make a table from {}", printable(&source)))?;
            warn_of_missing_headers(&table);
            if !sync(&table, &args)? {
                outcome = Outcome::Finding;
            }
        }
    }
    Ok(outcome)
}

/// Where the headers of each table are, and which toolkits they may be of.
fn sources(args: &Args, api: Api) -> Result<Vec<(PathBuf, Toolkits)>> {
    let wanted = args.ctk.clone().unwrap_or(Toolkits::ALL);
    if let Some(path) = &args.from {
        return Ok(vec![(path.clone(), wanted)]);
    }
    let directory = api.directory();
    if let Toolkits::One(ctk) = wanted {
        return Ok(vec![(nvidia::pin_in(directory, ctk)?.wheel().file()?, wanted)]);
    }

    let mut pins = nvidia::pins_in(directory)?;
    let known: Vec<_> = pins.keys().map(ToString::to_string).collect();
    pins.retain(|&ctk, _| wanted.contains(ctk));
    ensure!(
        !pins.is_empty(),
        "no toolkit of {directory}/wheels.toml is {wanted}; it has {}",
        known.join(", ")
    );
    ensure!(
        args.out.is_none() || pins.len() == 1,
        "--out takes one table, but {} toolkits are {wanted}",
        pins.len()
    );
    pins.into_iter().map(|(ctk, pin)| Ok((pin.wheel().file()?, Toolkits::One(ctk)))).collect()
}

/// Writes or checks the table's file, and returns whether that now holds the table.
fn sync(table: &Table, args: &Args) -> Result<bool> {
    let mode = if args.check { Mode::Check } else { Mode::Write };
    let committed = root().join(table.api.directory()).join(format!("{}.json", table.ctk));
    let out = args.out.as_ref().unwrap_or(&committed);
    let was_current = generated::sync(out, table.to_json(), mode)?;
    let state = match (was_current, mode) {
        (true, _) => "up to date",
        (false, Mode::Write) => "written",
        (false, Mode::Check) => "differs from the headers; run without --check to write it",
    };
    let shown = printable(out.strip_prefix(root()).unwrap_or(out));
    eprintln!("{shown}: {} entry points, {state}", table.entry_points.len());
    Ok(was_current || mode == Mode::Write)
}

/// Some distributions split the interop headers off, which would make a table short in silence.
fn warn_of_missing_headers(table: &Table) {
    let Ok(newest) = table.api.newest() else { return };
    let headers = |table: &Table| -> BTreeSet<String> {
        table.entry_points.iter().map(|entry| entry.header.clone()).collect()
    };
    for header in headers(&newest).difference(&headers(table)) {
        eprintln!("warning: the table has no entry point of {header}: its typedefs are missing");
    }
}
