//! A front: a thin library, made in memory, that takes a name before a provider can.
//!
//! A front has a soname, the provider as its one dependency, and no code. Whoever opens that name
//! afterwards gets the front, and `dlsym` on it finds the provider's functions, and no others. Only
//! for the few names that have been redirected does it find another address.

mod image;

use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use core::fmt;
use core::mem::MaybeUninit;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use rustix::fd::{AsRawFd, OwnedFd};
use rustix::fs::{CWD, MemfdFlags, memfd_create, readlinkat_raw};
use rustix::process::{Resource, getrlimit};

use self::image::Image;
use crate::Address;
use crate::link_map::LinkMap;

/// A front that is loaded for good.
pub struct Front {
    /// Where the image is mapped.
    bias: usize,
    /// Where each name that can be redirected has its value.
    values: Vec<usize>,
}

/// The step that the host did not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrontError {
    FileSizeLimit,
    NoMemoryFile,
    NoProc,
    /// This is also what a provider gives that cannot be loaded itself.
    Loader,
}

/// What a front goes by in its provider's directory.
const NAME: &[u8] = b"(cuda-shim)";

/// How many earlier fronts may have been loaded from the same descriptor's path.
const MAX_SPELLINGS: usize = 16;

impl Front {
    /// Loads a front called `soname`, and with it `provider`, a path or a name.
    pub fn load(soname: &CStr, provider: &CStr) -> Result<Front, FrontError> {
        Front::with_names(soname, provider, &[])
    }

    /// The same, for a front in which `names` can be redirected.
    pub fn with_names(
        soname: &CStr,
        provider: &CStr,
        names: &[&CStr],
    ) -> Result<Front, FrontError> {
        let Image { bytes, values } = Image::new(soname, provider, names);
        let file = MemoryFile::new(&bytes)?;
        let mut path = file.path()?;
        for _ in 0..MAX_SPELLINGS {
            let spelling = CString::new(path.clone()).map_err(|_| FrontError::NoProc)?;
            let map = open(&spelling).ok_or(FrontError::Loader)?;
            // SAFETY: the object is never unloaded, and its name is a C string.
            let (bias, name) = unsafe { (map.as_ref().bias, CStr::from_ptr(map.as_ref().name)) };
            // The loader remembers a path for good, and gives the earlier front for it.
            if name == &*spelling {
                // SAFETY: it is the front that was loaded just now.
                unsafe { rename(map, provider) };
                return Ok(Front { bias, values });
            }
            path.insert(0, b'/');
        }
        Err(FrontError::Loader)
    }

    /// Whether the loader's name for an object is that of a front, before or after it is renamed.
    pub fn has_name(name: &CStr) -> bool {
        let name = name.to_bytes();
        let below_root = &name[name.iter().take_while(|&&byte| byte == b'/').count()..];
        name.ends_with(NAME) || below_root.starts_with(b"proc/")
    }

    /// Makes `dlsym` give `function` for the name that had this position in `names`.
    ///
    /// # Safety
    ///
    /// `function` stays loaded, and can serve as the provider's function of that name.
    pub unsafe fn redirect(&self, position: usize, function: Address) {
        let Some(offset) = self.values.get(position) else { return };
        // SAFETY: the image is mapped writable, and has an aligned word there. The loader passes
        // over a symbol while that is zero.
        let value = unsafe { AtomicUsize::from_ptr((self.bias + offset) as *mut usize) };
        value.store(function.addr().wrapping_sub(self.bias), Ordering::Release);
    }
}

fn open(path: &CStr) -> Option<NonNull<LinkMap>> {
    // SAFETY: `path` is a C string, and running the provider's constructors is what is asked for.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NODELETE) };
    // glibc's handles are its link maps.
    NonNull::new(handle).map(NonNull::cast)
}

/// The descriptor will be closed and its number used again, perhaps for a pipe, which a debugger
/// that attaches would wait on for ever. So the front goes by a file that does not exist, in the
/// provider's directory for those who look for its neighbours.
///
/// # Safety
///
/// `map` is that of a front.
unsafe fn rename(map: NonNull<LinkMap>, provider: &CStr) {
    let provider = provider.to_bytes();
    let directory = provider.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    let name = [&provider[..directory], NAME, b"\0"].concat().leak();
    // SAFETY: the loader only reads the name of an object that it never unloads, and a reader gets
    // the old string or the new one, both of which stay.
    unsafe {
        let field = (&raw mut (*map.as_ptr()).name).cast::<*mut c_char>();
        AtomicPtr::from_ptr(field).store(name.as_mut_ptr().cast(), Ordering::Release);
    }
}

/// The mapping does not need the descriptor, which is closed with this.
struct MemoryFile(OwnedFd);

impl MemoryFile {
    fn new(bytes: &[u8]) -> Result<MemoryFile, FrontError> {
        // A write beyond the limit would raise `SIGXFSZ`.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < bytes.len() as u64) {
            return Err(FrontError::FileSizeLimit);
        }
        // Recent kernels want to be told that it holds no program. Older ones refuse the flag.
        let create = |flags| memfd_create(c"cuda-shim", MemfdFlags::CLOEXEC | flags);
        let file = create(MemfdFlags::NOEXEC_SEAL).or_else(|_| create(MemfdFlags::empty()));
        match file {
            Ok(file) if rustix::io::write(&file, bytes) == Ok(bytes.len()) => Ok(MemoryFile(file)),
            _ => Err(FrontError::NoMemoryFile),
        }
    }

    /// A path that leads to the file from a debugger too, as `/proc/self` would not.
    fn path(&self) -> Result<Vec<u8>, FrontError> {
        let mut buffer = [MaybeUninit::uninit(); 64];
        let (thread, _) = readlinkat_raw(CWD, c"/proc/thread-self", &mut buffer)
            .map_err(|_| FrontError::NoProc)?;
        Ok([b"/proc/", &*thread, format!("/fd/{}", self.0.as_raw_fd()).as_bytes()].concat())
    }
}

impl fmt::Display for FrontError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            FrontError::FileSizeLimit => "the limit on a file's size is too low",
            FrontError::NoMemoryFile => "memfd_create is not allowed",
            FrontError::NoProc => "/proc is not available",
            FrontError::Loader => "the loader refused a library in memory",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(library: &CStr, name: &CStr) -> Address {
        // SAFETY: both are C strings, and a library that is loaded already runs no code.
        unsafe {
            let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            assert!(!handle.is_null(), "{library:?}");
            libc::dlsym(handle, name.as_ptr())
        }
    }

    #[test]
    fn a_front_shows_the_provider_but_for_what_is_redirected() {
        let names = [c"getpid", c"getppid", c"no_such_function"];
        let front = Front::with_names(c"libfront.so.1", c"libc.so.6", &names).unwrap();
        // SAFETY: it has the same prototype, and is never called.
        unsafe { front.redirect(1, libc::getpgrp as Address) };
        // This one gets the same descriptor.
        Front::load(c"libfront.so", c"libfront.so.1").unwrap();

        for library in [c"libfront.so.1", c"libfront.so"] {
            assert_eq!(find(library, c"getppid"), libc::getpgrp as Address);
            for name in [c"getpid", c"getuid", c"no_such_function", c"cushim_abi_version"] {
                assert_eq!(find(library, name), find(c"libc.so.6", name), "{name:?}");
            }
        }
        let missing = Front::load(c"libother.so", c"/nonexistent");
        assert_eq!(missing.err(), Some(FrontError::Loader));
    }
}
