//! What should change in a file, in terms of libraries and directories.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::malformed;
use crate::{Elf, Error, Kind, Machine, Plan, Result, SearchPath, SearchTag, dynamic, limits};

/// The dependencies and the search path that a file should have.
///
/// Only the end result counts: steps that cancel out, or that the file already reflects, are no
/// change.
pub struct Edit<'a> {
    elf: &'a Elf<'a>,
    /// The new name of each of `elf.needed`, followed by the additions.
    needed: Vec<OsString>,
    directories: Vec<OsString>,
}

/// One difference between a file and its edited form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    AddNeeded(OsString),
    ReplaceNeeded {
        old: OsString,
        new: OsString,
    },
    /// The lists are joined by colons. An empty one is no tag at all.
    SearchPath {
        tag: SearchTag,
        old: OsString,
        new: OsString,
    },
}

impl<'a> Edit<'a> {
    pub fn new(elf: &'a Elf<'a>) -> Result<Self> {
        let is_loader = |soname: &OsString| soname.as_bytes().starts_with(b"ld-linux");
        let refusal = match elf.kind {
            Kind::Other => Some("not a program or a shared library"),
            Kind::DebugOnly => Some("only debug information"),
            _ if matches!(elf.machine, Machine::Other(_)) => Some("not for x86_64 or aarch64"),
            Kind::Static => Some("a static program"),
            // glibc's loader asserts that it has no search path itself.
            _ if elf.soname.as_ref().is_some_and(is_loader) => Some("the dynamic loader"),
            Kind::Program | Kind::Library => None,
        };
        if let Some(refusal) = refusal {
            return Err(Error::NotEditable(refusal));
        }
        Ok(Edit { elf, needed: elf.needed.clone(), directories: directories(elf).to_vec() })
    }

    /// The dependencies so far.
    pub fn needed(&self) -> impl Iterator<Item = &OsStr> {
        self.needed.iter().map(OsString::as_os_str)
    }

    /// Adds `library` as the last dependency, so that it takes no symbol from an earlier one.
    pub fn add_needed(&mut self, library: &OsStr) {
        if self.elf.soname.as_deref() != Some(library) && self.needed().all(|it| it != library) {
            self.needed.push(library.into());
        }
    }

    /// Puts `library` in the place of each dependency that `is_old`. Version requirements follow.
    pub fn replace_needed(&mut self, is_old: impl Fn(&OsStr) -> bool, library: &OsStr) {
        self.needed.iter_mut().filter(|it| is_old(it)).for_each(|it| *it = library.into());
    }

    pub fn set_directories<'d>(&mut self, directories: impl IntoIterator<Item = &'d OsStr>) {
        self.directories = directories.into_iter().map(OsString::from).collect();
        self.tidy();
    }

    /// Adds `directory` at the end of the search path, unless it is there.
    pub fn add_directory(&mut self, directory: &OsStr) {
        self.add_directory_before(directory, |_| false);
    }

    /// As [`Self::add_directory`], but `directory` also goes before any entry that is a `rival`.
    pub fn add_directory_before(&mut self, directory: &OsStr, rival: impl Fn(&OsStr) -> bool) {
        let place = self
            .directories
            .iter()
            .position(|it| rival(it) && !Self::same_directory(it, directory));
        self.directories.insert(place.unwrap_or(self.directories.len()), directory.into());
        self.tidy();
    }

    pub fn remove_directory(&mut self, directory: &OsStr) {
        self.remove_directories(|it| Self::same_directory(it, directory));
    }

    pub fn remove_directories(&mut self, unwanted: impl Fn(&OsStr) -> bool) {
        if self.directories.iter().any(|it| unwanted(it)) {
            self.directories.retain(|it| !unwanted(it));
            self.tidy();
        }
    }

    /// Whether two entries of a search path differ only in spelling.
    pub fn same_directory(a: &OsStr, b: &OsStr) -> bool {
        identity(a) == identity(b)
    }

    pub fn changes(&self) -> Vec<Change> {
        let (renamed, _) = self.needed.split_at(self.elf.needed.len());
        let mut changes = Vec::new();
        for (old, new) in self.elf.needed.iter().zip(renamed).filter(|(old, new)| old != new) {
            changes.push(Change::ReplaceNeeded { old: old.clone(), new: new.clone() });
        }
        let added = self.distinct_needed().into_iter().skip(renamed.len()).flatten();
        changes.extend(added.map(|library| Change::AddNeeded(library.into())));
        if let Some(new) = self.new_search_path() {
            let old = self.elf.search_path.as_ref().map(SearchPath::joined).unwrap_or_default();
            changes.push(Change::SearchPath { tag: new.tag, old, new: new.joined() });
        }
        changes
    }

    /// How to write the edited file, or `None` if it would be the same.
    pub fn plan(&self) -> Result<Option<Plan<'a>>> {
        if self.changes().is_empty() {
            return Ok(None);
        }
        let is_new = |name: &&OsString| !self.elf.needed.contains(name);
        if self.needed.iter().filter(is_new).any(|it| it.is_empty() || it.as_bytes().contains(&0))
            || self.directories.iter().any(|it| it.as_bytes().iter().any(|it| b"\0:".contains(it)))
        {
            return Err(Error::BadName);
        }
        let needed = self.distinct_needed();
        let search_path = self.new_search_path();
        let target = dynamic::Target {
            needed: &needed,
            renamed: &self.needed[..self.elf.needed.len()],
            search_path: search_path.map(|it| it.joined()),
        };
        let plan = dynamic::rewrite(self.elf, &target)?;
        limits::PATCHES.check(plan.patch_count())?;

        // Tables that overlap in a damaged file can turn a correct plan into a wrong result.
        let result = Elf::read(&plan)?;
        if !result.needed.iter().eq(needed.into_iter().flatten())
            || directories(&result) != self.directories
            || result.soname != self.elf.soname
            || result.symbol_table()?.count() != self.elf.symbol_table()?.count()
        {
            return Err(malformed("its tables overlap"));
        }
        Ok(Some(plan))
    }

    /// `needed`, with `None` in the place of each repetition.
    fn distinct_needed(&self) -> Vec<Option<&OsStr>> {
        let mut seen = HashSet::new();
        self.needed().map(|library| seen.insert(library).then_some(library)).collect()
    }

    fn new_search_path(&self) -> Option<SearchPath> {
        let tag = self.elf.search_path.as_ref().map_or(SearchTag::Runpath, |it| it.tag);
        (self.directories != directories(self.elf))
            .then(|| SearchPath { tag, directories: self.directories.clone() })
    }

    /// An empty entry would make the loader search the current directory.
    fn tidy(&mut self) {
        let mut seen = HashSet::new();
        self.directories.retain(|it| !it.is_empty() && seen.insert(identity(it)));
    }
}

fn directories<'e>(elf: &'e Elf) -> &'e [OsString] {
    elf.search_path.as_ref().map_or(&[], |it| &it.directories)
}

/// Paths compare without regard to doubled and trailing slashes.
fn identity(directory: &OsStr) -> PathBuf {
    match Path::new(directory).strip_prefix("${ORIGIN}") {
        Ok(rest) => Path::new("$ORIGIN").join(rest),
        Err(_) => directory.into(),
    }
}
