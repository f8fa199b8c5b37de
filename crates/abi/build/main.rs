//! Merges the tables of `symbols/` into one compact index for each API.

mod cuda;
mod index;
mod nvml;

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use cushim_tables::Api;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for api in Api::ALL {
        let tables = api.all_committed()?;
        let newest = tables.last().with_context(|| format!("{}/ has no table", api.directory()))?;
        let records = match api {
            Api::Cuda => cuda::records(&tables),
            Api::Nvml => {
                let sources = nvml::sources(&tables)?;
                fs::write(out.join("nvml_sources.rs"), nvml::describe(&sources))?;
                nvml::records(&tables, &sources)
            }
        };
        fs::write(out.join(format!("{api}_symbols.rs")), index::symbols(&records, newest)?)?;
        fs::write(out.join(format!("{api}_errors.rs")), index::errors(newest)?)?;
    }
    Ok(())
}
