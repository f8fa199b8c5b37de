//! Applies a recipe.
//!
//! A library is pinned by a dependency on its absolute path. Unlike a RUNPATH, that does not give
//! way to `LD_LIBRARY_PATH`, and it works for a file that is not named after its soname, as NVVM's
//! is not in some wheels. Code that then opens the library by soname gets the loaded one.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use cushim_elf::{Edit, Elf, Machine};

use super::lib_dirs::{LibDirs, Library, is_version_of};
use super::recipe::{Pin, Recipe};
use super::{report, use_shim};
use crate::install::SHIM_SONAME;
use crate::walk::Found;

pub(super) struct Pins {
    recipe: Recipe,
    /// `None` for a library that is in no directory.
    libraries: HashMap<(String, Machine), Option<Library>>,
}

impl Pins {
    pub(super) fn new(recipe: Recipe) -> Self {
        Pins { recipe, libraries: HashMap::new() }
    }

    /// Looks for each library that one of `files` gets, and reports those that are missing.
    pub(super) fn resolve(&mut self, files: &[Found], dirs: &LibDirs, strict: bool) -> Result<()> {
        let mut matched = false;
        let mut missing = Vec::new();
        for found in files {
            for pin in pins_of(&self.recipe, found) {
                let Some(machine) = editable_machine(found) else { continue };
                matched = true;
                for name in pin.libraries() {
                    let key = (name.to_owned(), machine);
                    if !self.libraries.contains_key(&key) {
                        self.libraries.insert(key.clone(), dirs.find(name, machine)?);
                    }
                    if self.libraries[&key].is_none() {
                        missing.push(format!("{name} for {machine}"));
                    }
                }
                if pin.shim && dirs.shim(machine).is_err() {
                    missing.push(format!("{SHIM_SONAME} for {machine}"));
                }
            }
        }
        ensure!(
            matched,
            "recipe {} matches no file; name the directory that the package is installed in",
            self.recipe.name
        );
        missing.sort();
        missing.dedup();
        if strict && !missing.is_empty() {
            bail!("no --lib-dir holds {}; nothing was changed", missing.join(", "));
        }
        for library in missing {
            report::warn(&format!("no --lib-dir holds {library}; it is left unpinned"));
        }
        Ok(())
    }

    pub(super) fn apply(
        &self,
        found: &Found,
        elf: &Elf,
        edit: &mut Edit,
        dirs: &LibDirs,
    ) -> Result<()> {
        let mut wants_shim = false;
        for pin in pins_of(&self.recipe, found) {
            wants_shim |= pin.shim;
            for name in pin.libraries() {
                if let Some(Some(library)) = self.libraries.get(&(name.to_owned(), elf.machine))
                    && elf.soname.as_ref() != Some(&library.soname)
                {
                    let is_old = |it: &OsStr| it == library.soname || is_earlier_pin(it, name);
                    edit.replace_needed(is_old, library.path.as_os_str());
                    edit.add_needed(library.path.as_os_str());
                }
            }
        }
        if wants_shim && let Ok(directory) = dirs.shim(elf.machine) {
            use_shim::apply(found, elf, edit, directory)?;
        }
        Ok(())
    }
}

fn pins_of<'a>(recipe: &'a Recipe, found: &'a Found) -> impl Iterator<Item = &'a Pin> {
    recipe.pins.iter().filter(|pin| found.names.iter().any(|name| pin.matches(&name.real)))
}

/// What is wrong with any other file is reported when its turn comes.
fn editable_machine(found: &Found) -> Option<Machine> {
    let file = File::open(found.path()).ok()?;
    let elf = Elf::read(&file).ok()?;
    Edit::new(&elf).is_ok().then_some(elf.machine)
}

fn is_earlier_pin(dependency: &OsStr, name: &str) -> bool {
    let path = Path::new(dependency);
    path.is_absolute() && path.file_name().is_some_and(|file| is_version_of(file, name))
}
