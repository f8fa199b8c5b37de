//! Makes the libraries that go with a driver findable by name.
//!
//! A library that is already loaded answers to its soname, so loading one by its path is enough. A
//! search path would do too, but would let everything else in the directory in as well.

use alloc::borrow::Cow;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::fmt;
use core::ops::ControlFlow;

use cushim_version::DriverRelease;

use crate::bytes::until_nul;
use crate::candidate::{release_of, suffix_of, with_library};
use crate::elf::Library;
use crate::fs::{self, FileId};
use crate::host::Module;
use crate::loader::{self, Handle, SearchPath};
use crate::{Driver, Flaw, Host, Source};

pub const PTX_COMPILER: &str = "libnvidia-ptxjitcompiler.so.1";
pub const NVML: &str = "libnvidia-ml.so.1";
/// It aborts the process when anything but the driver loads it, so only `run --direct` provides it.
const DEBUGGER: &str = "libcudadebugger.so.1";
/// WSL's driver reaches the GPU through it, and may do so while it is being loaded.
const DXCORE: &str = "libdxcore.so";

/// What a driver opens by name as it runs. A name that ends in a dot takes the driver's release.
const OPENED: [&str; 9] = [
    PTX_COMPILER,
    "libnvidia-nvvm.so.4",
    "libnvidia-nvvm70.so.4",
    "libnvidia-gpucomp.so.",
    "libnvidia-tileiras.so.",
    "libnvidia-pkcs11.so.",
    "libnvidia-pkcs11-openssl3.so.",
    // On Jetson.
    "libnvrm_sync.so",
    "libnvrm_surface.so",
];

/// How many dependencies are followed, of one library and in all.
const MAX_DEPENDENCIES: usize = 64;

#[derive(Clone, Debug)]
pub struct Companion {
    /// What it is asked for by.
    pub name: Cow<'static, [u8]>,
    pub path: Vec<u8>,
    id: FileId,
}

/// A companion of the driver that was loaded, and what was done about it.
#[derive(Debug)]
pub struct Provided {
    pub companion: Companion,
    pub provision: Provision,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Provision {
    /// The loader finds it by itself.
    Loader,
    Preloaded,
    /// It needs an OpenSSL, which would displace the one that the program loads later.
    Withheld,
    Failed(Flaw),
}

/// Every companion that the driver at `path` has on this host. Nothing is loaded.
pub fn all(host: &Host, path: &[u8], driver: &Driver) -> Vec<Companion> {
    let home = Home::new(host, path, driver);
    let opened = OPENED.into_iter().chain([DEBUGGER]).filter_map(|name| home.opened(name));
    let mut all: Vec<_> = opened.chain(home.nvml()).collect();
    let mut needed = home.first_dependencies();
    needed.extend(all.iter().flat_map(|companion| needs_of(&companion.path)));
    all.extend(home.dependencies(needed));
    all
}

/// The NVML that goes with the driver at `path`, unless the loader finds it by itself.
pub fn nvml_off_the_path(host: &Host, path: &[u8], driver: &Driver) -> Option<Companion> {
    Home::new(host, path, driver).nvml().filter(|it| !it.is_found(host, host.common_path()))
}

/// The file that the loader gives a library that has no search path of its own for `name`.
pub fn loaders_choice(host: &Host, name: &str) -> Option<Vec<u8>> {
    find_by_loader(host, host.common_path(), name.as_bytes()).map(|(path, _)| path.into_owned())
}

/// NVIDIA's libraries among those that `library` depends on, such as Jetson's `libnvrm_gpu.so`.
pub(crate) fn own_dependencies(library: &Library<'_>) -> Vec<Vec<u8>> {
    let names = library.needed().take(MAX_DEPENDENCIES).filter(|name| name.starts_with(b"libnv"));
    let names = names.filter_map(|name| Some(until_nul(&name)?.to_vec()));
    names.filter(|name| !name.contains(&b'/')).collect()
}

/// Where one driver keeps its companions.
pub(crate) struct Home<'a> {
    host: &'a Host,
    driver: &'a Driver,
    /// The directory of the driver's file.
    directory: &'a [u8],
    /// The directory of the link that led to it, if that is another.
    linked_from: Option<&'a [u8]>,
    /// The driver's release, as its name spells it.
    release: Option<&'a [u8]>,
}

