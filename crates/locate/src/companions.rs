//! Makes the libraries that go with a driver findable by name.
//!
//! A library that is already loaded answers to its soname, so loading one by its path is enough. A
//! search path would do too, but would let everything else in the directory in as well.

use alloc::vec::Vec;
use core::fmt;
use core::ops::ControlFlow;

use crate::candidate::{release_of, suffix_of, with_library};
use crate::elf::{Library, until_nul};
use crate::fs::{self, FileId};
use crate::host::Module;
use crate::loader::{self, Handle, SearchPath};
use crate::{Driver, Flaw, Host, Source};

pub const PTX_COMPILER: &str = "libnvidia-ptxjitcompiler.so.1";
pub const NVML: &str = "libnvidia-ml.so.1";
/// It aborts the process when anything but the driver loads it.
const DEBUGGER: &str = "libcudadebugger.so.1";
/// WSL's driver reaches the GPU through it, and may do so while it is being loaded.
const DXCORE: &str = "libdxcore.so";

/// What a driver opens by name as it runs. A name that ends in a dot takes the driver's release.
const OPENED: &[&str] = &[
    PTX_COMPILER,
    "libnvidia-nvvm.so.4",
    "libnvidia-nvvm70.so.4",
    "libnvidia-gpucomp.so.",
    "libnvidia-tileiras.so.",
    "libnvidia-pkcs11.so.",
    "libnvidia-pkcs11-openssl3.so.",
    DEBUGGER,
    // On Jetson.
    "libnvrm_sync.so",
    "libnvrm_surface.so",
];

/// How many dependencies of one library are followed, and how many in all.
const MAX_DEPENDENCIES: usize = 64;

#[derive(Clone, Debug)]
pub struct Companion {
    /// What it is asked for by.
    pub name: Vec<u8>,
    pub path: Vec<u8>,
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
    /// The loader does not find it, but to load it ahead of its use would do harm.
    Withheld,
    Failed(Flaw),
}

/// Every companion that the driver at `path` has on this host. Nothing is loaded.
pub fn all(host: &Host, path: &[u8], driver: &Driver) -> Vec<Companion> {
    let home = Home::new(host, path, driver);
    let mut all = home.opened();
    all.extend(home.nvml());
    let mut needed = home.first_dependencies();
    for companion in &all {
        needed.extend(needs_of(&companion.path));
    }
    all.extend(home.dependencies(needed));
    all
}

/// Loads what has to be there before the driver is. The loader would load these anyway.
pub(crate) fn load_dependencies(host: &Host, path: &[u8], driver: &Driver) -> Vec<Provided> {
    let home = Home::new(host, path, driver);
    let dependencies = home.dependencies(home.first_dependencies()).into_iter();
    dependencies.map(|it| Provided { provision: preload(&it.path), companion: it }).collect()
}

/// Loads those companions of a loaded driver that the loader would miss or take from elsewhere.
pub(crate) fn provide(host: &Host, path: &[u8], driver: &Driver, handle: Handle) -> Vec<Provided> {
    let home = Home::new(host, path, driver);
    let for_driver = SearchPath::of(handle);
    let opened = home.opened().into_iter().map(|it| home.provide(it, &for_driver));
    let nvml = home.nvml().map(|it| home.provide(it, &host.objects.path_for_all()));
    opened.chain(nvml).collect()
}

/// The file that the loader gives a library that has no search path of its own for `name`.
pub fn loaders_choice(host: &Host, name: &str) -> Option<Vec<u8>> {
    find_by_loader(host, &host.objects.path_for_all(), name.as_bytes()).map(|(path, _)| path)
}

/// NVIDIA's libraries among those that `library` depends on, such as Jetson's `libnvrm_gpu.so`.
pub(crate) fn own_dependencies(library: &Library<'_>) -> Vec<Vec<u8>> {
    let names = library.needed().take(MAX_DEPENDENCIES).filter(|name| name.starts_with(b"libnv"));
    let names = names.filter_map(|name| Some(until_nul(&name)?.to_vec()));
    names.filter(|name| !name.contains(&b'/')).collect()
}

