//! System calls on files. They are those that the loader makes, which a sandbox has to allow.
//!
//! A call that takes or gives a path goes through libc, where fakechroot and its kind translate it.
//! A call on a descriptor goes straight to the kernel, because each import slows every start.
//!
//! A search makes dozens, mostly for files that are not there, so a path comes in parts and is put
//! together on the stack.

use alloc::vec::Vec;
use core::arch::asm;
use core::ffi::{CStr, c_char, c_int};
use core::mem::{self, MaybeUninit};
use core::{ptr, slice};

use rustix::fd::{AsRawFd, FromRawFd, OwnedFd};
use rustix::fs::{FileType, OFlags};
use rustix::io::{Errno, Result, retry_on_intr};

const PATH_MAX: usize = libc::PATH_MAX as usize;

/// What makes two paths the same file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileId(u64, u64);

impl FileId {
    pub(crate) fn of(path: &[u8]) -> Option<FileId> {
        Some(stat(path).ok()?.id)
    }

    /// Of the file in `directory` whose name is those two parts.
    #[inline(never)]
    pub(crate) fn within(directory: &[u8], stem: &[u8], suffix: &[u8]) -> Option<FileId> {
        Some(status([directory, b"/", stem, suffix], 0).ok()?.id)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Status {
    pub(crate) id: FileId,
    pub(crate) kind: FileType,
    pub(crate) size: u64,
}

/// Of the file that `path` leads to.
pub(crate) fn stat(path: &[u8]) -> Result<Status> {
    status([path], 0)
}

/// Of the link itself, if `path` is one.
pub(crate) fn lstat(path: &[u8]) -> Result<Status> {
    status([path], libc::AT_SYMLINK_NOFOLLOW)
}

/// Whether `directory` has anything called `name`, be it a link that leads nowhere.
#[inline(always)]
pub(crate) fn has_entry(directory: &[u8], name: &[u8]) -> bool {
    status([directory, b"/", name], libc::AT_SYMLINK_NOFOLLOW).is_ok()
}

#[inline(always)]
fn status<const N: usize>(path: [&[u8]; N], flags: c_int) -> Result<Status> {
    let mut stat = MaybeUninit::uninit();
    // SAFETY: the path is a C string, and a call that succeeds fills `stat`.
    let stat = unsafe {
        let out = stat.as_mut_ptr();
        with_path(path, |path| checked(libc::fstatat(libc::AT_FDCWD, path.as_ptr(), out, flags)))?;
        stat.assume_init_ref()
    };
    Ok(Status {
        id: FileId(stat.st_dev, stat.st_ino),
        kind: FileType::from_raw_mode(stat.st_mode),
        size: stat.st_size as u64,
    })
}

/// For reading. It neither blocks nor outlives an `exec`.
pub(crate) fn open(path: &[u8], flags: OFlags) -> Result<OwnedFd> {
    let flags = flags | OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    // SAFETY: the path is a C string, no flag calls for a mode, and the descriptor is new.
    let open = |path: &CStr| unsafe {
        checked(libc::open(path.as_ptr(), flags.bits().cast_signed()))
            .map(|descriptor| OwnedFd::from_raw_fd(descriptor))
    };
    with_path([path], |path| retry_on_intr(|| open(path)))
}

/// Not inlined, so that its buffers are not on the stack once for each link of a chain.
#[inline(never)]
pub(crate) fn link_target(path: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut buffer = [MaybeUninit::<u8>::uninit(); PATH_MAX];
    let start = buffer.as_mut_ptr();
    // SAFETY: the path is a C string, and the buffer has that room.
    let read = |path: &CStr| unsafe { libc::readlink(path.as_ptr(), start.cast(), PATH_MAX) };
    let size = match with_path([path], |path| checked(read(path))) {
        Err(Errno::INVAL) => return Ok(None),
        size => size?.cast_unsigned(),
    };
    // SAFETY: the call has filled that many bytes.
    Ok(Some(unsafe { slice::from_raw_parts(start.cast(), size) }.to_vec()))
}

#[inline(never)]
pub(crate) fn current_directory() -> Option<Vec<u8>> {
    let mut buffer = [MaybeUninit::<u8>::uninit(); PATH_MAX];
    type Getcwd = unsafe extern "C" fn(*mut c_char, usize) -> *const c_char;
    // SAFETY: that is its prototype, the buffer has that room, and a call that succeeds gives a C
    // string in it.
    unsafe {
        let path = seldom::<Getcwd>(c"getcwd")?(buffer.as_mut_ptr().cast(), PATH_MAX);
        (!path.is_null()).then(|| CStr::from_ptr(path).to_bytes().to_vec())
    }
}

/// Fills `block` with the next entries of a directory, as `getdents64` gives them. It is left empty at
/// the end, and on an error.
///
/// A host with no driver has thousands read at every start, and `readdir` or rustix would spend four
/// times as long on each. libc's `syscall` would be one more import for every host.
pub(crate) fn read_entries(directory: &OwnedFd, block: &mut Vec<u8>) {
    let (descriptor, start, room) =
        (directory.as_raw_fd() as isize, block.as_mut_ptr(), block.capacity());
    let size: isize;
    // SAFETY: the kernel fills at most the room that it is given, and says how much it has filled.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") libc::SYS_getdents64 as isize => size, in("rdi") descriptor,
            in("rsi") start, in("rdx") room, lateout("rcx") _, lateout("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") libc::SYS_getdents64, inlateout("x0") descriptor => size,
            in("x1") start, in("x2") room, options(nostack));
        block.set_len(size.try_into().unwrap_or(0));
    }
}

/// The function that an import called `name` would lead to, for one that few processes need.
///
/// # Safety
///
/// `F` is a pointer to a function with its prototype.
pub(crate) unsafe fn seldom<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: `name` is a C string, and an optional function pointer is an address or null.
    unsafe { mem::transmute_copy(&libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())) }
}

/// For the result of a libc function that fails with -1 and sets `errno`.
fn checked<T: From<i8> + PartialEq>(result: T) -> Result<T> {
    if result != T::from(-1) {
        return Ok(result);
    }
    // SAFETY: libc gives the address of this thread's `errno`.
    let errno = unsafe { *libc::__errno_location() };
    // rustix panics outside the kernel's range, to which an interposed function need not keep.
    Err(Errno::from_raw_os_error(errno.clamp(1, 4095)))
}

#[inline(always)]
pub(crate) fn with_path<T, const N: usize>(
    parts: [&[u8]; N],
    call: impl FnOnce(&CStr) -> Result<T>,
) -> Result<T> {
    let mut buffer = [MaybeUninit::<u8>::uninit(); PATH_MAX];
    if parts.iter().map(|part| part.len()).sum::<usize>() >= PATH_MAX {
        return Err(Errno::NAMETOOLONG);
    }
    let mut end = buffer.as_mut_ptr().cast::<u8>();
    // SAFETY: there is room for the parts and a NUL.
    unsafe {
        for part in &parts {
            ptr::copy(part.as_ptr(), end, part.len());
            end = end.add(part.len());
        }
        end.write(0);
    }
    // SAFETY: the buffer is written up to a NUL.
    call(unsafe { CStr::from_ptr(buffer.as_ptr().cast()) })
}
