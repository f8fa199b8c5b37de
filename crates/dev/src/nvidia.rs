//! NVIDIA's real files, from the registries that carry them. None of them is ever committed.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use cushim_version::{ApiVersion, ToolkitVersion};
use serde::Deserialize;
use walkdir::WalkDir;

use crate::download::{Wheel, conda_packages};
use crate::root;

/// The driver libraries that conda-forge carries, for x86_64. They answer without a GPU.
pub const DRIVERS: [(&str, ApiVersion); 3] = [
    ("575.57.08", ApiVersion::new(12, 9)),
    ("590.48.01", ApiVersion::new(13, 1)),
    ("595.45.04", ApiVersion::new(13, 2)),
];

/// The directory that holds `libcuda.so.1` of one of [`DRIVERS`], and its companions.
pub fn driver(release: &str) -> Result<PathBuf> {
    Ok(conda_packages(&[&format!("cuda-compat-impl={release}")])?.join("cuda-compat"))
}

/// The toolkit's stub, `libcuda.so`.
pub fn stub() -> Result<PathBuf> {
    let prefix = conda_packages(&["cuda-driver-dev_linux-64=13.2"])?;
    Ok(prefix.join("targets/x86_64-linux/lib/stubs/libcuda.so"))
}

/// The directory of the toolkit's runtime wheel that holds `include/cuda.h` and `lib/libcudart.*`.
pub fn runtime(ctk: ToolkitVersion) -> Result<PathBuf> {
    let unpacked = pin(ctk)?.wheel().unpacked()?;
    let mut directories = WalkDir::new(&unpacked).into_iter().flatten().map(|it| it.into_path());
    directories
        .find(|directory| directory.join("include/cuda.h").is_file())
        .with_context(|| format!("{} holds no include/cuda.h", unpacked.display()))
}

/// A row of `symbols/wheels.toml`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    wheel: String,
    sha256: String,
}

impl Pin {
    pub fn wheel(&self) -> Wheel<'_> {
        Wheel { sha256: Some(&self.sha256), ..Wheel::new(&self.wheel) }
    }
}

pub fn pin(ctk: ToolkitVersion) -> Result<Pin> {
    pins()?.remove(&ctk).with_context(|| {
        format!("toolkit {ctk} has no wheel in symbols/wheels.toml; add it there, or pass --from")
    })
}

pub fn pins() -> Result<BTreeMap<ToolkitVersion, Pin>> {
    let read = || {
        let text = fs::read_to_string(root().join("symbols/wheels.toml"))?;
        let rows: BTreeMap<String, Pin> = toml::from_str(&text)?;
        rows.into_iter().map(|(ctk, pin)| Ok((ctk.parse()?, pin))).collect::<Result<_>>()
    };
    read().context("cannot read symbols/wheels.toml")
}
