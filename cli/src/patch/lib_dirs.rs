//! Finds libraries in the directories given with `--lib-dir`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cushim_elf::{Elf, Kind, Machine};

use super::{is_stub_directory, report};
use crate::install::{self, SHIM_SONAME};
use crate::text::printable;

pub(super) struct LibDirs {
    /// Absolute, but with symbolic links as they were given: a link may be the stable name.
    directories: Vec<PathBuf>,
    /// The shim's directory for x86_64 and for aarch64, or why there is none.
    shims: [OnceLock<Result<PathBuf>>; 2],
}

pub(super) struct Library {
    pub(super) path: PathBuf,
    pub(super) soname: OsString,
}

impl LibDirs {
    pub(super) fn new(given: &[PathBuf]) -> Result<Self> {
        let mut directories = Vec::new();
        for directory in given {
            let context = || format!("--lib-dir {}", printable(directory));
            fs::read_dir(directory).with_context(context)?;
            let absolute: PathBuf = path::absolute(directory)?.components().collect();
            check_spelling(&absolute)?;
            if is_stub_directory(&absolute) {
                report::warn(&format!("{} holds stubs, and is ignored", context()));
            } else {
                directories.push(absolute);
            }
        }
        Ok(LibDirs { directories, shims: Default::default() })
    }

    /// The first directory that holds the shim for `machine`, else the one installed with us.
    pub(super) fn shim(&self, machine: Machine) -> Result<&Path> {
        let holds_shim = |directory: &Path| soname(&directory.join(SHIM_SONAME), machine).is_some();
        let find = || {
            if let Some(directory) = self.directories.iter().find(|it| holds_shim(it)) {
                return Ok(directory.clone());
            }
            let missing = || format!("no --lib-dir holds {SHIM_SONAME} for {machine}");
            let installed = install::library_dir().with_context(missing)?;
            ensure!(holds_shim(&installed), "{}; add one that does", missing());
            check_spelling(&installed)?;
            Ok(installed)
        };
        let shim = self.shims[usize::from(machine == Machine::Aarch64)].get_or_init(find);
        shim.as_deref().map_err(|error| anyhow!("{error:#}"))
    }

    /// The library `name`, in any version that this leaves open, from the first directory with one.
    pub(super) fn find(&self, name: &str, machine: Machine) -> Result<Option<Library>> {
        for directory in &self.directories {
            let mut paths = Vec::new();
            for entry in fs::read_dir(directory).with_context(|| printable(directory))? {
                let entry = entry.with_context(|| printable(directory))?;
                if is_version_of(&entry.file_name(), name) {
                    paths.push(entry.path());
                }
            }
            paths.sort();

            // One library goes by several names. The soname is the one that outlives an update.
            let mut by_soname = BTreeMap::new();
            for path in paths {
                let Some(soname) = soname(&path, machine) else { continue };
                if path.ends_with(&soname) || !by_soname.contains_key(&soname) {
                    by_soname.insert(soname, path);
                }
            }
            if by_soname.len() > 1 {
                let sonames: Vec<_> = by_soname.keys().map(printable).collect();
                bail!(
                    "{} holds more than one {name}: {}; \
                     put a directory that holds only the right one before it",
                    printable(directory),
                    sonames.join(", ")
                );
            }
            if let Some((soname, path)) = by_soname.pop_first() {
                return Ok(Some(Library { path, soname }));
            }
        }
        Ok(None)
    }
}

/// Whether `file` is `name`, or `name` and further version numbers.
pub(super) fn is_version_of(file: &OsStr, name: &str) -> bool {
    match file.as_bytes().strip_prefix(name.as_bytes()) {
        Some([]) => true,
        Some([b'.', version @ ..]) => version.iter().all(|&it| it.is_ascii_digit() || it == b'.'),
        _ => false,
    }
}

/// The name that the file answers to once loaded, if it is a shared library for `machine`.
fn soname(path: &Path, machine: Machine) -> Option<OsString> {
    // Opening a pipe would block.
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    let elf =
        Elf::read(&file).ok().filter(|it| it.kind == Kind::Library && it.machine == machine)?;
    elf.soname.or_else(|| path.file_name().map(OsString::from))
}

/// The loader splits a search path at colons, and expands `$ORIGIN` and the like in any path.
fn check_spelling(directory: &Path) -> Result<()> {
    ensure!(
        !directory.as_os_str().as_bytes().iter().any(|byte| b":$".contains(byte)),
        "the loader would misread the `:` or `$` in {}; pass a symbolic link to it as --lib-dir",
        printable(directory)
    );
    Ok(())
}
