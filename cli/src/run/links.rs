//! Directories of links that put chosen libraries on a program's search path, and nothing else.
//!
//! The driver's own directory will not do, as it may hold the host's libc. Such a directory has to
//! outlive the command, which becomes the program, so it is named after its contents and kept.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, ensure};
use cushim_locate::{DRIVER_SONAME, Driver, Host, companions};

use super::variable;
use crate::text::printable;

/// The target of each name.
type Links = BTreeMap<OsString, PathBuf>;

/// The directory for `--direct`: the driver at `path` and all its companions.
pub(super) fn to_driver(host: &Host, path: &[u8], driver: &Driver) -> Result<PathBuf> {
    let companions = companions::all(host, path, driver).into_iter();
    // A program that asks for `libcuda.so` must not get a second driver.
    let own = [DRIVER_SONAME, "libcuda.so"].map(|name| (name.into(), path.to_vec()));
    directory(companions.map(|it| (it.name.into_owned(), it.path)).chain(own))
}

/// A directory with NVML, if the loader would not find the right one. The stand-in provides it
/// too, but a program may ask for NVML first, or for nothing else.
pub(super) fn to_nvml(host: &Host, path: &[u8], driver: &Driver) -> Option<Result<PathBuf>> {
    let nvml = companions::nvml_off_the_path(host, path, driver)?;
    Some(directory([(nvml.name.into_owned(), nvml.path)].into_iter()))
}

fn directory(links: impl Iterator<Item = (Vec<u8>, Vec<u8>)>) -> Result<PathBuf> {
    let links: Links = links
        .map(|(name, target)| (OsString::from_vec(name), OsString::from_vec(target).into()))
        .collect();
    let absolute = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    // Under `sudo` the home may be another user's, who should neither get root's files nor pick them.
    let owner = |path: &Path| path.ancestors().find_map(|it| Some(it.metadata().ok()?.uid()));
    let cache = cache.filter(|cache| owner(cache) == Some(user()));
    if let Some(Ok(directory)) = cache.map(|it| ensure_in(&it.join("cuda-shim/links"), &links)) {
        return Ok(directory);
    }
    // Services and containers often have no home that they can write to.
    let parent = std::path::absolute(env::temp_dir())?.join(format!("cuda-shim-{}", user()));
    ensure_in(&parent, &links).with_context(|| {
        format!(
            "cannot keep links to the driver in {}; set XDG_CACHE_HOME to a directory of your own",
            printable(&parent)
        )
    })
}

fn ensure_in(parent: &Path, links: &Links) -> Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o755).create(parent)?;
    // Whoever can write here chooses the code that the program runs.
    let metadata = fs::symlink_metadata(parent)?;
    ensure!(
        metadata.is_dir() && metadata.uid() == user() && metadata.mode() & 0o022 == 0,
        "other users can change it"
    );
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(links);
    let directory = parent.join(format!("{hash:016x}"));
    DirBuilder::new().recursive(true).mode(0o755).create(&directory)?;

    // Each link appears whole and is the same whoever makes it, so runs need no lock.
    for (name, target) in links {
        let link = directory.join(name);
        match symlink(target, &link) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => ensure!(
                fs::read_link(&link).is_ok_and(|found| found == *target),
                "{} was changed; delete it",
                printable(link)
            ),
            result => result?,
        }
    }
    Ok(directory)
}

fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}
