//! Hides the stand-in's exports from `dlsym`, and from nothing else.
//!
//! glibc binds a reference that names no version to a library's first version, even if that is
//! hidden, whereas `dlsym` passes over a hidden version. So hiding an export is one write to the
//! table of versions. Only the copy in memory changes: a program that is linked against the file,
//! as Triton's launchers are, sees no version and so depends on none.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::{AtomicU16, Ordering};

use cushim_dispatch::gnu_hash;
use cushim_dispatch::objects::{self, Object};
use libc::{Elf64_Sym, PF_W, PF_X, PROT_EXEC, PROT_READ, PROT_WRITE};

use super::tables::Tables;

const UNVERSIONED: u16 = 1;
const FIRST_VERSION_HIDDEN: u16 = 0x8002;

/// The stand-in's own table of versions, which is writable while this lives.
pub(super) struct Visibility {
    gnu_hash: *const u32,
    symbols: *const Elf64_Sym,
    strings: *const c_char,
    versions: *mut u16,
    /// The pages that hold `versions`, and how the loader protected them.
    pages: *mut c_void,
    size: usize,
    protection: c_int,
}

impl Visibility {
    /// `None` if the library was linked without these tables, or the system refuses.
    ///
    /// # Safety
    ///
    /// No other `Visibility` is alive.
    pub(super) unsafe fn open() -> Option<Visibility> {
        objects::holder_of(Self::of as *const () as usize, Self::of)?
    }

    /// `object` is the stand-in, which is never unloaded.
    fn of(object: Object<'_>) -> Option<Visibility> {
        let tables = Tables::of(object)?;
        let segment = object.segment_of(tables.versions.addr())?;
        if tables.gnu_hash.is_null() {
            return None;
        }
        // SAFETY: it is a GNU hash table, and only its own words are asked for.
        let word = |position: u64| Some(unsafe { *tables.gnu_hash.add(position as usize) });
        let end = tables.versions.wrapping_add(gnu_hash::symbol_count(word)? as usize);

        // SAFETY: it has no precondition.
        let page_size = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
        let pages = tables.versions.map_addr(|address| address & !(page_size - 1)).cast::<c_void>();
        let size = end.addr() - pages.addr();
        let flag =
            |of_segment, of_page| if segment.p_flags & of_segment == 0 { 0 } else { of_page };
        let protection = PROT_READ | flag(PF_W, PROT_WRITE) | flag(PF_X, PROT_EXEC);
        // SAFETY: the pages are the library's own, and lose no permission.
        if unsafe { libc::mprotect(pages, size, protection | PROT_WRITE) } != 0 {
            return None;
        }
        let Tables { gnu_hash, symbols, strings, versions, .. } = tables;
        Some(Visibility { gnu_hash, symbols, strings, versions, pages, size, protection })
    }

    /// Hides each export that `is_hidden` accepts. It is given the name and the name's GNU hash.
    #[inline]
    pub(super) fn hide_where(&mut self, is_hidden: impl Fn(&CStr, u32) -> bool) {
        gnu_hash::each(self.words(), |index, hash| {
            // SAFETY: the index is from the library's own hash table.
            unsafe {
                if is_hidden(self.name(index), hash) {
                    self.version(index).store(FIRST_VERSION_HIDDEN, Ordering::Relaxed);
                }
            }
        });
    }

    /// Returns whether `name` was hidden until now.
    pub(super) fn show(&mut self, name: &CStr) -> bool {
        let before = gnu_hash::find(name.to_bytes(), self.words(), |index| {
            // SAFETY: the index is from the library's own hash table.
            let (theirs, version) = unsafe { (self.name(index), self.version(index)) };
            (theirs == name).then(|| version.swap(UNVERSIONED, Ordering::Relaxed))
        });
        before == Some(FIRST_VERSION_HIDDEN)
    }

    fn words(&self) -> impl Fn(u64) -> Option<u32> {
        // SAFETY: it is a GNU hash table, and `gnu_hash` asks only for words that it has.
        |position| Some(unsafe { *self.gnu_hash.add(position as usize) })
    }

    /// # Safety
    ///
    /// The library has a symbol of that index.
    unsafe fn name(&self, index: u32) -> &CStr {
        // SAFETY: a symbol's name is a C string in the table of strings.
        unsafe {
            CStr::from_ptr(self.strings.add((*self.symbols.add(index as usize)).st_name as usize))
        }
    }

    /// The loader may be reading it in another thread, and finds the one value or the other.
    ///
    /// # Safety
    ///
    /// The library has a symbol of that index.
    unsafe fn version(&self, index: u32) -> &AtomicU16 {
        // SAFETY: each symbol has an aligned entry, which is writable for as long as `self` lives.
        unsafe { AtomicU16::from_ptr(self.versions.add(index as usize)) }
    }
}

impl Drop for Visibility {
    fn drop(&mut self) {
        // SAFETY: the pages get the protection that the loader gave them.
        unsafe { libc::mprotect(self.pages, self.size, self.protection) };
    }
}
