//! `cuda-shim patch` beside patchelf: one large library and a tree, and ten times each.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use cushim_dev::download::Wheel;
use cushim_dev::{build, nvidia, target_dir};
use cushim_elf::Elf;
use tempfile::TempDir;
use xshell::{Shell, cmd};

use super::measure::{Cost, cost, medians, print_table};

/// Longer than any input's, so that both tools must make room.
const RUNPATH: &str = "/nix/store/00000000000000000000000000000000-cuda-shim-0.1.0/lib:$ORIGIN";

const DRIVER: &str = "595.45.04";

struct Case<'a> {
    name: &'static str,
    original: &'a Path,
    place: &'a Path,
    copies: usize,
    rounds: usize,
}

pub(crate) fn run() -> Result<()> {
    // Beside the build, because `/tmp` may be in memory.
    let scratch = tempfile::tempdir_in(target_dir())?;
    let scratch = scratch.path();
    let (ours, patchelf) = (build::cli(true)?, patchelf(scratch)?);
    let driver = nvidia::driver(DRIVER)?.join("libcuda.so.1");
    let (small, huge) = (library(scratch, &driver, 0)?, library(scratch, &driver, 10)?);
    let in_memory = tempfile::tempdir_in("/dev/shm")?;
    let case =
        |name, original, copies, rounds| Case { name, original, copies, rounds, place: scratch };
    let cases = [
        case("the driver library", &driver, 1, 15),
        case("a library ten times as large", &huge, 1, 3),
        case("1,000 libraries", &small, 1_000, 11),
        Case { place: in_memory.path(), ..case("1,000 libraries on tmpfs", &small, 1_000, 11) },
        case("10,000 libraries", &small, 10_000, 3),
    ];
    let scripts = [
        (&ours, r#"exec "$0" patch "$1" --set-runpath "$2""#),
        (&patchelf, r#"for file in "$1"/*; do "$0" --set-rpath "$2" "$file" || exit; done"#),
    ];
    // ext4 without a journal steps over every recently deleted inode when it makes a new one, so
    // removing one round's tree would slow the next round down.
    let mut used_trees = Vec::new();
    let mut rows = Vec::new();
    for case in cases {
        let costs = medians(case.rounds, &scripts, |(tool, script)| {
            let tree = case.lay_out()?;
            let mut shell = Command::new("sh");
            let Cost { time, memory, .. } =
                cost(shell.args(["-c", script]).arg(tool).arg(tree.path()).arg(RUNPATH), &[0])?;
            check_patched(tree.path())?;
            used_trees.extend((case.copies > 1).then_some(tree));
            Ok((time.as_secs_f64(), memory))
        })?;
        let [(our_time, our_memory), (their_time, their_memory)] = costs[..] else {
            unreachable!()
        };
        let megabytes = |bytes: u64| format!("{:.0} MB", bytes as f64 / 1e6);
        rows.push([
            case.name.to_owned(),
            megabytes(fs::metadata(case.original)?.len() * case.copies as u64),
            format!("{:.0} ms", our_time * 1e3),
            format!("{:.0} ms", their_time * 1e3),
            format!("{:.1}", their_time / our_time),
            megabytes(our_memory),
            megabytes(their_memory),
        ]);
    }
    print_table(
        "Setting a longer RUNPATH",
        ["input", "size", "`patch`", "patchelf", "times as fast", "peak memory", "patchelf's"],
        rows,
    );
    Ok(())
}

impl Case<'_> {
    /// Fresh copies, cached and already on disk, so that no run pays for the one before it.
    fn lay_out(&self) -> Result<TempDir> {
        let tree = tempfile::tempdir_in(self.place)?;
        for index in 0..self.copies {
            let mut copy = File::create(tree.path().join(format!("lib{index}.so")))?;
            io::copy(&mut File::open(self.original)?, &mut copy)?;
        }
        cost(Command::new("sync").arg("--file-system").arg(tree.path()), &[0])?;
        Ok(tree)
    }
}

fn check_patched(tree: &Path) -> Result<()> {
    for entry in fs::read_dir(tree)? {
        let path = entry?.path();
        let found = Elf::read(&File::open(&path)?)?.search_path.map(|it| it.joined());
        ensure!(found.is_some_and(|it| it == RUNPATH), "{} was not patched", path.display());
    }
    Ok(())
}

fn patchelf(scratch: &Path) -> Result<PathBuf> {
    let wheel = Wheel::new("patchelf==0.19.3.0").unpacked()?;
    let path = scratch.join("patchelf");
    fs::copy(wheel.join("patchelf-0.19.3.0.data/scripts/patchelf"), &path)?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
    Ok(path)
}

/// A library of one function, with `copies` of the file `payload` for its kernels.
fn library(scratch: &Path, payload: &Path, copies: usize) -> Result<PathBuf> {
    let sh = Shell::new()?;
    let output = scratch.join(format!("library-{copies}.so"));
    let kernels = format!(
        ".section .nv_fatbin,\"a\"\n{}.text",
        format!(".incbin {payload:?}\n").repeat(copies)
    );
    let source = format!(
        "#include <stdio.h>\n__asm__({kernels:?});\nint greet(void) {{ return puts(\"\"); }}"
    );
    cmd!(sh, "cc -shared -fPIC -x c - -o {output}").stdin(source).quiet().run()?;
    Ok(output)
}
