//! `patch` with recipes, and `check`, on a whole PyTorch environment.

use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Instant, SystemTime};

use anyhow::{Result, ensure};
use cushim_dev::{build, download};
use rustix::fs::{Advice, fadvise};
use walkdir::WalkDir;
use xshell::{Shell, cmd};

use super::measure::{cost, median, print_table, warm};

const TORCH: &str = "torch==2.11.0";
const ROUNDS: usize = 3;

pub(crate) fn run(scratch: &Path) -> Result<()> {
    let (sh, cli) = (Shell::new()?, build::cli(true)?);
    let site = download::cached(&format!("python/{TORCH}"), |directory| {
        Ok(cmd!(sh, "python3 -m pip install --quiet --target {directory} {TORCH}").quiet().run()?)
    })?;
    let torch = site.join("torch");

    let mut rows = Vec::new();
    for (name, original, copies) in [
        ("the environment", &site, 1),
        ("`torch` alone", &torch, 1),
        ("ten times that", &torch, 10),
    ] {
        let rounds = (0..ROUNDS).map(|_| {
            let tree = tempfile::tempdir_in(scratch)?;
            for copy in 0..copies {
                let place = sh.create_dir(tree.path().join(copy.to_string()))?;
                cmd!(sh, "cp -a {original} {place}").quiet().run()?;
            }
            Round::run(&sh, &cli, &site, tree.path())
        });
        let rounds = rounds.collect::<Result<Vec<_>>>()?;
        let middle = |figure: fn(&Round) -> (f64, u64)| median(rounds.iter().map(figure).collect());
        let sizes: Vec<_> = files(original).map(|(_, it)| it.len()).collect();
        let (copy_time, copy_size) = middle(|round| round.copy);
        rows.push([
            name.into(),
            (sizes.len() * copies).to_string(),
            gigabytes(sizes.iter().sum::<u64>() * copies as u64),
            describe(middle(|round| round.check)),
            describe(middle(|round| round.patch)),
            format!("{copy_time:.2} s, {}", gigabytes(copy_size)),
        ]);
    }
    print_table(TORCH, ["input", "files", "size", "`check`", "`patch`", "a plain copy"], rows);
    Ok(())
}

/// Seconds and bytes: of memory for the commands, and of data for the copy.
struct Round {
    check: (f64, u64),
    patch: (f64, u64),
    copy: (f64, u64),
}

impl Round {
    fn run(sh: &Shell, cli: &Path, site: &Path, tree: &Path) -> Result<Round> {
        cmd!(sh, "sync").quiet().run()?;

        let mut check = Command::new(cli);
        check.args(["check", "--driver", "13.0", "--gpu", "sm_90"]).arg(tree);
        let check = warm(&mut check, &[0, 1])?;

        let mut patch = Command::new(cli);
        patch.args(["patch", "--use-shim", "--recipe", "auto"]).arg(tree);
        for directory in ["cu13", "cudnn"].map(|it| site.join(format!("nvidia/{it}/lib"))) {
            patch.arg("--lib-dir").arg(directory);
        }
        patch.arg("--lib-dir").arg(cushim_tests::libdir());
        patch.arg("--toolkit").arg(site.join("nvidia/cu13"));
        evict(sh, tree)?;
        let start = SystemTime::now();
        let patch = cost(&mut patch, &[0])?;

        evict(sh, tree)?;
        let copy = replace_with_copies(tree, start)?;
        Ok(Round { check, patch: (patch.time.as_secs_f64(), patch.memory), copy })
    }
}

/// Takes the tree out of the page cache, which could keep more of a small one than of a large one.
fn evict(sh: &Shell, tree: &Path) -> Result<()> {
    cmd!(sh, "sync").quiet().run()?;
    files(tree).try_for_each(|(path, _)| Ok(fadvise(File::open(path)?, 0, None, Advice::DontNeed)?))
}

/// What the file system takes to replace the files that have changed `since`, with no edit.
fn replace_with_copies(tree: &Path, since: SystemTime) -> Result<(f64, u64)> {
    let changed = files(tree).filter(|(_, it)| it.modified().is_ok_and(|time| time >= since));
    let changed: Vec<_> = changed.collect();
    ensure!(!changed.is_empty(), "`patch` changed nothing");
    let (start, mut size) = (Instant::now(), 0);
    for (path, _) in changed {
        let copy = path.with_extension("copy");
        size += fs::copy(&path, &copy)?;
        fs::rename(copy, path)?;
    }
    Ok((start.elapsed().as_secs_f64(), size))
}

fn files(tree: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> {
    let entries = WalkDir::new(tree).into_iter().flatten().filter(|it| it.file_type().is_file());
    entries.filter_map(|entry| Some((entry.path().to_owned(), entry.metadata().ok()?)))
}

fn describe((seconds, memory): (f64, u64)) -> String {
    format!("{seconds:.2} s, {:.0} MB", memory as f64 / 1e6)
}

fn gigabytes(bytes: u64) -> String {
    format!("{:.1} GB", bytes as f64 / 1e9)
}
