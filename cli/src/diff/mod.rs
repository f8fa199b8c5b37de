//! `cuda-shim diff`.

mod changes;
mod text;

use std::io::{self, Write};

use anyhow::Result;
use cushim_tables::Api;
use cushim_version::ToolkitVersion;

use crate::Outcome;
use crate::diff::changes::Changes;

/// Show what changed in the driver API, or in NVML, between two toolkits.
///
/// Lists new entry points, source names that now mean another variant (with both signatures, and
/// whether the shim adapts the new one), and changed structs, enums, typedefs and constants.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cuda-shim diff 12.9 13.0")]
pub(crate) struct Args {
    /// The toolkit to start from, such as 12.9
    from: ToolkitVersion,

    /// The toolkit to arrive at, such as 13.0
    to: ToolkitVersion,

    /// The API to compare: cuda or nvml
    #[arg(long, default_value = "cuda")]
    api: Api,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let changes = Changes::between(&args.api.committed(args.from)?, &args.api.committed(args.to)?);
    let text = if args.json {
        serde_json::to_string_pretty(&changes)? + "\n"
    } else {
        changes.to_string()
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(Outcome::Fine)
}
