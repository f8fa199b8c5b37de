//! Finds the libraries that a file depends on, in the order of ld.so(8), without running anything.

use std::collections::{HashSet, VecDeque};
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use cushim_elf::{Elf, Machine, SearchTag};
use cushim_locate::{Host, companions};

use crate::check::facts::Link;

/// The most libraries that are looked for. A large application has a few hundred.
const MAX_LIBRARIES: usize = 4096;

/// Shows `visit` the file at `path` and then each library that is loaded with it, but for the
/// driver and the shim. What cannot be found or read is passed over.
pub(super) fn each(path: &Path, mut visit: impl FnMut(&Elf)) {
    let host = Host::current();
    let variable = env::var_os("LD_LIBRARY_PATH").filter(|it| !it.is_empty());
    let environment: Vec<_> = variable.iter().flat_map(env::split_paths).collect();
    let mut wanted = HashSet::new();
    // A program's `$ORIGIN` is where it really is, and a library's is where it was found.
    let mut queue = VecDeque::from_iter(path.canonicalize().map(|path| (path, Vec::new())));

    while let Some((path, inherited)) = queue.pop_front() {
        let Some(file) = open(&path) else { continue };
        let Ok(elf) = Elf::read(&file) else { continue };
        visit(&elf);

        let own = |tag| {
            let entries = elf.search_path.iter().filter(move |it| it.tag == tag);
            entries.flat_map(|it| &it.directories).map(|entry| expand_origin(entry, &path))
        };
        let runpath: Vec<_> = own(SearchTag::Runpath).collect();
        let rpath: Vec<_> = own(SearchTag::Rpath).chain(inherited).collect();
        // A RUNPATH hides every RPATH from this file, though not from its libraries.
        let directories = rpath.iter().filter(|_| runpath.is_empty());
        let directories = directories.chain(&environment).chain(&runpath);

        for name in elf.needed.iter().filter(|name| Link::named(name).is_none()) {
            if wanted.len() == MAX_LIBRARIES || !wanted.insert(name.clone()) {
                continue;
            }
            let found = if name.as_bytes().contains(&b'/') {
                Some(expand_origin(name, &path))
            } else {
                let mut candidates = directories.clone().map(|directory| directory.join(name));
                candidates.find(|it| is_for(it, elf.machine)).or_else(|| in_system(&host, name))
            };
            queue.extend(found.map(|found| (found, rpath.clone())));
        }
    }
}

/// The entry of a search path as the loader reads it in `file`.
pub(crate) fn expand_origin(entry: &OsStr, file: &Path) -> PathBuf {
    let entry = entry.as_bytes();
    match entry.strip_prefix(b"$ORIGIN").or_else(|| entry.strip_prefix(b"${ORIGIN}")) {
        Some(rest) => {
            let origin = file.parent().unwrap_or(file).as_os_str().as_bytes();
            OsString::from_vec([origin, rest].concat()).into()
        }
        None => OsStr::from_bytes(entry).into(),
    }
}

fn in_system(host: &Host, name: &OsStr) -> Option<PathBuf> {
    companions::loaders_choice(host, name.to_str()?).map(|path| OsString::from_vec(path).into())
}

/// The loader passes over a library for another machine.
fn is_for(path: &Path, machine: Machine) -> bool {
    open(path).is_some_and(|file| Elf::read(&file).is_ok_and(|elf| elf.machine == machine))
}

/// Opening a pipe would block.
fn open(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path).ok())?
}
