//! Where drivers live, in the order in which they are tried.

use alloc::vec::Vec;
use core::fmt;
use core::ops::ControlFlow;

use crate::host::Host;
use crate::search_path::multiarch;
use crate::{fs, process};

/// From `cargo xtask dist --driver-dir`, separated by colons.
const BUILT_IN: Option<&str> = option_env!("CUDA_SHIM_DRIVER_DIRS");

const KNOWN: &[&str] = &[
    // Debian and Ubuntu.
    multiarch!("/usr/lib"),
    multiarch!("/usr/lib", "/nvidia/current"),
    // Fedora, SUSE and Arch.
    "/usr/lib64",
    "/lib64",
    "/usr/lib",
    // Jetson.
    multiarch!("/usr/lib", "/tegra"),
    multiarch!("/usr/lib", "/nvidia"),
    // Containers, GKE and the GPU operator's driver container.
    "/usr/local/nvidia/lib64",
    "/usr/local/nvidia/lib",
    "/home/kubernetes/bin/nvidia/lib64",
    multiarch!("/run/nvidia/driver/usr/lib"),
    "/run/nvidia/driver/usr/lib64",
    // Apptainer, Bright, older RHEL, Snap and Talos.
    "/.singularity.d/libs",
    "/cm/local/apps/cuda/libs/current/lib64",
    "/usr/lib64/nvidia",
    "/var/lib/snapd/lib/gl",
    "/usr/local/glibc/usr/lib",
];

const COMPAT: &[&str] = &["/usr/local/cuda/compat", "/usr/local/cuda/compat_orin"];

/// What led to a candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// It was in the process already.
    Process,
    /// `CUDA_SHIM_DRIVER`.
    Override,
    /// `LD_LIBRARY_PATH`, and the program's own `DT_RPATH` or `DT_RUNPATH`.
    LibraryPath,
    BuiltIn,
    NixOs,
    Wsl,
    Cache,
    Known,
    Compat,
}

impl Source {
    /// Its name in `doctor --json`.
    pub fn code(self) -> &'static str {
        match self {
            Source::Process => "process",
            Source::Override => "override",
            Source::LibraryPath => "library-path",
            Source::BuiltIn => "built-in",
            Source::NixOs => "nixos",
            Source::Wsl => "wsl",
            Source::Cache => "ld-cache",
            Source::Known => "known",
            Source::Compat => "compat",
        }
    }

    /// Those that hold the host's own libraries.
    pub(crate) const ORDINARY: &[Source] = &[
        Source::LibraryPath,
        Source::BuiltIn,
        Source::NixOs,
        Source::Wsl,
        Source::Cache,
        Source::Known,
    ];

    /// The directories that it stands for, as this process reaches them. The cache lists files, so
    /// it has none.
    pub(crate) fn directories(self, host: &Host) -> Vec<Vec<u8>> {
        let below_root = |it: &&str| host.root.locate(it.as_bytes()).into_owned();
        let mut directories: Vec<_> = self.fixed_directories().iter().map(below_root).collect();
        _ = self.each_given_directory::<()>(host, &mut |directory| {
            directories.push(directory.to_vec());
            ControlFlow::Continue(())
        });
        directories
    }

    /// Calls `visit` with each path at which this source may have a library called `name`.
    pub(crate) fn each_path<T>(
        self,
        host: &Host,
        name: &[u8],
        visit: &mut dyn FnMut(Vec<u8>) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        if self == Source::Cache {
            let mut paths = host.cache().lookup(name);
            return paths.try_for_each(|path| visit(host.root.locate(path).into_owned()));
        }
        for directory in self.fixed_directories().iter().map(|it| it.as_bytes()) {
            if host.root.may_have(directory, name) {
                visit(host.root.reach(fs::join(&host.root.locate(directory), name)))?;
            }
        }
        self.each_given_directory(host, &mut |directory| {
            if !host.root.may_have(directory, name) {
                return ControlFlow::Continue(());
            }
            visit(host.root.reach(fs::join(directory, name)))
        })
    }

    /// They are below the root.
    fn fixed_directories(self) -> &'static [&'static str] {
        match self {
            Source::NixOs => &["/run/opengl-driver/lib"],
            Source::Wsl => &["/usr/lib/wsl/lib"],
            Source::Known => KNOWN,
            Source::Compat => COMPAT,
            _ => &[],
        }
    }

    /// Those that follow the fixed ones. Paths from the environment are this process's own.
    #[inline(always)]
    fn each_given_directory<T>(
        self,
        host: &Host,
        visit: &mut dyn FnMut(&[u8]) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        match self {
            Source::Override => host.only.iter().try_for_each(|directory| visit(directory)),
            Source::LibraryPath => {
                host.library_path().directories.iter().try_for_each(|it| visit(&fs::absolute(it)))
            }
            Source::BuiltIn => {
                let directories = BUILT_IN.into_iter().flat_map(|list| list.split(':'));
                let mut directories = directories.filter(|it| it.starts_with('/'));
                directories.try_for_each(|it| visit(&host.root.locate(it.as_bytes())))
            }
            Source::Compat => process::variable(c"CONDA_PREFIX").iter().try_for_each(|prefix| {
                visit(&fs::join(&fs::absolute(prefix.as_bytes()), b"cuda-compat"))
            }),
            _ => ControlFlow::Continue(()),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Source::Process => "already in the process",
            Source::Override => "CUDA_SHIM_DRIVER",
            Source::LibraryPath => "LD_LIBRARY_PATH or RUNPATH",
            Source::BuiltIn => "directory given at build time",
            Source::NixOs => "NixOS",
            Source::Wsl => "WSL",
            Source::Cache => "ld.so.cache",
            Source::Known => "known directory",
            Source::Compat => "forward compatibility",
        })
    }
}
