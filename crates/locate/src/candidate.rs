//! Judges a candidate from its file, because a real driver cannot be unloaded.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use cushim_version::{ApiVersion, DriverRelease};
use rustix::io::Errno;

use crate::elf::Library;
use crate::fs::{self, File};
use crate::host::{Gpu, Module};
use crate::note::Note;
use crate::{Host, Source, companions, has_token};

#[derive(Debug)]
pub struct Candidate {
    pub path: Vec<u8>,
    pub source: Source,
    pub verdict: Result<Driver, Flaw>,
}

/// A file that provides the driver API.
#[derive(Clone, Debug)]
pub struct Driver {
    /// The file that the candidate's path leads to.
    pub file: Vec<u8>,
    /// From the file's name.
    pub release: Option<DriverRelease>,
    pub note: Option<Note>,
    pub fit: Fit,
    /// Those of its dependencies that belong to it.
    pub(crate) needed: Vec<Vec<u8>>,
    /// Whether it may have a `DT_RPATH` or `DT_RUNPATH`.
    pub(crate) has_search_path: bool,
}

/// Why a candidate is skipped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flaw {
    Missing,
    Dangling,
    /// With the `errno`.
    Unreadable(i32),
    NotAFile,
    Empty,
    Truncated,
    ThirtyTwoBit,
    WrongArchitecture,
    NotALibrary,
    NotADriver,
    Stub,
    Shim,
    /// See [`has_token`].
    TokenInPath,
    /// With the loader's message.
    LoadFailed(String),
}

/// How a driver stands to the running kernel module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Same,
    /// Newer, and able to work through forward compatibility.
    Forward,
    /// The release of the one or the other is unknown.
    Unknown,
    Older,
    /// Newer, with no note that lists the module's branch.
    BranchRefused,
    /// Newer, on a card that has no forward compatibility.
    GeForce,
    NoModule,
}

impl Driver {
    pub(crate) fn inspect(host: &Host, path: &[u8]) -> Result<Driver, Flaw> {
        let (note, needed, has_search_path) = with_library(path, |library| {
            library.identify()?;
            Ok((library.note(), companions::own_dependencies(library), library.has_search_path()))
        })?;
        let file = host.root.target(path);
        let release = release_of(&file).or_else(|| release_of(path));
        let has_geforce = || host.gpus().iter().any(Gpu::is_geforce);
        let fit = Fit::judge(release, note.as_ref(), host.module(), has_geforce);
        Ok(Driver { file, release, note, fit, needed, has_search_path })
    }

    /// A driver that someone else loaded. Its file may be gone or replaced, so it is not read.
    pub(crate) fn in_process(host: &Host, path: &[u8]) -> Driver {
        let file = host.root.target(path);
        let release = release_of(&file);
        Driver {
            file,
            release,
            note: None,
            fit: Fit::Unknown,
            needed: Vec::new(),
            has_search_path: true,
        }
    }

    /// The API version that it offers, if its file tells.
    pub fn offers(&self) -> Option<ApiVersion> {
        self.note.as_ref().and_then(|note| note.offers).or_else(|| self.release?.offers())
    }
}

impl Flaw {
    /// Its name in `doctor --json`.
    pub fn code(&self) -> &'static str {
        match self {
            Flaw::Missing => "missing",
            Flaw::Dangling => "dangling",
            Flaw::Unreadable(_) => "unreadable",
            Flaw::NotAFile => "not-a-file",
            Flaw::Empty => "empty",
            Flaw::Truncated => "truncated",
            Flaw::ThirtyTwoBit | Flaw::WrongArchitecture => "wrong-architecture",
            Flaw::NotALibrary => "not-a-library",
            Flaw::NotADriver => "not-a-driver",
            Flaw::Stub => "stub",
            Flaw::Shim => "shim",
            Flaw::TokenInPath => "token-in-path",
            Flaw::LoadFailed(_) => "load-failed",
        }
    }
}

