//! Finds a toolkit's headers in a directory or an archive.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use walkdir::WalkDir;
use xshell::{Shell, cmd};

/// How far below the given directory `cuda.h` may be: `targets/x86_64-linux/include/cuda.h`,
/// or `site-packages/nvidia/cu13/include/cuda.h`.
const MAX_DEPTH: usize = 5;

/// A directory that holds `cuda.h`.
pub(super) struct Headers {
    pub(super) directory: PathBuf,
    _unpacked: Option<TempDir>,
}

impl Headers {
    pub(super) fn open(source: &Path) -> Result<Headers> {
        if fs::metadata(source)?.is_dir() {
            return Ok(Headers { directory: find(source)?, _unpacked: None });
        }
        let unpacked = TempDir::new()?;
        match zip::ZipArchive::new(File::open(source)?) {
            Ok(wheel) => unzip_headers(wheel, unpacked.path()).context("the wheel is damaged")?,
            Err(_) => untar(source, unpacked.path())?,
        }
        Ok(Headers { directory: find(unpacked.path())?, _unpacked: Some(unpacked) })
    }

    /// `cudaTypedefs.h` and its siblings: one for each family of entry points.
    pub(super) fn typedef_headers(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.directory)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if name.starts_with("cuda") && name.ends_with("Typedefs.h") {
                names.push(name);
            }
        }
        names.sort();
        Ok(names)
    }
}

/// A prefix such as `/usr` also has the kernel's `linux/cuda.h`, so one with typedefs beside it wins.
fn find(root: &Path) -> Result<PathBuf> {
    let walk = WalkDir::new(root).follow_links(true).max_depth(MAX_DEPTH).sort_by_file_name();
    let headers = walk.into_iter().flatten().filter(|entry| entry.file_name() == "cuda.h");
    let best = headers.min_by_key(|header| {
        (!header.path().with_file_name("cudaTypedefs.h").exists(), header.depth())
    });
    let best = best.context("it holds no cuda.h")?;
    Ok(std::path::absolute(best.path().parent().unwrap_or(root))?)
}

fn unzip_headers(mut wheel: zip::ZipArchive<File>, destination: &Path) -> Result<()> {
    for index in 0..wheel.len() {
        let mut member = wheel.by_index(index)?;
        let Some(path) = member.enclosed_name().map(|path| destination.join(path)) else {
            continue;
        };
        if member.is_file() && path.extension().is_some_and(|extension| extension == "h") {
            fs::create_dir_all(path.parent().unwrap_or(destination))?;
            io::copy(&mut member, &mut File::create(path)?)?;
        }
    }
    Ok(())
}

fn untar(archive: &Path, destination: &Path) -> Result<()> {
    let sh = Shell::new()?;
    let tar = cmd!(sh, "tar --force-local -xf {archive} -C {destination} --wildcards *.h");
    let output = tar.quiet().ignore_status().output()?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        let complaint = complaint.lines().next().unwrap_or_default();
        bail!("it is not a directory, a wheel or a tar archive of headers ({complaint})");
    }
    Ok(())
}