impl<'a> Home<'a> {
    pub(crate) fn new(host: &'a Host, path: &'a [u8], driver: &'a Driver) -> Self {
        let directory = fs::split(&driver.file).0;
        let is_another = |it: &&[u8]| *it != directory && FileId::of(it) != FileId::of(directory);
        let linked_from = Some(fs::split(path).0).filter(is_another);
        let release = driver.release.and_then(|_| suffix_of(&driver.file));
        Home { host, driver, directory, linked_from, release }
    }

    /// Loads what has to be there before the driver is. The loader would load these anyway.
    pub(crate) fn load_dependencies(&self) -> Vec<Provided> {
        let dependencies = self.dependencies(self.first_dependencies()).into_iter();
        dependencies.map(|it| Provided { provision: preload(&it.path), companion: it }).collect()
    }

    /// Loads those companions of the loaded `driver` that the loader would miss or take from
    /// elsewhere.
    pub(crate) fn provide_all(&self, driver: Handle, provided: &mut Vec<Provided>) {
        provided.reserve(OPENED.len() + 1);
        let own = self.driver.has_search_path.then(|| SearchPath::of(driver));
        let search_path = own.as_ref().unwrap_or_else(|| self.host.common_path());
        let opened = OPENED.into_iter().filter_map(|name| self.opened(name));
        provided.extend(opened.map(|it| self.provide(it, search_path)));
        provided.extend(self.nvml().map(|it| self.provide(it, self.host.common_path())));
    }

    fn provide(&self, companion: Companion, search_path: &SearchPath) -> Provided {
        let path = &companion.path;
        let provision = if companion.is_found(self.host, search_path) {
            Provision::Loader
        } else if needs_openssl(path) {
            Provision::Withheld
        } else {
            self.dependencies(needs_of(path)).iter().for_each(|it| drop(preload(&it.path)));
            preload(path)
        };
        Provided { companion, provision }
    }

    fn opened(&self, name: &'static str) -> Option<Companion> {
        let name = name.as_bytes();
        match (name, self.release) {
            ([.., b'.'], release) => self.beside([name, release?].concat().into()),
            // The link may be missing, or may belong to another release in the same directory.
            ([stem @ .., b'0'..=b'9'], Some(release)) => {
                let is_ours = |it: &Companion| self.may_be(&it.path, self.driver.release);
                (self.beside_as(name.into(), [stem, release]))
                    .or_else(|| self.beside(name.into()).filter(is_ours))
            }
            _ => self.beside(name.into()),
        }
    }

