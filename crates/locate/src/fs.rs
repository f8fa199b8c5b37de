//! Paths as bytes, and file access that cannot block or read without bound.

use alloc::borrow::Cow;
use alloc::vec::Vec;

use memchr::memrchr;
use rustix::buffer::spare_capacity;
use rustix::fd::OwnedFd;
use rustix::fs::OFlags;
use rustix::io::{Errno, Result, retry_on_intr};

use crate::bytes::{number, until_nul};
use crate::sys::{
    FileId, Status, current_directory, has_entry, link_target, open, read_entries, stat,
};

/// The kernel's own limit on the symbolic links in one path.
const MAX_LINKS: u32 = 40;
/// How much of a directory is read, at some 700 entries a block, and how many names are kept.
const MAX_DIRECTORY_BLOCKS: usize = 8;
const MAX_MATCHES: usize = 64;
const SMALL_READ: usize = 8192;

/// The directory that stands for `/`, with no symbolic link in it. Empty for `/` itself.
#[derive(Debug, Default)]
pub(crate) struct Root(pub(crate) Vec<u8>);

impl Root {
    /// The path at which this process finds what the host calls `path`.
    pub(crate) fn locate<'a>(&self, path: &'a [u8]) -> Cow<'a, [u8]> {
        if self.0.is_empty() { path.into() } else { self.reach([&self.0, path].concat()).into() }
    }

    /// `path`, or its target if the kernel would follow a link on the way out of the root.
    pub(crate) fn reach(&self, path: Vec<u8>) -> Vec<u8> {
        if self.0.is_empty() {
            return path;
        }
        match self.resolve(&path) {
            Ok(target) if target != path && FileId::of(&target) != FileId::of(&path) => target,
            _ => path,
        }
    }

    /// A quick way to rule out an entry `name` in `directory`. Below a root there is none.
    #[inline(always)]
    pub(crate) fn may_have(&self, directory: &[u8], name: &[u8]) -> bool {
        !self.0.is_empty() || has_entry(directory, name)
    }

    /// How to [reach](Self::reach) the file in `directory` whose name is those two parts, if there is one.
    #[inline(always)]
    pub(crate) fn file_in(
        &self,
        directory: &[u8],
        [stem, suffix]: [&[u8]; 2],
    ) -> Option<(Vec<u8>, FileId)> {
        let path = || concat(&[directory, b"/", stem, suffix]);
        if self.0.is_empty() {
            return FileId::within(directory, stem, suffix).map(|id| (path(), id));
        }
        let path = self.reach(path());
        FileId::of(&path).map(|id| (path, id))
    }

    /// The file that `path` leads to. Links to directories stay, as it takes time to find them.
    pub(crate) fn target(&self, path: &[u8]) -> Vec<u8> {
        let mut path = path.to_vec();
        if !self.0.is_empty() {
            return self.resolve(&path).unwrap_or(path);
        }
        for _ in 0..MAX_LINKS {
            let Ok(Some(target)) = link_target(&path) else { break };
            path = if target.starts_with(b"/") { target } else { join(split(&path).0, &target) };
        }
        path
    }

    /// `path` with every symbolic link followed.
    pub(crate) fn resolve(&self, path: &[u8]) -> Result<Vec<u8>> {
        let mut links_left = MAX_LINKS;
        let (path, mut at) = (absolute(path), Vec::with_capacity(128));
        let below = self.below(&path).inspect(|_| at.extend_from_slice(&self.0));
        self.walk(at, below.unwrap_or(&path), &mut links_left)
    }

    /// What the host calls `path`, if there is a root and that is below it.
    fn below<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        let root = Some(&*self.0).filter(|root| !root.is_empty())?;
        path.strip_prefix(root).filter(|rest| rest.starts_with(b"/"))
    }

    fn walk(&self, mut at: Vec<u8>, path: &[u8], links_left: &mut u32) -> Result<Vec<u8>> {
        for name in path.split(|&byte| byte == b'/') {
            match name {
                b"" | b"." => {}
                b".." => at.truncate(split(&at).0.len()),
                _ => at = self.step(at, name, links_left)?,
            }
        }
        Ok(at)
    }

    fn step(&self, mut at: Vec<u8>, name: &[u8], links_left: &mut u32) -> Result<Vec<u8>> {
        let parent = at.len();
        at.push(b'/');
        at.extend_from_slice(name);
        let Some(target) = link_target(&at)? else { return Ok(at) };
        *links_left = links_left.checked_sub(1).ok_or(Errno::LOOP)?;
        if !target.starts_with(b"/") {
            at.truncate(parent);
            return self.walk(at, &target, links_left);
        }
        // An absolute link below the root means the root's file if it has one.
        if self.below(&at).is_some()
            && let Ok(found) = self.walk(self.0.clone(), &target, links_left)
        {
            return Ok(found);
        }
        self.walk(Vec::new(), &target, links_left)
    }
}

