//! Finds a function in a loaded library, the provider of an API.
//!
//! `dlsym` takes the loader's lock and clears `dlerror`, neither of which a call to a directly
//! linked provider does. So the provider's own hash table is read, and `dlsym` is left for those
//! that this cannot answer for.

use core::ffi::{CStr, c_char, c_void};
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use libc::Elf64_Sym;

use crate::link_map::{
    DT_AUXILIARY, DT_FILTER, DT_GNU_HASH, DT_NEEDED, DT_STRTAB, DT_SYMTAB, DT_VERSYM, LinkMap,
};
use crate::{Address, gnu_hash, keeping_errno};

const STT_FUNC: u8 = 2;
const VERSYM_HIDDEN: u16 = 0x8000;

/// A library that needs only these cannot get entry points from its dependencies.
const GLIBC: [&str; 6] = ["libc.", "libm.", "libdl.", "libpthread.", "librt.", "ld-linux"];

/// The functions of a library that stays loaded.
pub struct Exports {
    handle: NonNull<c_void>,
    table: Option<HashTable>,
}

/// A library's `DT_GNU_HASH` and what it refers to.
struct HashTable {
    bias: usize,
    header: *const u32,
    symbols: *const Elf64_Sym,
    strings: *const c_char,
    versions: Option<*const u16>,
    /// Whether a name that is not here is not in a dependency either.
    is_complete: bool,
}

// SAFETY: the pointers are to tables that nobody writes to, and the loader takes a handle from any
// thread.
unsafe impl Send for Exports {}
// SAFETY: as for `Send`.
unsafe impl Sync for Exports {}

impl Exports {
    /// # Safety
    ///
    /// `handle` is from `dlopen`, and is never closed.
    pub unsafe fn of(handle: NonNull<c_void>) -> Exports {
        // SAFETY: a library whose handle is never closed stays loaded.
        let map: Option<&'static LinkMap> = unsafe { LinkMap::of(handle) };
        Exports { handle, table: map.and_then(HashTable::of) }
    }

    /// The function that `dlsym` would give, unless that is this very library's.
    pub fn find(&self, name: &CStr) -> Option<Address> {
        self.find_hashed(name, gnu_hash::hash(name.to_bytes()))
    }

    /// Like [`Self::find`], for a name whose GNU hash is known.
    #[inline]
    pub fn find_hashed(&self, name: &CStr, hash: u32) -> Option<Address> {
        if let Some(table) = &self.table {
            match table.find(name, hash) {
                Some(symbol) if symbol.st_info & 0xf == STT_FUNC => {
                    return Some(table.bias.wrapping_add(symbol.st_value as usize) as Address);
                }
                None if table.is_complete => return None,
                _ => {}
            }
        }
        keeping_errno(|| self.ask_loader(name))
    }

    #[cold]
    fn ask_loader(&self, name: &CStr) -> Option<Address> {
        // SAFETY: the handle is open and `name` is a C string.
        let address = unsafe { libc::dlsym(self.handle.as_ptr(), name.as_ptr()) };
        // SAFETY: it has no precondition. The program must not find our failure there.
        unsafe { libc::dlerror() };
        // A provider that depends on the name that this library stands in for may have got it.
        let is_ours = library_of(address) == library_of(library_of as Address);
        (!address.is_null() && !is_ours).then_some(address)
    }
}

fn library_of(address: Address) -> Option<Address> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` takes any address, and has filled `info` when it succeeds.
    unsafe { (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase) }
}

impl HashTable {
    fn of(map: &'static LinkMap) -> Option<HashTable> {
        let (mut header, mut symbols, mut strings, mut versions) = (None, None, None, None);
        for [tag, value] in map.entries() {
            match tag {
                DT_GNU_HASH => header = Some(map.address(value) as *const u32),
                DT_SYMTAB => symbols = Some(map.address(value) as *const Elf64_Sym),
                DT_STRTAB => strings = Some(map.address(value) as *const c_char),
                DT_VERSYM => versions = Some(map.address(value) as *const u16),
                // A filter's own symbols only stand for another library's.
                DT_FILTER | DT_AUXILIARY => return None,
                _ => {}
            }
        }
        let strings = strings?;
        let is_glibc = |offset: u64| {
            // SAFETY: the loader has read this string, to load that library.
            let name = unsafe { CStr::from_ptr(strings.add(offset as usize)) }.to_bytes();
            GLIBC.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
        };
        Some(HashTable {
            bias: map.bias,
            header: header?,
            symbols: symbols?,
            strings,
            versions,
            is_complete: map.entries().all(|[tag, value]| tag != DT_NEEDED || is_glibc(value)),
        })
    }

    /// The definition that `dlsym` would take: the default version, if there are several.
    #[inline]
    fn find(&self, name: &CStr, hash: u32) -> Option<&Elf64_Sym> {
        // SAFETY: these are the reads that the loader makes to look a name up in this library.
        unsafe {
            let word = |position: u64| Some(*self.header.add(position as usize));
            gnu_hash::find_hashed(hash, word, |index| {
                let index = index as usize;
                let symbol = &*self.symbols.add(index);
                let version = self.versions.map_or(0, |versions| *versions.add(index));
                let is_it = symbol.st_shndx != 0
                    && version & VERSYM_HIDDEN == 0
                    && libc::strcmp(self.strings.add(symbol.st_name as usize), name.as_ptr()) == 0;
                is_it.then_some(symbol)
            })
        }
    }
}
