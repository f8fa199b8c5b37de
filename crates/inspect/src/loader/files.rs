//! The files that a search has met.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cushim_elf::{Elf, Kind, Machine, SearchPath};

use crate::loader::system::System;

/// What the loader reads of a program or a library.
#[derive(Debug)]
pub struct Object {
    /// The same for each name of one file, and counted from zero.
    pub id: usize,
    /// The path to open it by. `None` for a file in an archive.
    pub on_disk: Option<PathBuf>,
    pub machine: Machine,
    pub kind: Kind,
    pub soname: Option<OsString>,
    pub needed: Vec<OsString>,
    pub search_path: Option<SearchPath>,
    pub skips_system_directories: bool,
    pub binds_now: bool,
}

#[derive(Default)]
pub(super) struct Files {
    count: usize,
    by_inode: HashMap<(u64, u64), Option<Arc<Object>>>,
    members: HashMap<PathBuf, Arc<Object>>,
}

impl Files {
    /// `None` unless there is a program or a library at `path`.
    pub(super) fn at(&mut self, system: &System, path: &Path) -> Option<Arc<Object>> {
        if !self.members.is_empty()
            && let Some(member) = self.members.get(&without_dots(path))
        {
            return Some(member.clone());
        }
        let path = system.follow(path)?;
        // Opening a pipe would block.
        let metadata = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let inode = (metadata.dev(), metadata.ino());
        if let Some(known) = self.by_inode.get(&inode) {
            return known.clone();
        }
        let file = File::open(&path).ok();
        let elf = file.as_ref().and_then(|file| Elf::read(file).ok());
        let elf =
            elf.filter(|elf| matches!(elf.kind, Kind::Program | Kind::Library | Kind::Static));
        let object = elf.map(|elf| self.new_object(Some(path), &elf));
        self.by_inode.insert(inode, object.clone());
        object
    }

    pub(super) fn add_member(&mut self, path: &Path, elf: &Elf) {
        let object = self.new_object(None, elf);
        self.members.insert(without_dots(path), object);
    }

    fn new_object(&mut self, on_disk: Option<PathBuf>, elf: &Elf) -> Arc<Object> {
        self.count += 1;
        Arc::new(Object {
            id: self.count - 1,
            on_disk,
            machine: elf.machine,
            kind: elf.kind,
            soname: elf.soname.clone(),
            needed: elf.needed.clone(),
            search_path: elf.search_path.clone(),
            skips_system_directories: elf.skips_system_directories(),
            binds_now: elf.binds_now(),
        })
    }
}

/// An archive has no symbolic links, so `..` can be taken at its word.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}
