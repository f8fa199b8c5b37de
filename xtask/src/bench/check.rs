//! `cuda-shim check` on 1 GB of large libraries and of small ones, on ten times each, and on a wheel.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use cushim_dev::download::Wheel;
use cushim_dev::{build, target_dir};
use cushim_tests::Cc;
use cushim_tests::fatbin::{Entry, cubin, fatbin, in_section, ptx};
use walkdir::WalkDir;

use super::measure::{print_table, warm};

/// Their libraries have static runtimes and some 1,800 fatbins.
const WHEELS: [&str; 2] = ["nvidia-cublas-cu12==12.9.1.4", "nvidia-cusparse-cu12==12.5.10.65"];

pub(crate) fn run() -> Result<()> {
    let cli = build::cli(true)?;
    let mut large = Vec::new();
    for wheel in WHEELS {
        large.extend(files(&Wheel::new(wheel).unpacked()?));
    }
    let small = small_library();
    let small = vec![small.clone(); (1_000_000_000 / fs::metadata(small)?.len()) as usize];

    let mut rows = Vec::new();
    for (name, originals) in [("cuBLAS and cuSPARSE", &large), ("small libraries", &small)] {
        for (name, times) in [(name, 1), ("ten times that", 10)] {
            // Beside the build, because `/tmp` may be in memory. Hard links would be read once.
            let tree = tempfile::tempdir_in(target_dir())?;
            for (index, file) in originals.iter().cycle().take(originals.len() * times).enumerate()
            {
                fs::copy(file, tree.path().join(index.to_string()))?;
            }
            Command::new("sync").arg("--file-system").arg(tree.path()).status()?;
            rows.push(row(&cli, name, tree.path())?);
        }
    }
    rows.push(row(&cli, "the cuBLAS wheel, packed", &Wheel::new(WHEELS[0]).file()?)?);
    let header = ["input", "files", "size", "time", "peak memory"];
    print_table("`check --driver 12.2 --gpu sm_80`, with a warm cache", header, rows);
    Ok(())
}

fn row(cli: &Path, name: &str, input: &Path) -> Result<[String; 5]> {
    let mut check = Command::new(cli);
    check.args(["check", "--driver", "12.2", "--gpu", "sm_80"]).arg(input);
    let (time, memory) = warm(&mut check, &[0, 1])?;
    let (mut count, mut size) = (0, 0);
    for file in files(input) {
        (count, size) = (count + 1, size + fs::metadata(file)?.len());
    }
    Ok([
        name.to_owned(),
        count.to_string(),
        format!("{:.1} GB", size as f64 / 1e9),
        format!("{time:.2} s"),
        format!("{:.0} MB", memory as f64 / 1e6),
    ])
}

/// About 400 kB with work for each part of `check`: imports, fatbins, and strings to search.
fn small_library() -> PathBuf {
    let sized = |entry: Entry| Entry { payload: entry.payload.repeat(500), ..entry };
    let entries = [cubin("80", 7), cubin("90a", 7), ptx("80", [8, 8])].map(sized);
    let source = format!(
        "#include <cuda.h>\n#include <dlfcn.h>\n{}const char text[] = {:?};
         void *imports[] = {{dlsym, cuInit, cuCtxCreate, cuMemAlloc, cuLaunchKernel}};",
        in_section(".nv_fatbin", &fatbin(entries).repeat(15)),
        "The current curve occurs in the document. ".repeat(2500),
    );
    Cc::source(source).link(cushim_tests::shim()).library("libsmall.so")
}

fn files(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(root).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path())
}