pub(crate) fn join(directory: &[u8], name: &[u8]) -> Vec<u8> {
    concat(&[directory.strip_suffix(b"/").unwrap_or(directory), b"/", name])
}

/// It takes a third of the instructions of `[_]::concat`.
#[inline(always)]
pub(crate) fn concat(parts: &[&[u8]]) -> Vec<u8> {
    let mut whole = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
    parts.iter().for_each(|part| whole.extend_from_slice(part));
    whole
}

/// The directory and the name of `path`.
pub(crate) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match memrchr(b'/', path).and_then(|slash| path.split_at_checked(slash)) {
        Some((directory, [_, name @ ..])) => (directory, name),
        _ => (b"", path),
    }
}

/// `path` in a form that stays valid when the program changes directory.
pub(crate) fn absolute(path: &[u8]) -> Cow<'_, [u8]> {
    if path.starts_with(b"/") {
        return path.into();
    }
    let current = current_directory();
    join(current.as_deref().unwrap_or(b"."), path.strip_prefix(b"./").unwrap_or(path)).into()
}

pub(crate) fn is_directory(path: &[u8]) -> bool {
    stat(path).is_ok_and(|status| status.kind.is_dir())
}

/// A regular file, open for reading. It is never mapped: one that shrinks would raise `SIGBUS`.
pub struct File {
    descriptor: OwnedFd,
    pub size: u64,
}

impl File {
    /// `None` for any other kind of file, which is not even opened: that can block or act.
    pub fn open(path: &[u8]) -> Result<Option<File>> {
        File::open_as(path, stat(path)?)
    }

    /// The same, for one who has the file's status already.
    pub(crate) fn open_as(path: &[u8], Status { kind, size, .. }: Status) -> Result<Option<File>> {
        if !kind.is_file() {
            return Ok(None);
        }
        Ok(Some(File { descriptor: open(path, OFlags::NOCTTY)?, size }))
    }

    /// Up to `length` bytes from `offset`.
    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        // Only a large read may fail for want of memory, and to allow for that takes longer.
        let mut bytes = Vec::with_capacity(if length <= SMALL_READ { length } else { 0 });
        bytes.try_reserve_exact(length).map_err(|_| Errno::NOMEM)?;
        while bytes.len() < length {
            let at = offset.saturating_add(bytes.len() as u64);
            let read = || rustix::io::pread(&self.descriptor, spare_capacity(&mut bytes), at);
            if retry_on_intr(read)? == 0 {
                break;
            }
        }
        bytes.truncate(length);
        Ok(bytes)
    }
}

/// The names in `directory` that start with `prefix`, in no order.
pub(crate) fn list<const N: usize>(directory: &[u8], prefix: &[u8; N]) -> Vec<Vec<u8>> {
    let mut names = Vec::new();
    let Ok(descriptor) = open(directory, OFlags::DIRECTORY) else { return names };
    let mut block = Vec::<u8>::with_capacity(32 * 1024);
    for _ in 0..MAX_DIRECTORY_BLOCKS {
        read_entries(&descriptor, &mut block);
        if block.is_empty() {
            break;
        }
        // An entry has its length at offset 16 and its name at 19.
        let mut rest = &*block;
        while let Some(length @ 1..) = number(rest, 16).map(u16::from_ne_bytes)
            && let Some((entry, after)) = rest.split_at_checked(length.into())
        {
            if number(entry, 19) == Some(*prefix) && names.len() < MAX_MATCHES {
                names.extend(entry.get(19..).and_then(until_nul).map(<[u8]>::to_vec));
            }
            rest = after;
        }
    }
    names
}
