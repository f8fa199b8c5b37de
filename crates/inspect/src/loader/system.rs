//! The system that files are loaded on: this one, or one that lies under a root directory.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use cushim_elf::Machine;
use cushim_locate::cache::Cache;

/// As in Linux.
const MAX_LINKS: usize = 40;

/// A desktop's `ld.so.cache` has about 200 kB.
const MAX_CACHE: u64 = 16 << 20;

pub(super) struct System {
    /// Absolute, and free of symbolic links.
    root: Option<PathBuf>,
    cache: OnceLock<Cache>,
    /// `$LIB` for x86_64 and for aarch64.
    libs: [OnceLock<String>; 2],
}

impl System {
    pub(super) fn new(root: Option<PathBuf>) -> System {
        let root = root.map(|root| root.canonicalize().unwrap_or(root));
        System { root, cache: OnceLock::new(), libs: Default::default() }
    }

    /// The path on this machine of what the system calls `path`.
    pub(super) fn locate(&self, path: &Path) -> PathBuf {
        match (&self.root, path.strip_prefix("/")) {
            (Some(root), Ok(relative)) => root.join(relative),
            _ => path.into(),
        }
    }

    /// The path to open `path` by. Under a root, absolute links and `..` stay within it.
    pub(super) fn follow(&self, path: &Path) -> Option<PathBuf> {
        let Some(root) = &self.root else { return Some(path.into()) };
        let Ok(relative) = path.strip_prefix(root) else { return Some(path.into()) };
        let (mut resolved, mut pending, mut links) = (root.clone(), steps(relative), 0);
        while let Some(step) = pending.pop() {
            if step == ".." {
                if resolved != *root {
                    resolved.pop();
                }
                continue;
            }
            resolved.push(step);
            if !resolved.symlink_metadata().ok()?.is_symlink() {
                continue;
            }
            links += 1;
            if links > MAX_LINKS {
                return None;
            }
            let target = fs::read_link(&resolved).ok()?;
            resolved.pop();
            if target.is_absolute() {
                resolved.clone_from(root);
            }
            pending.extend(steps(&target));
        }
        Some(resolved)
    }

    /// `path` with no symbolic link in it, if it exists.
    pub(super) fn real(&self, path: &Path) -> PathBuf {
        self.follow(path).and_then(|path| path.canonicalize().ok()).unwrap_or_else(|| path.into())
    }

    /// Where the cache and the default directories may have the library `name`.
    pub(super) fn candidates(&self, name: &OsStr, machine: Machine) -> Vec<PathBuf> {
        let cached = self.cache().lookup(name.as_bytes()).map(OsStr::from_bytes);
        let mut paths: Vec<PathBuf> = cached.map(PathBuf::from).collect();
        let lib = self.lib(machine);
        let mut directories = vec![format!("/{lib}"), format!("/usr/{lib}")];
        if lib.contains('/') {
            directories.extend(["/lib".into(), "/usr/lib".into()]);
        }
        paths.extend(directories.iter().map(|directory| Path::new(directory).join(name)));
        paths.iter().map(|path| self.locate(path)).collect()
    }

    /// The value of `$LIB`. It is built into the loader, and shows in where the C library is.
    pub(super) fn lib(&self, machine: Machine) -> &str {
        self.libs[usize::from(machine == Machine::Aarch64)].get_or_init(|| {
            let is_own_directory = |lib: &String| {
                ["/", "/usr"].into_iter().any(|prefix| {
                    let directory = self.follow(&self.locate(&Path::new(prefix).join(lib)));
                    // On Arch, `lib64` is a link to `lib`.
                    let directory = directory.and_then(|directory| directory.canonicalize().ok());
                    directory.is_some_and(|directory| directory.ends_with(lib))
                })
            };
            let libs = [format!("lib/{machine}-linux-gnu"), "lib64".into()];
            libs.into_iter().find(is_own_directory).unwrap_or_else(|| "lib".into())
        })
    }

    fn cache(&self) -> &Cache {
        self.cache.get_or_init(|| {
            let is_fit = |metadata: fs::Metadata| metadata.is_file() && metadata.len() <= MAX_CACHE;
            match self.follow(&self.locate(Path::new("/etc/ld.so.cache"))) {
                Some(path) if path.metadata().is_ok_and(is_fit) => {
                    Cache::parse(fs::read(path).unwrap_or_default())
                }
                _ => Cache::default(),
            }
        })
    }
}

/// The names and the `..` in `path`, last first.
fn steps(path: &Path) -> Vec<OsString> {
    let is_step = |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
    path.components().rev().filter(is_step).map(|part| part.as_os_str().into()).collect()
}
