//! The tables of `symbols/`, which are compiled in so that the command needs no data files.

use anyhow::{Context, Result, bail};
use cushim_version::ToolkitVersion;

use crate::{Api, Table};

/// Oldest first.
type Tables = &'static [(ToolkitVersion, &'static str)];

static CUDA: Tables = &include!(concat!(env!("OUT_DIR"), "/cuda.rs"));
static NVML: Tables = &include!(concat!(env!("OUT_DIR"), "/nvml.rs"));

impl Api {
    /// The toolkits that have a table, oldest first.
    pub fn toolkits(self) -> impl DoubleEndedIterator<Item = ToolkitVersion> + Clone {
        self.tables().iter().map(|&(ctk, _)| ctk)
    }

    /// The table of `ctk`.
    pub fn committed(self, ctk: ToolkitVersion) -> Result<Table> {
        let Some((_, json)) = self.tables().iter().find(|&&(known, _)| known == ctk) else {
            let known: Vec<_> = self.toolkits().map(|ctk| ctk.to_string()).collect();
            bail!("there is no table for toolkit {ctk}; the toolkits are {}", known.join(", "));
        };
        let directory = self.directory();
        Table::from_json(json).with_context(|| format!("cannot read {directory}/{ctk}.json"))
    }

    /// The table of the newest toolkit.
    pub fn newest(self) -> Result<Table> {
        let ctk = self.toolkits().next_back();
        self.committed(ctk.with_context(|| format!("{}/ holds no table", self.directory()))?)
    }

    /// Every table, oldest first.
    pub fn all_committed(self) -> Result<Vec<Table>> {
        self.toolkits().map(|ctk| self.committed(ctk)).collect()
    }

    fn tables(self) -> Tables {
        match self {
            Api::Cuda => CUDA,
            Api::Nvml => NVML,
        }
    }
}

/// [`Api::toolkits`] of the driver API.
pub fn toolkits() -> impl DoubleEndedIterator<Item = ToolkitVersion> + Clone {
    Api::Cuda.toolkits()
}

/// [`Api::committed`] of the driver API.
pub fn committed(ctk: ToolkitVersion) -> Result<Table> {
    Api::Cuda.committed(ctk)
}

/// [`Api::newest`] of the driver API.
pub fn newest() -> Result<Table> {
    Api::Cuda.newest()
}
