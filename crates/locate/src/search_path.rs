//! Asks the process's dynamic loader where it looks for libraries.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_uint};

use crate::loader::Handle;
use crate::objects::Objects;

#[cfg(target_arch = "x86_64")]
macro_rules! multiarch {
    ($before:literal $(, $after:literal)?) => { concat!($before, "/x86_64-linux-gnu" $(, $after)?) };
}
#[cfg(target_arch = "aarch64")]
macro_rules! multiarch {
    ($before:literal $(, $after:literal)?) => { concat!($before, "/aarch64-linux-gnu" $(, $after)?) };
}
pub(crate) use multiarch;

/// The default directories of the loaders of Debian, Fedora and Arch, and of their relatives.
const LOADER_DEFAULTS: [&[&str]; 3] = [
    &[multiarch!("/lib"), multiarch!("/usr/lib"), "/lib", "/usr/lib"],
    &["/lib64", "/usr/lib64"],
    &["/usr/lib"],
];

/// Where the loader looks for a library that one object asks for by name.
///
/// It comes from the loader, so separators, empty entries, tokens, secure mode, `--library-path` and
/// later changes to the environment all have the effect that they have there.
#[derive(Debug, Default)]
pub(crate) struct SearchPath {
    /// From `DT_RPATH`, `LD_LIBRARY_PATH` and `DT_RUNPATH`.
    pub(crate) directories: Vec<Vec<u8>>,
    /// Those that follow the cache, if this is a distribution's loader.
    pub(crate) defaults: &'static [&'static str],
}

impl SearchPath {
    pub(crate) fn of(object: Handle, objects: &Objects) -> SearchPath {
        let answer = ask_for_search_path(object, objects);
        let count = answer.first().map_or(0, |header| header.1 as usize);
        let entries = answer.iter().skip(1).take(count).filter(|entry| entry.0 != 0);
        // SAFETY: each entry that the loader filled in points to a C string within `answer`.
        let name = |entry: &Pair| unsafe { CStr::from_ptr(entry.0 as *const c_char) }.to_bytes();
        let mut names = Vec::with_capacity(count);
        names.extend(entries.map(name));

        // The loader does not say where its defaults start, so they are known by sight.
        let split = |defaults: &'static [&str]| {
            let (own, tail) = names.split_at_checked(names.len().checked_sub(defaults.len())?)?;
            tail.iter().zip(defaults).all(|(a, b)| *a == b.as_bytes()).then_some((own, defaults))
        };
        let (own, defaults) = LOADER_DEFAULTS.into_iter().find_map(split).unwrap_or((&names, &[]));
        SearchPath { directories: own.iter().map(|name| name.to_vec()).collect(), defaults }
    }

    /// Whether the loader can be trusted to read `/etc/ld.so.cache`. One with defaults of its own,
    /// like Nix's, has its own cache too, and one that was run as a command may be told to use none.
    pub(crate) fn has_cache(&self, objects: &Objects) -> bool {
        !self.defaults.is_empty() && objects.has_interpreter
    }
}

/// `Dl_serinfo` is one of these with a size and a count, then one `Dl_serpath` for each directory
/// with a name and flags, then the names.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Pair(usize, c_uint);

fn ask_for_search_path(object: Handle, objects: &Objects) -> Vec<Pair> {
    let ask = |request, answer: &mut [Pair]| {
        // SAFETY: `object` is loaded meanwhile, and `answer` is as large as `request` needs.
        let ask = || unsafe { libc::dlinfo(object.as_ptr(), request, answer.as_mut_ptr().cast()) };
        objects.while_loaded(object, ask) == Some(0)
    };
    let mut sizes = [Pair::default(); 2];
    if !ask(libc::RTLD_DI_SERINFOSIZE, &mut sizes) {
        return Vec::new();
    }
    let [header @ Pair(size, _), _] = sizes;
    let mut answer = Vec::with_capacity(size.div_ceil(size_of::<Pair>()) + 1);
    answer.push(header);
    answer.resize(answer.capacity(), Pair::default());
    ask(libc::RTLD_DI_SERINFO, &mut answer);
    answer
}
