//! `cuda-shim patch`.
//!
//! Everything that can be refused beforehand is: the flags, the recipe, its libraries and the files
//! that the command line names. After that each file stands alone, and is replaced whole or not
//! at all.

mod lib_dirs;
mod pins;
pub mod recipe;
mod replace;
mod report;
mod request;
mod stubs;
mod use_shim;

use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Context, Result, bail};
use clap::ArgGroup;
use cushim_elf::{Buffered, Change, Edit, Elf, Error};

use self::request::Request;
pub use self::stubs::is_stub_directory;
use crate::Outcome;
use crate::text::printable;
use crate::walk::{self, Found};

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

    /// Make each file that uses CUDA depend on the shim, and remove its stub directories
    #[arg(long, group = "edit")]
    use_shim: bool,

    /// Pin libraries as a shipped recipe (cuda-bindings) or a recipe file says
    #[arg(long, value_name = "NAME|FILE", group = "edit")]
    recipe: Option<PathBuf>,

    /// Look here for the shim and the recipe's libraries; the first directory that has one wins
    #[arg(long, value_name = "DIR", requires = "takes_libraries")]
    lib_dir: Vec<PathBuf>,

    /// Change nothing, and fail, if one of the recipe's libraries is in no --lib-dir
    #[arg(long, requires = "recipe")]
    strict: bool,

    /// Change nothing; exit with 1 if a file would change
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args) -> Result<Outcome> {
    let mut request = Request::new(&args)?;
    let mut files = walk::files(&args.paths, cushim_elf::is_elf)?;
    check_named_files(&args, &files)?;
    request.resolve_pins(&files)?;
    replace::sweep_drafts(&mut files, args.check);
    let verdicts = in_parallel(&files, |found| patch(found, &request, args.check));
    report::print(&files, verdicts, args.check)
}

/// What became of a file.
enum Verdict {
    Unchanged,
    Changed(Vec<Change>),
    /// It is not a file that takes edits.
    Skipped(String),
    /// It is in a tree and cannot be read as ELF, as happens to test data.
    Damaged(anyhow::Error),
    Failed(anyhow::Error),
}

fn patch(found: &Found, request: &Request, dry_run: bool) -> Verdict {
    let attempt = || -> Result<Verdict> {
        let file = File::open(&found.names[0].real)?;
        let source = Buffered::new(&file)?;
        let elf = Elf::read(&source)?;
        let mut edit = Edit::new(&elf)?;
        request.apply(found, &elf, &mut edit)?;
        let Some(plan) = edit.plan()? else { return Ok(Verdict::Unchanged) };
        if !dry_run {
            replace::replace(&found.names, &file, |output| plan.write(&file, output))?;
        }
        Ok(Verdict::Changed(edit.changes()))
    };
    attempt().unwrap_or_else(|error| match error.downcast_ref() {
        Some(Error::NotElf | Error::Unsupported(_) | Error::NotEditable(_)) => {
            Verdict::Skipped(error.to_string())
        }
        Some(Error::Malformed(_)) if !found.named => Verdict::Damaged(error),
        _ => Verdict::Failed(error),
    })
}

/// `patch bin/*` may name scripts among programs, but a run without any ELF file is a mistake.
fn check_named_files(args: &Args, files: &[Found]) -> Result<()> {
    let mut has_input = args.paths.iter().any(|path| path.is_dir());
    for found in files.iter().filter(|found| found.named) {
        let name = || printable(found.path());
        match Elf::read(&File::open(found.path()).with_context(name)?) {
            Ok(_) | Err(Error::Unsupported(_)) => has_input = true,
            Err(Error::NotElf) => {}
            Err(error) => return Err(error).with_context(name),
        }
    }
    if !has_input {
        bail!(
            "{}: not an ELF file; name a program, a library or a directory (unpack a wheel first)",
            printable(&args.paths[0])
        );
    }
    Ok(())
}

/// Maps `files` in order. Threads mostly wait for the disk, so their number is not the cores'.
fn in_parallel(files: &[Found], work: impl Fn(&Found) -> Verdict + Sync) -> Vec<Verdict> {
    const THREADS: usize = 16;
    let verdicts: Vec<_> = files.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let worker = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(found) = files.get(index) else { break };
            verdicts[index].get_or_init(|| work(found));
        }
    };
    thread::scope(|scope| {
        for _ in 1..THREADS.min(files.len()) {
            // If the system has no thread to spare, the others do its share.
            thread::Builder::new().stack_size(512 << 10).spawn_scoped(scope, worker).ok();
        }
        worker();
    });
    verdicts.into_iter().filter_map(OnceLock::into_inner).collect()
}
