//! Reads and writes a table's JSON.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::{FORMAT, Table};

/// The largest table that is read. Real ones are below 1 MB. serde_json limits nesting to 128.
const MAX_BYTES: usize = 16 << 20;

impl Table {
    pub fn from_json(json: &str) -> Result<Table> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }

        ensure!(json.len() <= MAX_BYTES, "a symbol table may not exceed {} MiB", MAX_BYTES >> 20);
        let table = serde_json::from_str::<Table>(json);
        // A table of another format may well not parse, and the format is the better complaint.
        let format = match &table {
            Ok(table) => table.format,
            Err(_) => serde_json::from_str(json).map_or(FORMAT, |header: Header| header.format),
        };
        ensure!(format == FORMAT, "the table has format {format}; this release reads {FORMAT}");
        table.context("not a symbol table")
    }

    /// One entry point, name, field, enumerator or constant a line, so that diffs are readable.
    pub fn to_json(&self) -> String {
        let value = serde_json::to_value(self).expect("a table's maps have string keys");
        let mut json = String::new();
        write_lines(&mut json, &value, 0);
        json + "\n"
    }
}

/// Writes an object or an array with each of its members on a new line.
fn write_lines(json: &mut String, value: &Value, depth: usize) {
    write_members(json, value, &format!("\n{}", "  ".repeat(depth)), "  ", |json, _, member| {
        if depth == 0 {
            write_lines(json, member, depth + 1);
        } else {
            write_inline(json, member, depth + 1);
        }
    });
}

fn write_inline(json: &mut String, value: &Value, depth: usize) {
    write_members(json, value, " ", "", |json, key, member| match key {
        Some("fields" | "values") => write_lines(json, member, depth),
        _ => write_inline(json, member, depth),
    });
}

fn write_members(
    json: &mut String,
    value: &Value,
    gap: &str,
    indent: &str,
    mut write: impl FnMut(&mut String, Option<&str>, &Value),
) {
    let (open, close, members): (_, _, Vec<_>) = match value {
        Value::Object(map) if !map.is_empty() => {
            ('{', '}', map.iter().map(|(key, member)| (Some(key.as_str()), member)).collect())
        }
        Value::Array(list) if !list.is_empty() => {
            ('[', ']', list.iter().map(|member| (None, member)).collect())
        }
        _ => return json.push_str(&value.to_string()),
    };
    for (index, (key, member)) in members.into_iter().enumerate() {
        json.push(if index == 0 { open } else { ',' });
        json.extend([gap, indent]);
        if let Some(key) = key {
            json.push_str(&format!("{}: ", Value::from(key)));
        }
        write(json, key, member);
    }
    json.push_str(gap);
    json.push(close);
}
