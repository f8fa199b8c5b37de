//! Lists the tables of `symbols/` for `src/committed.rs`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use cushim_version::ToolkitVersion;

fn main() -> Result<(), Box<dyn Error>> {
    let symbols = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../symbols");
    println!("cargo::rerun-if-changed={}", symbols.display());

    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("cuda.rs"), list(&symbols)?)?;
    Ok(fs::write(out.join("nvml.rs"), list(&symbols.join("nvml"))?)?)
}

fn list(directory: &Path) -> Result<String, Box<dyn Error>> {
    let mut tables = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".json"));
        if let Some(ctk) = name.and_then(|name| name.parse::<ToolkitVersion>().ok()) {
            tables.push((ctk.api(), path));
        }
    }
    tables.sort();

    let rows = tables.iter().map(|(api, path)| {
        format!(
            "(ToolkitVersion::new({}, {}), include_str!({path:?})),\n",
            api.major(),
            api.minor()
        )
    });
    Ok(format!("[\n{}]\n", rows.collect::<String>()))
}
