//! The libraries that a command from `cargo install` carries inside it; see `build.rs`.
//!
//! Patched files go on naming the directory that they are unpacked to, so that is never a cache or
//! a temporary one. Each build has its own, which is never removed.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use cushim_inspect::text::printable;

/// The path of each library below the library directory, and its contents.
static LIBRARIES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundle.rs"));

const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "-", env!("BUNDLE_HASH"));

pub(super) fn is_present() -> bool {
    !LIBRARIES.is_empty()
}

/// The library directory, in the user's data directory or else in that of the command's `prefix`.
pub(super) fn unpack(prefix: &Path) -> Result<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = absolute("HOME").map(|home| home.join(".local/share"));
    let mut failures = String::new();
    for data_dir in absolute("XDG_DATA_HOME").or(home).into_iter().chain([prefix.join("share")]) {
        let directory = data_dir.join("cuda-shim").join(BUILD);
        match unpack_into(&directory) {
            Ok(()) => return Ok(directory),
            Err(error) => failures += &format!("\n  {}: {error}", printable(&directory)),
        }
    }
    bail!(
        "cannot unpack the shim's libraries; set XDG_DATA_HOME to a directory of your own{failures}"
    )
}

fn unpack_into(directory: &Path) -> Result<()> {
    ensure!(
        !directory.as_os_str().as_encoded_bytes().iter().any(|byte| b":;$".contains(byte)),
        "the loader would split or expand this path"
    );
    // Whoever owns the directory chooses the code that programs run. Under `sudo` the home may be
    // another user's.
    let nearest = directory.ancestors().find_map(|ancestor| ancestor.metadata().ok());
    let owners = [0, rustix::process::geteuid().as_raw()];
    ensure!(
        nearest.is_some_and(|found| owners.contains(&found.uid()) && found.mode() & 0o002 == 0),
        "another user can change it"
    );
    for (path, contents) in LIBRARIES {
        place(&directory.join(path), contents)?;
    }
    Ok(())
}

/// A file appears whole and is the same whoever writes it, so runs need no lock.
fn place(path: &Path, contents: &[u8]) -> io::Result<()> {
    let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    if !fs::read(path).is_ok_and(|found| found == contents) {
        DirBuilder::new().recursive(true).mode(0o755).create(directory)?;
        let mut draft = tempfile::NamedTempFile::new_in(directory)?;
        draft.write_all(contents)?;
        draft.as_file().set_permissions(Permissions::from_mode(0o755))?;
        draft.persist(path)?;
    }
    match symlink(name, path.with_extension("")) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked,
    }
}
