//! Says which toolkit some headers are of.

use anyhow::{Context, Result, bail, ensure};
use cushim_tables::Api;
use cushim_version::{ApiVersion, ToolkitVersion};

use super::compiler::{Compiler, View};
use super::headers::Headers;
use super::toolkits::Toolkits;

/// The first toolkit with `cudaTypedefs.h`.
const OLDEST: ToolkitVersion = ToolkitVersion::new(11, 3);

/// The toolkit of `headers`, which must be one of `expected`.
pub(super) fn of(
    headers: &Headers,
    compiler: &Compiler,
    expected: &Toolkits,
) -> Result<ToolkitVersion> {
    match headers.api {
        Api::Cuda => {
            let ctk = of_cuda_h(compiler, expected)?;
            ensure!(
                ctk >= OLDEST,
                "toolkit {ctk} is older than {OLDEST}, the first with cudaTypedefs.h"
            );
            Ok(ctk)
        }
        Api::Nvml => of_nvml_h(headers, compiler, expected),
    }
}

fn of_cuda_h(compiler: &Compiler, expected: &Toolkits) -> Result<ToolkitVersion> {
    let number = number(compiler, "cuda.h", "CUDA_VERSION")?.context(
        "its cuda.h defines no CUDA_VERSION, so it is not NVIDIA's \
         (the kernel's linux/cuda.h is for a Macintosh microcontroller)",
    )?;
    let ctk = ToolkitVersion(ApiVersion(number));
    ensure!(
        expected.contains(ctk),
        "its cuda.h is that of toolkit {ctk}, but --ctk says {expected}"
    );
    Ok(ctk)
}

/// `nvml.h` has only the major version. The rest is from a `cuda.h` beside it, or from the user.
fn of_nvml_h(
    headers: &Headers,
    compiler: &Compiler,
    expected: &Toolkits,
) -> Result<ToolkitVersion> {
    let major = number(compiler, "nvml.h", "NVML_API_VERSION")?
        .context("its nvml.h defines no NVML_API_VERSION, so it is not NVIDIA's")?;
    let ctk = if headers.directory.join("cuda.h").exists() {
        of_cuda_h(compiler, expected)?
    } else if let Toolkits::One(ctk) = expected {
        *ctk
    } else {
        bail!("nvml.h says only that it is of a toolkit {major}.x; name that toolkit with --ctk");
    };
    ensure!(ctk.api().major() == major, "its nvml.h is that of a toolkit {major}.x, not of {ctk}");
    Ok(ctk)
}

fn number(compiler: &Compiler, header: &str, name: &str) -> Result<Option<u32>> {
    let macros = compiler.macros(&format!("#include <{header}>\n"), View::Plain)?;
    let Some(definition) = macros.get(name) else { return Ok(None) };
    definition.expansion.parse().map(Some).with_context(|| format!("its {name} is not a number"))
}