impl Fit {
    /// Its name in `doctor --json`.
    pub fn code(self) -> &'static str {
        match self {
            Fit::Same => "same-release",
            Fit::Forward => "forward-compatible",
            Fit::Unknown => "unknown-release",
            Fit::Older => "older",
            Fit::BranchRefused => "branch-refused",
            Fit::GeForce => "geforce",
            Fit::NoModule => "no-module",
        }
    }

    pub fn can_work(self) -> bool {
        matches!(self, Fit::Same | Fit::Forward | Fit::Unknown)
    }

    fn judge(
        release: Option<DriverRelease>,
        note: Option<&Note>,
        module: Module,
        has_geforce: impl FnOnce() -> bool,
    ) -> Fit {
        // A copy that has lost its name still has its branch in its note.
        let branch = release.map(|release| release.branch).or_else(|| note?.own_branch());
        let (branch, module) = match (branch, module) {
            (None, _) | (_, Module::Hidden) => return Fit::Unknown,
            (_, Module::Absent) => return Fit::NoModule,
            (Some(branch), Module::Running(module)) => (branch, module),
        };
        match release.map_or(branch.cmp(&module.branch), |release| release.cmp(&module)) {
            order if order.is_lt() => Fit::Older,
            order if order.is_eq() => release.map_or(Fit::Unknown, |_| Fit::Same),
            _ if !note.is_some_and(|it| it.branches.contains(&module.branch)) => Fit::BranchRefused,
            _ if has_geforce() => Fit::GeForce,
            _ => Fit::Forward,
        }
    }
}

/// Opens `path` as a library for this machine that is safe to hand to the loader.
pub(crate) fn with_library<T>(
    path: &[u8],
    read: impl FnOnce(&Library<'_>) -> Result<T, Flaw>,
) -> Result<T, Flaw> {
    let file = File::open(path).map_err(|error| match error {
        Errno::NOENT | Errno::NOTDIR | Errno::LOOP if rustix::fs::lstat(path).is_ok() => {
            Flaw::Dangling
        }
        Errno::NOENT | Errno::NOTDIR => Flaw::Missing,
        _ => Flaw::Unreadable(error.raw_os_error()),
    })?;
    let file = file.ok_or(Flaw::NotAFile)?;
    let library = Library::parse(&file)?;
    if has_token(path) { Err(Flaw::TokenInPath) } else { read(&library) }
}

/// What follows `.so.` in the name of a library.
pub(crate) fn suffix_of(path: &[u8]) -> Option<&[u8]> {
    let name = fs::split(path).1;
    name.get(name.iter().position(|&byte| byte == b'.')?..)?.strip_prefix(b".so.")
}

pub(crate) fn release_of(path: &[u8]) -> Option<DriverRelease> {
    DriverRelease::from_bytes(suffix_of(path)?)
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.path.escape_ascii(), self.source)?;
        match &self.verdict {
            Ok(_) if self.source == Source::Process => Ok(()),
            Ok(Driver { release: Some(release), fit, .. }) => write!(f, ": {release}, {fit}"),
            Ok(Driver { fit, .. }) => write!(f, ": {fit}"),
            Err(flaw) => write!(f, ": skipped, {flaw}"),
        }
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Flaw::Missing => "no such file",
            Flaw::Dangling => "a dangling link",
            Flaw::Unreadable(libc::EACCES) => "unreadable: permission denied",
            Flaw::Unreadable(errno) => return write!(f, "unreadable: errno {errno}"),
            Flaw::NotAFile => "not a regular file",
            Flaw::Empty => "an empty file",
            Flaw::Truncated => "a truncated file",
            Flaw::ThirtyTwoBit => "the wrong architecture (32-bit)",
            Flaw::WrongArchitecture => "the wrong architecture",
            Flaw::NotALibrary => "not a shared library",
            Flaw::NotADriver => "not a driver: it has no cuInit",
            Flaw::Stub => "the toolkit's stub",
            Flaw::Shim => "a copy of the shim",
            Flaw::TokenInPath => "the loader would expand the $ in its path",
            Flaw::LoadFailed(message) => return write!(f, "the loader refused it: {message}"),
        })
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Fit::Same => "the kernel module's own release",
            Fit::Forward => "newer than the kernel module, whose branch it accepts",
            Fit::Unknown => "no release to compare, so it may work",
            Fit::Older => "older than the kernel module",
            Fit::BranchRefused => "newer than the kernel module, whose branch it does not accept",
            Fit::GeForce => "newer than the kernel module, which a GeForce card does not allow",
            Fit::NoModule => "needs the kernel module, which is not loaded",
        })
    }
}
