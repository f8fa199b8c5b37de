//! What the headers of all APIs have. Each takes from a table what belongs to its main header.

use crate::{EntryPoint, Stream, Table};

pub(super) fn constants(table: &Table) -> String {
    let constants = table.constants.iter().filter(|constant| constant.header == table.api.header());
    lines(constants, |constant| {
        format!("#define {} {}", constant.name, constant.expands_to).trim_end().to_owned()
    })
}

/// The declarations of the functions that a program sees, or else of the superseded ones.
pub(super) fn prototypes(table: &Table, public: bool) -> String {
    let entries = entry_points(table).filter(|entry| entry.public == public);
    lines(entries, |entry| entry.prototype() + ";")
}

pub(super) fn entry_points(table: &Table) -> impl Iterator<Item = &EntryPoint> {
    table.entry_points.iter().filter(|entry| entry.header == table.api.header())
}

/// The macros that turn source names into symbols.
pub(super) fn renames(table: &Table, stream: Stream) -> String {
    let per_thread_only = table.per_thread_header_names.keys();
    let per_thread_only = per_thread_only.filter(|name| !table.header_names.contains_key(*name));
    let names = table.header_names.keys().chain(per_thread_only);
    let renamed = names.map(|name| (name, table.header_name(name, stream))).filter(|(name, to)| {
        name != to && table.entry_point(to).is_some_and(|entry| entry.header == table.api.header())
    });
    lines(renamed, |(name, symbol)| format!("#define {name} {symbol}"))
}

pub(super) fn lines<T>(
    items: impl IntoIterator<Item = T>,
    mut line: impl FnMut(T) -> String,
) -> String {
    items.into_iter().map(|item| line(item) + "\n").collect()
}
