//! The tables of `symbols/`, which are compiled in so that the command needs no data files.

use anyhow::{Context, Result, bail};
use cushim_version::ToolkitVersion;

use crate::Table;

/// Oldest first.
static TABLES: &[(ToolkitVersion, &str)] = &include!(concat!(env!("OUT_DIR"), "/tables.rs"));

/// The toolkits that have a table, oldest first.
pub fn toolkits() -> impl DoubleEndedIterator<Item = ToolkitVersion> + Clone {
    TABLES.iter().map(|&(ctk, _)| ctk)
}

/// The table of `ctk`.
pub fn committed(ctk: ToolkitVersion) -> Result<Table> {
    let Some((_, json)) = TABLES.iter().find(|&&(known, _)| known == ctk) else {
        let known: Vec<_> = toolkits().map(|ctk| ctk.to_string()).collect();
        bail!("there is no table for toolkit {ctk}; the toolkits are {}", known.join(", "));
    };
    Table::from_json(json).with_context(|| format!("cannot read symbols/{ctk}.json"))
}

/// The table of the newest toolkit.
pub fn newest() -> Result<Table> {
    committed(toolkits().next_back().context("symbols/ holds no table")?)
}
