//! `cuda-shim patch`.

mod report;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::ArgGroup;
use cushim_patch::{Request, Verdict};

use crate::{Outcome, install};

/// Edit the libraries and search paths of ELF files.
///
/// Edits apply in the order of the options below. Each file is replaced whole or not at all, and
/// a second run changes nothing.
#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("edit").required(true).multiple(true))]
#[command(group = ArgGroup::new("takes_libraries").args(["use_shim", "recipe"]).multiple(true))]
pub struct Args {
    /// Files, or trees to search for ELF files
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Replace the search path; an empty one removes it
    #[arg(long, value_name = "A:B", group = "edit")]
    set_runpath: Option<OsString>,

    /// Remove a directory from the search path
    #[arg(long, value_name = "DIR", group = "edit")]
    remove_runpath: Vec<OsString>,

    /// Add a directory at the end of the search path
    #[arg(long, value_name = "DIR", group = "edit")]
    add_runpath: Vec<OsString>,

    /// Depend on NEW wherever a file depends on OLD
    #[arg(long, value_names = ["OLD", "NEW"], num_args = 2, group = "edit")]
    replace_needed: Vec<OsString>,

    /// Add a library as the last dependency
    #[arg(long, value_name = "LIB", group = "edit")]
    add_needed: Vec<OsString>,

    /// Make each file that uses the driver depend on the shim, and remove its stub directories
    #[arg(long, group = "edit")]
    use_shim: bool,

    /// Apply a shipped recipe or a recipe file; `auto` is each shipped one whose package is there
    #[arg(long, value_name = "auto|NAME|FILE", group = "edit")]
    recipe: Vec<PathBuf>,

    /// Look here for the shim and the recipe's libraries; the first directory that has one wins
    #[arg(long, value_name = "DIR", requires = "takes_libraries")]
    lib_dir: Vec<PathBuf>,

    /// Look here for what a recipe needs beside libraries: headers, libdevice, ptxas
    #[arg(long, value_name = "DIR", requires = "recipe")]
    toolkit: Vec<PathBuf>,

    /// Write the paths of the shim and of pinned files from $ORIGIN, so that the prefix can move
    #[arg(long, requires = "takes_libraries")]
    relative: bool,

    /// Change nothing, and fail, if something that a recipe needs is in no --lib-dir or --toolkit
    #[arg(long, requires = "recipe")]
    strict: bool,

    /// Change nothing; exit with 1 if a file would change
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let request = Request {
        paths: args.paths,
        set_runpath: args.set_runpath,
        remove_runpath: args.remove_runpath,
        add_runpath: args.add_runpath,
        replace_needed: args.replace_needed.as_chunks().0.to_vec(),
        add_needed: args.add_needed,
        use_shim: args.use_shim,
        recipes: args.recipe,
        lib_dirs: args.lib_dir,
        toolkits: args.toolkit,
        relative: args.relative,
        strict: args.strict,
        dry_run: args.check,
    };
    let patched = cushim_patch::run(&request, install::library_dir, &report::warn)?;
    let is_idle =
        |(_, verdict): &(_, Verdict)| matches!(verdict, Verdict::Unchanged | Verdict::Skipped(_));
    if request.use_shim && !patched.met_a_user && patched.files.iter().all(is_idle) {
        report::warn("--use-shim found no file that links, imports or opens any of the driver");
    }
    report::print(&patched.files, request.dry_run)
}
