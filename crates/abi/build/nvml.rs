//! What the index knows of each function of NVML: which tables and which real libraries have it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use cushim_tables::Table;
use cushim_version::{ApiVersion, DriverRelease};

use crate::index::Record;

const DRIVERS: &str = include_str!("../../../symbols/nvml/drivers.txt");

/// A table or a real library, and the names that it has.
pub(crate) struct Source<'a> {
    version: ApiVersion,
    /// `None` for a table.
    release: Option<DriverRelease>,
    names: BTreeSet<&'a str>,
}

/// Oldest first. A table comes before the library of its version.
pub(crate) fn sources(tables: &[Table]) -> Result<Vec<Source<'_>>> {
    let libraries = libraries().context("cannot read symbols/nvml/drivers.txt")?;
    let declared = declared(tables);
    let mut sources = Vec::new();
    for table in tables {
        let version = table.ctk.api();
        let mut names: BTreeSet<_> =
            table.entry_points.iter().map(|entry| &*entry.symbol).collect();
        // A header says nothing of what no header declares. The libraries on either side do.
        let before = libraries.iter().rfind(|library| library.version < version);
        let after = libraries.iter().find(|library| library.version >= version).or(before);
        if let (Some(before), Some(after)) = (before, after) {
            let in_both = before.names.intersection(&after.names);
            names.extend(in_both.filter(|name| !declared.contains_key(*name)));
        }
        sources.push(Source { version, release: None, names });
    }
    sources.extend(libraries);
    sources.sort_by_key(|source| (source.version, source.release));
    ensure!(sources.len() <= u64::BITS as usize, "an NVML record has a bit for 64 sources only");
    Ok(sources)
}

fn libraries() -> Result<Vec<Source<'static>>> {
    let mut libraries: Vec<Source<'_>> = Vec::new();
    for line in DRIVERS.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some((sign @ ("+ " | "- "), name)) = line.split_at_checked(2) {
            let names = &mut libraries.last_mut().context("a release must come first")?.names;
            let is_change = if sign == "+ " { names.insert(name) } else { names.remove(name) };
            ensure!(is_change, "`{line}` changes nothing");
        } else {
            let release: DriverRelease = line.parse().with_context(|| format!("`{line}`"))?;
            let version = release.offers().with_context(|| format!("{release} is too old"))?;
            let names = libraries.last().map(|previous| previous.names.clone()).unwrap_or_default();
            libraries.push(Source { version, release: Some(release), names });
        }
    }
    Ok(libraries)
}

/// The base name of each symbol that some header declares.
fn declared(tables: &[Table]) -> BTreeMap<&str, &str> {
    let entries = tables.iter().flat_map(|table| &table.entry_points);
    entries.map(|entry| (&*entry.symbol, &*entry.base)).collect()
}

pub(crate) fn records(tables: &[Table], sources: &[Source<'_>]) -> Vec<Record> {
    let mut masks: BTreeMap<&str, u64> = BTreeMap::new();
    for (index, source) in sources.iter().enumerate() {
        for name in &source.names {
            *masks.entry(name).or_default() |= 1 << index;
        }
    }
    let declared = declared(tables);
    let record = |(name, mask): (&str, u64)| Record {
        name: name.to_owned(),
        base_len: declared.get(name).unwrap_or(&name).len(),
        facts: format!("sources: {mask:#x}"),
    };
    masks.into_iter().map(record).collect()
}

/// An array of the crate's own `Source`.
pub(crate) fn describe(sources: &[Source<'_>]) -> String {
    let rows = sources.iter().map(|Source { version, release, .. }| {
        format!("Source {{ version: {version:?}, release: {release:?} }},\n")
    });
    format!("[{}]", rows.collect::<String>())
}