    /// NVML has no forward compatibility: it goes with the kernel module, not with the driver.
    fn nvml(&self) -> Option<Companion> {
        const STEM: &[u8] = b"libnvidia-ml.so.";
        let name = NVML.as_bytes();
        let Module::Running(module) = self.host.module() else { return self.beside(name.into()) };
        let release: Cow<'_, [u8]> = match self.release {
            Some(release) if self.driver.release == Some(module) => release.into(),
            _ => module.to_string().into_bytes().into(),
        };
        let matches = |path: &[u8]| self.release_at(path) == Some(module);
        let named = |companion| Companion { name: name.into(), ..companion };
        (self.beside_as(name.into(), [STEM, &release]))
            .or_else(|| self.on_host(name.into(), &matches))
            .or_else(|| self.on_host([STEM, &release].concat(), &|_| true).map(named))
            .or_else(|| self.beside(name.into()).filter(|it| self.may_be(&it.path, Some(module))))
    }

    /// Whether the library at `path` is of `release`, or does not say.
    fn may_be(&self, path: &[u8], release: Option<DriverRelease>) -> bool {
        self.release_at(path).is_none_or(|found| Some(found) == release)
    }

    fn release_at(&self, path: &[u8]) -> Option<DriverRelease> {
        release_of(&self.host.root.target(path))
    }

    fn first_dependencies(&self) -> Vec<Vec<u8>> {
        let mut names = self.driver.needed.clone();
        if self.driver.release.is_none() && self.beside(DXCORE.as_bytes().into()).is_some() {
            names.push(DXCORE.into());
        }
        names
    }

    /// The libraries called `names` and those that they need in turn, each after what it needs.
    fn dependencies(&self, names: Vec<Vec<u8>>) -> Vec<Companion> {
        let mut ordered = Vec::new();
        self.follow(names, &mut Vec::new(), &mut ordered);
        ordered
    }

    fn follow(&self, names: Vec<Vec<u8>>, seen: &mut Vec<Vec<u8>>, ordered: &mut Vec<Companion>) {
        for name in names {
            if seen.contains(&name) || seen.len() == MAX_DEPENDENCIES {
                continue;
            }
            seen.push(name.clone());
            // Jetson keeps newer drivers apart from the libraries that they need.
            let found = self.beside(name.clone().into()).or_else(|| self.on_host(name, &|_| true));
            if let Some(companion) = found {
                self.follow(needs_of(&companion.path), seen, ordered);
                ordered.push(companion);
            }
        }
    }

    fn beside(&self, name: Cow<'static, [u8]>) -> Option<Companion> {
        let (path, id) = self.file_beside([&name, b""])?;
        Some(Companion { name, path, id })
    }

    /// The companion `name`, in a file whose own name is those two parts.
    fn beside_as(&self, name: Cow<'static, [u8]>, file: [&[u8]; 2]) -> Option<Companion> {
        self.file_beside(file).map(|(path, id)| Companion { name, path, id })
    }

    fn file_beside(&self, [stem, suffix]: [&[u8]; 2]) -> Option<(Vec<u8>, FileId)> {
        [Some(self.directory), self.linked_from].into_iter().flatten().find_map(|directory| {
            let path = self.host.root.reach([directory, b"/", stem, suffix].concat());
            FileId::of(&path).map(|id| (path, id))
        })
    }

    fn on_host(&self, name: Vec<u8>, accepts: &dyn Fn(&[u8]) -> bool) -> Option<Companion> {
        let mut visit = |path: Vec<u8>| match FileId::of(&path) {
            Some(id) if accepts(&path) && with_library(&path, |_| Ok(())).is_ok() => {
                ControlFlow::Break((path, id))
            }
            _ => ControlFlow::Continue(()),
        };
        let mut sources = Source::ORDINARY.iter();
        let (path, id) =
            sources.find_map(|it| it.each_path(self.host, &name, &mut visit).break_value())?;
        Some(Companion { name: name.into(), path, id })
    }
}

impl Companion {
    fn is_found(&self, host: &Host, search_path: &SearchPath) -> bool {
        find_by_loader(host, search_path, &self.name).is_some_and(|(_, id)| id == self.id)
    }
}

fn find_by_loader<'a>(
    host: &'a Host,
    search: &SearchPath,
    name: &[u8],
) -> Option<(Cow<'a, [u8]>, FileId)> {
    let existing = |path: Cow<'a, [u8]>| FileId::of(&path).map(|id| (path, id));
    let within = |directory: &[u8]| existing(fs::join(directory, name).into());
    let cached = || {
        let path = search.has_cache().then(|| host.loaders_cache().lookup(name).next())??;
        existing(path.into())
    };
    (search.directories.iter().find_map(|directory| within(directory)))
        .or_else(cached)
        .or_else(|| search.defaults.iter().find_map(|directory| within(directory.as_bytes())))
}

fn preload(path: &[u8]) -> Provision {
    let loaded = with_library(path, |_| Ok(()))
        .and_then(|()| loader::open(path, libc::RTLD_NODELETE).map_err(Flaw::LoadFailed));
    loaded.map_or_else(Provision::Failed, |_| Provision::Preloaded)
}

fn needs_of(path: &[u8]) -> Vec<Vec<u8>> {
    with_library(path, |library| Ok(own_dependencies(library))).unwrap_or_default()
}

fn needs_openssl(path: &[u8]) -> bool {
    let is_openssl = |name: Cow<'_, [u8]>| name.starts_with(b"libcrypto.");
    with_library(path, |library| Ok(library.needed().any(is_openssl))).unwrap_or_default()
}

impl fmt::Display for Provided {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.companion.path.escape_ascii(), self.provision)
    }
}

impl fmt::Display for Provision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Provision::Loader => "the loader finds it",
            Provision::Preloaded => "loaded with the driver",
            Provision::Withheld => "off the loader's path, and left there since it needs OpenSSL",
            Provision::Failed(flaw) => return write!(f, "not loaded, {flaw}"),
        })
    }
}
