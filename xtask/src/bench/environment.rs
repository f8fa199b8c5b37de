//! `patch` with recipes, and `check`, on a whole PyTorch environment.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use cushim_dev::{build, download, target_dir};
use walkdir::WalkDir;
use xshell::{Shell, cmd};

use super::measure::{cost, print_table, warm};

const TORCH: &str = "torch==2.11.0";

pub(crate) fn run() -> Result<()> {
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
        let tree = tempfile::tempdir_in(target_dir())?;
        let start = Instant::now();
        for copy in 0..copies {
            let place = sh.create_dir(tree.path().join(copy.to_string()))?;
            cmd!(sh, "cp -a {original} {place}").quiet().run()?;
        }
        let copying = start.elapsed();
        cmd!(sh, "sync").quiet().run()?;

        let mut check = Command::new(&cli);
        check.args(["check", "--driver", "13.0", "--gpu", "sm_90"]).arg(tree.path());
        let mut patch = Command::new(&cli);
        patch.args(["patch", "--use-shim", "--recipe", "auto"]).arg(tree.path());
        for directory in ["cu13", "cudnn"].map(|it| site.join(format!("nvidia/{it}/lib"))) {
            patch.arg("--lib-dir").arg(directory);
        }
        patch.arg("--lib-dir").arg(cushim_tests::libdir());
        patch.arg("--toolkit").arg(site.join("nvidia/cu13"));

        let (files, size) = extent(tree.path());
        let (check_time, check_memory) = warm(&mut check, &[0, 1])?;
        let patch = cost(&mut patch, &[0])?;
        rows.push([
            name.into(),
            files.to_string(),
            format!("{:.1} GB", size as f64 / 1e9),
            describe(check_time, check_memory),
            describe(patch.time.as_secs_f64(), patch.memory),
            format!("{:.2} s", patch.user_time.as_secs_f64()),
            format!("{:.1} s", copying.as_secs_f64()),
        ]);
    }
    let header = ["input", "files", "size", "`check`", "`patch`", "its user time", "`cp -a`"];
    print_table(TORCH, header, rows);
    Ok(())
}

fn describe(seconds: f64, memory: u64) -> String {
    format!("{seconds:.2} s, {:.0} MB", memory as f64 / 1e6)
}

/// The number of files, and their bytes.
fn extent(tree: &Path) -> (usize, u64) {
    let files = WalkDir::new(tree).into_iter().flatten().flat_map(|entry| entry.metadata());
    files.filter(|it| it.is_file()).fold((0, 0), |(count, size), it| (count + 1, size + it.len()))
}
