//! Cached downloads.
//!
//! pip and micromamba do the fetching, so the user's index, proxy and certificate settings apply
//! and progress is shown the usual way.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

/// A wheel on the package index.
#[derive(Clone, Copy, Debug)]
pub struct Wheel<'a> {
    /// `name==version`.
    pub requirement: &'a str,
    /// `x86_64` or `aarch64`.
    pub arch: &'a str,
    pub sha256: Option<&'a str>,
}

impl<'a> Wheel<'a> {
    /// The x86_64 wheel that satisfies `requirement`.
    pub fn new(requirement: &'a str) -> Self {
        Wheel { requirement, arch: "x86_64", sha256: None }
    }

    /// The `.whl` file.
    pub fn file(self) -> Result<PathBuf> {
        let directory = cached(&format!("wheels/{}", self.key()), |directory| {
            self.fetch(directory)?;
            self.verify(&only_file(directory)?)
        })?;
        let file = only_file(&directory)?;
        self.verify(&file)
            .with_context(|| format!("delete {} to download it again", directory.display()))?;
        Ok(file)
    }

    /// The wheel's contents. The directory is shared: copy what you want to change.
    pub fn unpacked(self) -> Result<PathBuf> {
        cached(&format!("unpacked/{}", self.key()), |directory| {
            Ok(zip::ZipArchive::new(File::open(self.file()?)?)?.extract(directory)?)
        })
    }

    fn key(self) -> String {
        format!("{}-{}", self.requirement.replace("==", "-"), self.arch)
    }

    fn fetch(self, directory: &Path) -> Result<()> {
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "download", "--no-deps", "--only-binary=:all:"]);
        // pip matches each of these tags exactly.
        for tag in [
            "manylinux2014",
            "manylinux_2_17",
            "manylinux_2_24",
            "manylinux_2_27",
            "manylinux_2_28",
        ] {
            pip.arg(format!("--platform={tag}_{}", self.arch));
        }
        // One release may have several wheels that fit. Told the checksum, pip picks the pinned one.
        let hash = self.sha256.map(|sha256| format!(" --hash=sha256:{sha256}")).unwrap_or_default();
        let requirements = tempfile::NamedTempFile::new()?;
        fs::write(&requirements, format!("{}{hash}\n", self.requirement))?;
        run(pip.arg("--dest").arg(directory).arg("--requirement").arg(requirements.path()))
            .with_context(|| format!("cannot download {}{hash} with pip", self.requirement))
    }

    fn verify(self, file: &Path) -> Result<()> {
        let Some(expected) = self.sha256 else { return Ok(()) };
        let found = format!("{:x}", Sha256::digest(fs::read(file)?));
        ensure!(
            found.eq_ignore_ascii_case(expected),
            "wrong checksum for {}: its SHA-256 is {found}, but {expected} is pinned",
            self.requirement
        );
        Ok(())
    }
}

/// A prefix that holds these conda-forge packages (`name=version`) and nothing else.
pub fn conda_packages(specs: &[&str]) -> Result<PathBuf> {
    conda("packages", specs, &["--no-deps"])
}

/// A prefix that holds these conda-forge packages (`name=version`) and their dependencies.
pub fn conda_environment(specs: &[&str]) -> Result<PathBuf> {
    conda("environments", specs, &[])
}

fn conda(kind: &str, specs: &[&str], flags: &[&str]) -> Result<PathBuf> {
    let name = specs.join("+").replace('=', "-");
    cached(&format!("conda-{kind}/{name}"), |prefix| {
        // micromamba wants to create the prefix itself.
        fs::remove_dir(prefix)?;
        let mut micromamba = Command::new("micromamba");
        // Some packages ask for a driver, though they are only going to be read.
        micromamba.env("CONDA_OVERRIDE_CUDA", "13.2");
        micromamba.args(["create", "--quiet", "--yes", "--channel", "conda-forge"]).args(flags);
        run(micromamba.arg("--prefix").arg(prefix).args(specs))
            .with_context(|| format!("cannot install {} with micromamba", specs.join(" ")))
    })
}

/// The cache directory `key`, which `fill` populates the first time.
///
/// An entry counts only once it is marked complete, so an interrupted download starts afresh.
pub fn cached(key: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    cached_in(&cache_dir()?, key, fill)
}

/// Like [`cached`], in a cache of the caller's choice.
pub fn cached_in(
    cache: &Path,
    key: &str,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let directory = cache.join(key);
    let complete = cache.join(format!("{key}.complete"));
    let parent = directory.parent().unwrap_or(cache);
    fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))?;

    let lock = File::create(cache.join(format!("{key}.lock")))?;
    lock.lock()?;
    if !(complete.exists() && directory.exists()) {
        fs::remove_file(&complete).ok();
        fs::remove_dir_all(&directory).ok();
        fs::create_dir(&directory)?;
        fill(&directory).inspect_err(|_| drop(fs::remove_dir_all(&directory)))?;
        File::create(complete)?;
    }
    Ok(directory)
}

fn cache_dir() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let base = variable("XDG_CACHE_HOME")
        .or_else(|| Some(variable("HOME")?.join(".cache")))
        .context("set HOME or XDG_CACHE_HOME: downloads need a cache directory")?;
    Ok(base.join("cuda-shim"))
}

/// Runs a downloader, with its progress on stderr.
fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    match command.stdin(Stdio::null()).stdout(io::stderr()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => bail!("{program} failed ({status})"),
        Err(error) => bail!("cannot run {program}: {error}"),
    }
}

fn only_file(directory: &Path) -> Result<PathBuf> {
    let entry = fs::read_dir(directory)?.next();
    Ok(entry.with_context(|| format!("{} is empty", directory.display()))??.path())
}
