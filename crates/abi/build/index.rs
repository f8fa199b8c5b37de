//! Writes the index of one API, for `index!`, and the names of its error codes.
//!
//! Both hold offsets and no pointers, so that they cost a library no relocations.

use std::fmt::Write;

use anyhow::{Result, bail};
use cushim_tables::{Definition, Table};

pub(crate) struct Record {
    pub(crate) name: String,
    pub(crate) base_len: usize,
    /// The fields of the API's own `Facts`, as Rust.
    pub(crate) facts: String,
}

/// `records` are sorted by name.
pub(crate) fn symbols(records: &[Record], newest: &Table) -> Result<String> {
    let (mut names, mut rows, mut constants) = (String::new(), String::new(), String::new());
    for (index, Record { name, base_len, facts }) in records.iter().enumerate() {
        writeln!(
            rows,
            "Record {{ name: {}, len: {}, base_len: {base_len}, facts: Facts {{ {facts} }} }},",
            names.len(),
            name.len(),
        )?;
        writeln!(constants, "pub const {name}: Symbol = Symbol({index});")?;
        names.extend([name, "\0"]);
    }
    Ok(format!(
        "/// The newest toolkit that has a table.
         pub const NEWEST: cushim_version::ToolkitVersion =
             cushim_version::ToolkitVersion(ApiVersion({}));
         const COUNT: usize = {};
         static NAMES: &str = {names:?};
         static RECORDS: [Record; COUNT] = [{rows}];
         #[allow(non_upper_case_globals)]
         impl Symbol {{ {constants} }}",
        newest.ctk.api().0,
        records.len(),
    ))
}

/// An expression of the type `Errors`.
pub(crate) fn errors(table: &Table) -> Result<String> {
    let status = table.api.status_type();
    let Some(Definition::Enum { values, .. }) = table.resolve(status) else {
        bail!("{}/{}.json does not define {status}", table.api.directory(), table.ctk);
    };
    let (mut text, mut codes) = (String::new(), String::new());
    for error in values {
        let (_api, words) = error.name.split_once('_').unwrap_or(("", &error.name));
        let name = text.len();
        write!(text, "{}\0", error.name)?;
        writeln!(codes, "({}, {name}, {}),", error.value, text.len())?;
        write!(text, "{}\0", words.trim_start_matches("ERROR_").to_lowercase().replace('_', " "))?;
    }
    Ok(format!("Errors {{ text: {text:?}, codes: &[{codes}] }}"))
}
