//! What the index knows of each entry point of the driver API.

use std::collections::BTreeMap;

use cushim_tables::{Stream, Table};
use cushim_version::ApiVersion;

use crate::index::Record;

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

pub(crate) fn records(tables: &[Table]) -> Vec<Record> {
    let rows = merge(tables);
    let mut records = Vec::new();
    for (index, (&name, row)) in rows.iter().enumerate() {
        let is_twin = |(&other, other_row): (&&str, &Row)| match (row.stream, other_row.stream) {
            (Stream::Legacy, Stream::PerThread) => stem(other) == name,
            (Stream::PerThread, Stream::Legacy) => stem(name) == other,
            _ => false,
        };
        let (base_len, since) = row.lookup.unwrap_or((name.len(), ApiVersion(0)));
        let facts = format!(
            "since: {}, introduced: {}, stream: Stream::{:?}, twin: Symbol({})",
            since.0,
            row.introduced.0,
            row.stream,
            rows.iter().position(is_twin).unwrap_or(index),
        );
        records.push(Record { name: name.to_owned(), base_len, facts });
    }
    records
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

/// A per-thread symbol without its last suffix.
fn stem(name: &str) -> &str {
    name.rsplit_once('_').map_or(name, |(stem, _)| stem)
}
