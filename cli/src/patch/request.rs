//! The edits that the command line asks for.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail, ensure};
use cushim_elf::{Edit, Elf, SearchPath};

use super::lib_dirs::LibDirs;
use super::pins::Pins;
use super::recipe::Recipe;
use super::{Args, use_shim};
use crate::text::printable;
use crate::walk::Found;

pub(super) struct Request<'a> {
    args: &'a Args,
    lib_dirs: LibDirs,
    pins: Option<Pins>,
}

impl<'a> Request<'a> {
    pub(super) fn new(args: &'a Args) -> Result<Self> {
        check_values(args)?;
        check_second_run_is_quiet(args)?;
        let pins = args.recipe.as_deref().map(Recipe::load).transpose()?.map(Pins::new);
        Ok(Request { args, lib_dirs: LibDirs::new(&args.lib_dir)?, pins })
    }

    /// Finds the libraries that the recipe, if there is one, gives to any of `files`.
    pub(super) fn resolve_pins(&mut self, files: &[Found]) -> Result<()> {
        let Some(pins) = &mut self.pins else { return Ok(()) };
        pins.resolve(files, &self.lib_dirs, self.args.strict)
    }

    pub(super) fn apply(&self, found: &Found, elf: &Elf, edit: &mut Edit) -> Result<()> {
        let args = self.args;
        if let Some(list) = &args.set_runpath {
            edit.set_directories(SearchPath::split(list));
        }
        args.remove_runpath.iter().for_each(|directory| edit.remove_directory(directory));
        args.add_runpath.iter().for_each(|directory| edit.add_directory(directory));
        for [old, new] in replacements(args) {
            edit.replace_needed(|library| library == old, new);
        }
        args.add_needed.iter().for_each(|library| edit.add_needed(library));
        if args.use_shim && use_shim::uses_cuda(elf, edit)? {
            use_shim::apply(found, elf, edit, self.lib_dirs.shim(elf.machine)?)?;
        }
        match &self.pins {
            Some(pins) => pins.apply(found, elf, edit, &self.lib_dirs),
            None => Ok(()),
        }
    }
}

fn replacements(args: &Args) -> &[[OsString; 2]] {
    args.replace_needed.as_chunks().0
}

fn check_values(args: &Args) -> Result<()> {
    let directories =
        [("--add-runpath", &args.add_runpath), ("--remove-runpath", &args.remove_runpath)];
    let libraries =
        [("--add-needed", &args.add_needed), ("--replace-needed", &args.replace_needed)];
    for (flag, values) in directories.iter().chain(&libraries) {
        ensure!(values.iter().all(|value| !value.is_empty()), "{flag} was given an empty value");
    }
    for (flag, values) in directories {
        if let Some(value) = values.iter().find(|value| value.as_bytes().contains(&b':')) {
            bail!(
                "{flag} {}: a directory in a search path cannot hold a colon; \
                 for several directories, repeat the flag",
                printable(value)
            );
        }
    }
    Ok(())
}

/// Refuses the combinations under which every run would change the file again.
fn check_second_run_is_quiet(args: &Args) -> Result<()> {
    let is_removed =
        |it: &OsStr| args.remove_runpath.iter().any(|gone| Edit::same_directory(it, gone));
    if let Some(directory) = args.add_runpath.iter().find(|it| is_removed(it)) {
        bail!(
            "{} is both added and removed; to reorder a search path, use --set-runpath",
            printable(directory)
        );
    }
    let is_replaced =
        |it: &OsStr| replacements(args).iter().any(|[old, new]| old == it && new != it);
    let mut wanted = replacements(args).iter().map(|[_, new]| new).chain(&args.add_needed);
    if let Some(library) = wanted.find(|it| is_replaced(it)) {
        bail!("{} is both wanted and replaced; name only the final library", printable(library));
    }
    Ok(())
}
