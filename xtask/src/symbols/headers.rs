//! Finds a toolkit's headers in a directory or an archive.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cushim_tables::Api;
use tempfile::TempDir;
use walkdir::WalkDir;
use xshell::{Shell, cmd};

/// How far below the given directory a header may be: `targets/x86_64-linux/include/cuda.h`,
/// or `site-packages/nvidia/cu13/include/cuda.h`.
const MAX_DEPTH: usize = 5;

const TYPEDEFS: &str = "cudaTypedefs.h";

/// A directory that holds the main header of an API.
pub(super) struct Headers {
    pub(super) api: Api,
    pub(super) directory: PathBuf,
    _unpacked: Option<TempDir>,
}

impl Headers {
    pub(super) fn open(api: Api, source: &Path) -> Result<Headers> {
        if fs::metadata(source)?.is_dir() {
            return Ok(Headers { api, directory: find(api, source)?, _unpacked: None });
        }
        let unpacked = TempDir::new()?;
        match zip::ZipArchive::new(File::open(source)?) {
            Ok(wheel) => unzip_headers(wheel, unpacked.path()).context("the wheel is damaged")?,
            Err(_) => untar(source, unpacked.path())?,
        }
        Ok(Headers { api, directory: find(api, unpacked.path())?, _unpacked: Some(unpacked) })
    }

    /// C source that includes all of the API's headers.
    pub(super) fn includes(&self) -> Result<String> {
        let mut names = vec![self.api.header().to_owned()];
        if self.api == Api::Cuda {
            names.extend(self.typedef_headers()?);
        }
        Ok(names.iter().map(|name| format!("#include <{name}>\n")).collect())
    }

    /// `cudaTypedefs.h` and its siblings: one for each family of entry points.
    fn typedef_headers(&self) -> Result<Vec<String>> {
        ensure!(self.directory.join(TYPEDEFS).exists(), "{TYPEDEFS} is not beside cuda.h");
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
fn find(api: Api, root: &Path) -> Result<PathBuf> {
    let walk = WalkDir::new(root).follow_links(true).max_depth(MAX_DEPTH).sort_by_file_name();
    let headers = walk.into_iter().flatten().filter(|entry| entry.file_name() == api.header());
    let best = headers
        .min_by_key(|header| (!header.path().with_file_name(TYPEDEFS).exists(), header.depth()));
    let best = best.with_context(|| format!("it holds no {}", api.header()))?;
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
