//! Makes a file that uses CUDA depend on the shim.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use cushim_abi::Symbol;
use cushim_elf::{Edit, Elf};

use super::lib_dirs::is_version_of;
use super::{is_stub_directory, report};
use crate::cudart;
use crate::install::SHIM_SONAME;
use crate::text::printable;
use crate::walk::Found;

/// Whether the file calls the driver or cudart. The driver, its stub and the shim provide CUDA.
pub(super) fn uses_cuda(elf: &Elf, edit: &Edit) -> Result<bool> {
    if elf.soname.as_deref().is_some_and(is_driver_or_shim) {
        return Ok(false);
    }
    Ok(edit.needed().any(is_driver_or_shim)
        || !elf.imports(|name| Symbol::named(name).is_some())?.is_empty()
        || cudart::find(elf)?.is_some())
}

/// A dependency is what reaches a shared cudart: it opens the driver by name, which the program's
/// RUNPATH has no part in. As the last one, the shim is also the first to be initialised.
pub(super) fn apply(
    found: &Found,
    elf: &Elf,
    edit: &mut Edit,
    shim_directory: &Path,
) -> Result<()> {
    if elf.needed.iter().any(|library| is_driver(library)) {
        for import in elf.imports(is_unknown_entry_point)?.iter().filter(|import| !import.weak) {
            report::warn(&format!(
                "{} imports {}, which the shim does not export; \
                 if that comes from the driver, the file needs a newer cuda-shim",
                printable(found.path()),
                printable(&import.name)
            ));
        }
    }
    edit.replace_needed(is_driver, SHIM_SONAME.as_ref());
    edit.add_needed(SHIM_SONAME.as_ref());
    edit.remove_directories(|directory| is_stub_directory(directory));
    // The directory may be a system's, so it must not get ahead of libraries that the file bundles.
    edit.add_directory_before(shim_directory.as_os_str(), |directory| {
        let other_shim = Path::new(directory).join(SHIM_SONAME);
        other_shim.is_absolute() && other_shim.exists()
    });
    Ok(())
}

fn is_driver(library: &OsStr) -> bool {
    Path::new(library).file_name().is_some_and(|name| is_version_of(name, "libcuda.so"))
}

fn is_driver_or_shim(library: &OsStr) -> bool {
    is_driver(library) || library.as_bytes() == SHIM_SONAME.as_bytes()
}

/// Named like an entry point, but in no table. cuFile's functions are named alike.
fn is_unknown_entry_point(name: &str) -> bool {
    let rest = name.strip_prefix("cu").unwrap_or_default();
    rest.starts_with(|first: char| first.is_ascii_uppercase())
        && !rest.starts_with("File")
        && Symbol::named(name).is_none()
}
