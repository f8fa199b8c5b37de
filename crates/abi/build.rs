//! Merges the tables of `symbols/` into the compact index of `src/symbol.rs` and `src/error.rs`.
//!
//! The index holds offsets and no pointers, so that it costs the library no relocations.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use cushim_tables::{Definition, Stream, Table};
use cushim_version::ApiVersion;

/// What drivers export but no header declares, and the oldest driver known to have each.
const UNDOCUMENTED: [(&str, ApiVersion); 4] = [
    ("cuDriverGetGpuCodeIsaVersion", ApiVersion::new(13, 1)),
    ("cuEGLApiInit", ApiVersion::new(11, 0)),
    ("cuMemGetAttribute", ApiVersion::new(11, 0)),
    ("cuMemGetAttribute_v2", ApiVersion::new(11, 0)),
];

struct Row {
    /// The base name's length, and `since`.
    lookup: Option<(usize, ApiVersion)>,
    introduced: ApiVersion,
    stream: Stream,
}

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let tables = cushim_tables::toolkits().map(cushim_tables::committed);
    let tables = tables.collect::<Result<Vec<_>>>()?;
    let newest = tables.last().context("symbols/ holds no table")?;

    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("symbols.rs"), symbols(&merge(&tables), newest)?)?;
    Ok(fs::write(out.join("errors.rs"), errors(newest)?)?)
}

fn merge(tables: &[Table]) -> BTreeMap<&str, Row> {
    let mut rows = BTreeMap::new();
    for (index, table) in tables.iter().enumerate() {
        for entry in &table.entry_points {
            // `since` may be older than any driver that exports the symbol, so it is trusted only
            // for the time before the tables.
            let introduced = if index == 0 { entry.since } else { table.ctk.api() };
            let lookup = Some((entry.base.len(), entry.since));
            let row = Row { lookup, introduced, stream: entry.stream };
            let row = rows.entry(entry.symbol.as_str()).or_insert(row);
            row.lookup = row.lookup.min(lookup);
        }
    }
    for (name, introduced) in UNDOCUMENTED {
        rows.entry(name).or_insert(Row { lookup: None, introduced, stream: Stream::Legacy });
    }
    rows
}

fn symbols(rows: &BTreeMap<&str, Row>, newest: &Table) -> Result<String> {
    let (mut names, mut records, mut constants) = (String::new(), String::new(), String::new());
    for (index, (name, row)) in rows.iter().enumerate() {
        let is_twin = |(other, it): (&&str, &Row)| {
            it.stream != row.stream
                && match row.stream {
                    Stream::Legacy => stem(other) == *name,
                    Stream::PerThread => stem(name) == *other,
                }
        };
        let (base_len, since) = row.lookup.unwrap_or((name.len(), ApiVersion(0)));
        writeln!(
            records,
            "Record {{ name: {}, len: {}, base_len: {base_len}, since: {}, introduced: {}, \
             stream: Stream::{:?}, twin: Symbol({}) }},",
            names.len(),
            name.len(),
            since.0,
            row.introduced.0,
            row.stream,
            rows.iter().position(is_twin).unwrap_or(index),
        )?;
        writeln!(constants, "pub const {name}: Symbol = Symbol({index});")?;
        names.extend([name, "\0"]);
    }
    Ok(format!(
        "/// The newest toolkit that has a table.
         pub const NEWEST: ToolkitVersion = ToolkitVersion(ApiVersion({}));
         const COUNT: usize = {};
         static NAMES: &str = {names:?};
         static RECORDS: [Record; COUNT] = [{records}];
         #[allow(non_upper_case_globals)]
         impl Symbol {{ {constants} }}",
        newest.ctk.api().0,
        rows.len(),
    ))
}

/// A per-thread symbol without its last suffix.
fn stem(name: &str) -> &str {
    name.rsplit_once('_').map_or(name, |(stem, _)| stem)
}

fn errors(table: &Table) -> Result<String> {
    let Some(Definition::Enum { values, .. }) = table.resolve("CUresult") else {
        bail!("symbols/{}.json does not define CUresult", table.ctk);
    };
    let (mut text, mut records) = (String::new(), String::new());
    for error in values {
        let words = error.name.trim_start_matches("CUDA_").trim_start_matches("ERROR_");
        let name = text.len();
        write!(text, "{}\0", error.name)?;
        writeln!(records, "({}, {name}, {}),", error.value, text.len())?;
        write!(text, "{}\0", words.to_lowercase().replace('_', " "))?;
    }
    Ok(format!(
        "static TEXT: &str = {text:?};
         static ERRORS: [(u16, u16, u16); {}] = [{records}];",
        values.len()
    ))
}
