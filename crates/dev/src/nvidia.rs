//! NVIDIA's real files, from the registries that carry them. None of them is ever committed.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use cushim_version::{ApiVersion, ToolkitVersion};
use serde::Deserialize;
use walkdir::{DirEntry, WalkDir};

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
    directory_with("include/cuda.h", &pin(ctk)?)
}

/// The directory of the toolkit's NVML wheel that holds `include/nvml.h`.
pub fn nvml(ctk: ToolkitVersion) -> Result<PathBuf> {
    directory_with("include/nvml.h", &pin_in("symbols/nvml", ctk)?)
}

fn directory_with(file: &str, pin: &Pin) -> Result<PathBuf> {
    let unpacked = pin.wheel().unpacked()?;
    let mut directories = WalkDir::new(&unpacked).into_iter().flatten().map(DirEntry::into_path);
    directories
        .find(|directory| directory.join(file).is_file())
        .with_context(|| format!("{} holds no {file}", unpacked.display()))
}

/// A row of a `wheels.toml`, which says where the headers behind the tables beside it are from.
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

/// The toolkit's runtime wheel.
pub fn pin(ctk: ToolkitVersion) -> Result<Pin> {
    pin_in("symbols", ctk)
}

/// The toolkit's wheel for the tables in `directory`, which is below the root of the checkout.
pub fn pin_in(directory: &str, ctk: ToolkitVersion) -> Result<Pin> {
    pins_in(directory)?.remove(&ctk).with_context(|| {
        format!(
            "toolkit {ctk} has no wheel in {directory}/wheels.toml; add it there, or pass --from"
        )
    })
}

pub fn pins_in(directory: &str) -> Result<BTreeMap<ToolkitVersion, Pin>> {
    let read = || {
        let text = fs::read_to_string(root().join(directory).join("wheels.toml"))?;
        let rows: BTreeMap<String, Pin> = toml::from_str(&text)?;
        rows.into_iter().map(|(ctk, pin)| Ok((ctk.parse()?, pin))).collect::<Result<_>>()
    };
    read().with_context(|| format!("cannot read {directory}/wheels.toml"))
}