/// Where one driver keeps its companions.
struct Home<'a> {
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
    fn new(host: &'a Host, path: &'a [u8], driver: &'a Driver) -> Self {
        let directory = fs::split(&driver.file).0;
        let linked_from = Some(fs::split(path).0).filter(|&it| it != directory);
        let release = driver.release.and_then(|_| suffix_of(&driver.file));
        Home { host, driver, directory, linked_from, release }
    }

    fn opened(&self) -> Vec<Companion> {
        let find = |name: &&str| match (name.as_bytes(), self.release) {
            (stem @ [.., b'.'], release) => self.beside(&[stem, release?].concat()),
            (name @ [stem @ .., b'0'..=b'9'], Some(release)) => {
                // The link may be missing, or may belong to another release in the same directory.
                let exact = self.beside(&[stem, release].concat());
                let exact =
                    exact.map(|Companion { path, .. }| Companion { name: name.into(), path });
                exact.or_else(|| self.beside(name).filter(|it| self.may_match(&it.path)))
            }
            (name, _) => self.beside(name),
        };
        OPENED.iter().filter_map(find).collect()
    }

    fn may_match(&self, path: &[u8]) -> bool {
        self.release_at(path).is_none_or(|release| Some(release) == self.driver.release)
    }

    fn release_at(&self, path: &[u8]) -> Option<cushim_version::DriverRelease> {
        release_of(&self.host.root.resolve(path).ok()?)
    }

    /// NVML has no forward compatibility: it goes with the kernel module, not with the driver.
    fn nvml(&self) -> Option<Companion> {
        let name = NVML.as_bytes();
        let beside = self.beside(name);
        let Module::Running(module) = self.host.module() else { return beside };
        let matches = |path: &[u8]| self.release_at(path) == Some(module);
        if beside.as_ref().is_some_and(|it| matches(&it.path)) {
            return beside;
        }
        let exact = alloc::format!("libnvidia-ml.so.{module}");
        let found = (self.beside(exact.as_bytes()).map(|it| it.path))
            .or_else(|| self.on_host(name, &matches))
            .or_else(|| self.on_host(exact.as_bytes(), &|_| true));
        let found = found.map(|path| Companion { name: name.into(), path });
        found.or_else(|| beside.filter(|it| self.release_at(&it.path).is_none()))
    }

    fn first_dependencies(&self) -> Vec<Vec<u8>> {
        let mut names = self.driver.needed.clone();
        if self.driver.release.is_none() && self.beside(DXCORE.as_bytes()).is_some() {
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
            let path = self.beside(&name).map(|it| it.path);
            if let Some(path) = path.or_else(|| self.on_host(&name, &|_| true)) {
                self.follow(needs_of(&path), seen, ordered);
                ordered.push(Companion { name, path });
            }
        }
    }

    fn provide(&self, companion: Companion, search_path: &SearchPath) -> Provided {
        let Companion { name, path } = &companion;
        let found = find_by_loader(self.host, search_path, name);
        let provision = if found.is_some_and(|(_, id)| Some(id) == FileId::of(path)) {
            Provision::Loader
        } else if name == DEBUGGER.as_bytes() || needs_openssl(path) {
            Provision::Withheld
        } else {
            self.dependencies(needs_of(path)).iter().for_each(|it| drop(preload(&it.path)));
            preload(path)
        };
        Provided { companion, provision }
    }

    fn beside(&self, name: &[u8]) -> Option<Companion> {
        let in_directory = |directory| {
            let path = self.host.root.reach(fs::join(directory, name));
            FileId::of(&path).map(|_| Companion { name: name.into(), path })
        };
        in_directory(self.directory).or_else(|| in_directory(self.linked_from?))
    }

    fn on_host(&self, name: &[u8], accepts: &dyn Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
        let mut visit = |path: Vec<u8>| match with_library(&path, |_| Ok(accepts(&path))) {
            Ok(true) => ControlFlow::Break(path),
            _ => ControlFlow::Continue(()),
        };
        let mut sources = Source::ORDINARY.iter();
        sources.find_map(|source| source.each_path(self.host, name, &mut visit).break_value())
    }
}

fn find_by_loader(host: &Host, search: &SearchPath, name: &[u8]) -> Option<(Vec<u8>, FileId)> {
    let existing = |path: Vec<u8>| FileId::of(&path).map(|id| (path, id));
    let cached = || {
        let paths = search.has_cache().then(|| host.loaders_cache().lookup(name))?;
        existing(paths.first()?.to_vec())
    };
    (search.directories.iter().find_map(|it| existing(fs::join(it, name))))
        .or_else(cached)
        .or_else(|| search.defaults.iter().find_map(|it| existing(fs::join(it.as_bytes(), name))))
}

fn preload(path: &[u8]) -> Provision {
    let loaded = with_library(path, |_| Ok(()))
        .and_then(|()| loader::open(path, libc::RTLD_NODELETE).map_err(Flaw::LoadFailed));
    loaded.map_or_else(Provision::Failed, |_| Provision::Preloaded)
}

fn needs_of(path: &[u8]) -> Vec<Vec<u8>> {
    with_library(path, |library| Ok(own_dependencies(library))).unwrap_or_default()
}

/// An OpenSSL that came in with a companion would displace the one that the program loads later.
fn needs_openssl(path: &[u8]) -> bool {
    let needs =
        |library: &Library<'_>| Ok(library.needed().any(|it| it.starts_with(b"libcrypto.")));
    with_library(path, needs).unwrap_or_default()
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
            Provision::Withheld => "off the loader's path, and not safe to load early",
            Provision::Failed(flaw) => return write!(f, "not loaded, {flaw}"),
        })
    }
}
