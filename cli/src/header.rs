//! `cuda-shim header`.

use std::io::{self, Write};

use anyhow::Result;
use cushim_tables::{Api, header};
use cushim_version::ToolkitVersion;

use crate::Outcome;

/// Print a declarations-only cuda.h or nvml.h, to build a program with no toolkit.
///
/// The header is generated from the toolkit's symbol table. It serves C and C++, honours
/// CUDA_API_PER_THREAD_DEFAULT_STREAM, and can be included beside the runtime's headers.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cuda-shim header --ctk 12.4 > cuda.h")]
pub(crate) struct Args {
    /// The toolkit whose declarations to print [default: the newest]
    #[arg(long, value_name = "VERSION")]
    ctk: Option<ToolkitVersion>,

    /// The API whose header to print: cuda or nvml
    #[arg(long, default_value = "cuda", conflicts_with = "typedefs")]
    api: Api,

    /// Print cudaTypedefs.h instead, with the versioned PFN_ types for cuGetProcAddress
    #[arg(long)]
    typedefs: bool,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let table = args.ctk.map_or_else(|| args.api.newest(), |ctk| args.api.committed(ctk))?;
    let render = if args.typedefs { header::render_typedefs } else { header::render };
    io::stdout().write_all(render(&table).as_bytes())?;
    Ok(Outcome::Fine)
}
