//! `cuda-shim run`.

mod links;
mod sigpipe;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result, ensure};
use cushim_elf::{Elf, SearchTag};
use cushim_locate::{DRIVER_SONAME, Host, Search, has_token};
use rustix::fs::Access;

use crate::check::{self, Mode};
use crate::text::printable;
use crate::{Outcome, install};

const MIN_DRIVER: &str = "CUDA_SHIM_MIN_DRIVER";

/// Run an unmodified program with the shim in place of libcuda.so.1.
///
/// The command replaces itself with the program, so signals and the exit status are the program's.
/// It puts the stand-in's directory first on LD_LIBRARY_PATH and, unless they are set, sets
/// TRITON_LIBCUDA_PATH to that directory and CUDA_SHIM_MIN_DRIVER to what the program needs.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cuda-shim run -- python3 train.py")]
pub struct Args {
    /// Give the program the chosen driver's own libraries, with no shim in between
    #[arg(long)]
    direct: bool,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<Outcome> {
    let (name, arguments) = args.command.split_first().context("no program was named")?;
    let mut command = Command::new(name);
    command.args(arguments);

    let program = find_program(name);
    let needs = program.as_deref().filter(|_| variable(MIN_DRIVER).is_none());
    let mode = if args.direct { Mode::Bare } else { Mode::WithShim };
    let needs = needs.and_then(|program| check::min_driver(program, mode));
    command.envs(needs.map(|version| (MIN_DRIVER, version.to_string())));

    let mut host = Host::current();
    host.minimum = host.minimum.or(needs);
    let mut search = Search::new(&host);
    let (directory, nvml) = match (args.direct, search.choose()) {
        (true, Some((candidate, driver))) => {
            host.complaints.iter().for_each(|complaint| eprintln!("warning: {complaint}"));
            (links::to_driver(&host, &candidate.path, driver)?, None)
        }
        (true, None) => {
            eprintln!("error: {}", search.why_none());
            return Ok(Outcome::Finding);
        }
        (false, chosen) => {
            let nvml = chosen.and_then(|(it, driver)| links::to_nvml(&host, &it.path, driver));
            let warn = |error| eprintln!("warning: {error:#}");
            (stand_in_directory()?, nvml.and_then(|nvml| nvml.map_err(warn).ok()))
        }
    };

    let directories: Vec<_> = [directory.clone()].into_iter().chain(nvml).collect();
    prepend(&mut command, "LD_LIBRARY_PATH", &directories, b":;")?;
    // Preloading costs every child process a driver, so it is kept for where nothing else works.
    if program.is_some_and(|program| rpath_has_driver(&program)) {
        prepend(&mut command, "LD_PRELOAD", &[directory.join(DRIVER_SONAME)], b": ")?;
    }
    // Triton links against the driver, and would otherwise ask `ldconfig` where that is.
    if variable("TRITON_LIBCUDA_PATH").is_none() {
        command.env("TRITON_LIBCUDA_PATH", &directory);
    }
    sigpipe::pass_on(&mut command);

    let error = command.exec();
    let hint = match error.kind() {
        io::ErrorKind::NotFound => " (check its name, PATH and its interpreter)",
        _ => "",
    };
    Err(error).with_context(|| format!("cannot run {}{hint}", printable(name)))
}

fn stand_in_directory() -> Result<PathBuf> {
    let directory = install::library_dir()?.join(install::STAND_IN_DIR);
    let stand_in = directory.join(DRIVER_SONAME);
    ensure!(
        stand_in.is_file(),
        "{} is missing; reinstall cuda-shim, or use --direct",
        printable(stand_in)
    );
    Ok(directory)
}

/// Puts `paths` first in one of the loader's lists, which have no way to escape their `separators`.
fn prepend(command: &mut Command, name: &str, paths: &[PathBuf], separators: &[u8]) -> Result<()> {
    for path in paths {
        let bytes = path.as_os_str().as_bytes();
        ensure!(
            !has_token(bytes) && !bytes.iter().any(|byte| separators.contains(byte)),
            "{} cannot go in {name}, where the loader would split or expand it; move it to a path \
             with no `$` and none of {:?}",
            printable(path),
            String::from_utf8_lossy(separators)
        );
    }
    // An empty entry at the end would stand for the current directory.
    let entries: Vec<_> = paths.iter().map(OsString::from).chain(variable(name)).collect();
    command.env(name, entries.join(OsStr::new(":")));
    Ok(())
}

/// The file that `exec` will run.
fn find_program(name: &OsStr) -> Option<PathBuf> {
    let can_run =
        |path: &PathBuf| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    if name.as_bytes().contains(&b'/') {
        return Some(name.into()).filter(can_run);
    }
    let search_path = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    env::split_paths(&search_path).map(|directory| directory.join(name)).find(can_run)
}

/// Whether `program` has a `DT_RPATH`, which beats `LD_LIBRARY_PATH`, with a `libcuda.so.1` in it.
fn rpath_has_driver(program: &Path) -> bool {
    let inspect = || {
        let file = File::open(program).ok()?;
        let search_path = Elf::read(&file).ok()?.search_path?;
        let program = program.canonicalize().ok()?;
        let has_driver =
            |entry: &OsString| check::expand_origin(entry, &program).join(DRIVER_SONAME).exists();
        Some(search_path.tag == SearchTag::Rpath && search_path.directories.iter().any(has_driver))
    };
    inspect().unwrap_or(false)
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}
