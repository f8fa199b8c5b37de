//! Finds a function in the loaded driver.
//!
//! `dlsym` takes the loader's lock and clears `dlerror`, neither of which a call to a directly
//! linked driver does. So the driver's own hash table is read, and `dlsym` is left for providers
//! of the API that this cannot answer for.

use core::ffi::{CStr, c_char, c_void};
use core::mem::MaybeUninit;
use core::ptr::{self, NonNull};

use libc::Elf64_Sym;

use crate::Address;
use crate::driver::keeping_errno;

const DT_NEEDED: i64 = 1;
const DT_STRTAB: i64 = 5;
const DT_SYMTAB: i64 = 6;
const DT_GNU_HASH: i64 = 0x6fff_fef5;
const DT_VERSYM: i64 = 0x6fff_fff0;
const DT_AUXILIARY: i64 = 0x7fff_fffd;
const DT_FILTER: i64 = 0x7fff_ffff;
const STT_FUNC: u8 = 2;
const VERSYM_HIDDEN: u16 = 0x8000;

/// A library that needs only these cannot get entry points from its dependencies.
const GLIBC: [&str; 6] = ["libc.", "libm.", "libdl.", "libpthread.", "librt.", "ld-linux"];

/// The functions of a library that stays loaded.
pub(crate) struct Exports {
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

/// The public start of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
    dynamic: *const (i64, usize),
}

impl Exports {
    /// # Safety
    ///
    /// `handle` is from `dlopen`, and is never closed.
    pub(crate) unsafe fn of(handle: NonNull<c_void>) -> Exports {
        let mut map: *const LinkMap = ptr::null();
        // SAFETY: this request writes a pointer to the library's link map, or fails and does not.
        let table = unsafe {
            libc::dlinfo(handle.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            map.as_ref().and_then(|map| HashTable::of(map))
        };
        Exports { handle, table }
    }

    pub(crate) fn find(&self, name: &CStr) -> Option<Address> {
        if let Some(table) = &self.table {
            match table.find(name) {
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
        // A provider that depends on `libcuda.so.1` may have got this very library for it.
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
    /// # Safety
    ///
    /// `map` is that of a library that stays loaded.
    unsafe fn of(map: &LinkMap) -> Option<HashTable> {
        // SAFETY: the loader has walked this same array, which ends with a zero tag.
        let entries = (0..).map(|index| unsafe { *map.dynamic.add(index) });
        let entries = entries.take_while(|&(tag, _)| tag != 0);
        let value = |wanted| entries.clone().find(|&(tag, _)| tag == wanted).map(|(_, it)| it);
        // glibc adds the bias to these in place, unless the dynamic section is read-only.
        let address = |tag| value(tag).map(|it| if it < map.bias { it + map.bias } else { it });

        // A filter's own symbols only stand for another library's.
        if value(DT_FILTER).or(value(DT_AUXILIARY)).is_some() {
            return None;
        }
        let strings = address(DT_STRTAB)? as *const c_char;
        let is_glibc = |offset| {
            // SAFETY: the loader has read this string, to load that library.
            let name = unsafe { CStr::from_ptr(strings.add(offset)) }.to_bytes();
            GLIBC.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
        };
        Some(HashTable {
            bias: map.bias,
            header: address(DT_GNU_HASH)? as *const u32,
            symbols: address(DT_SYMTAB)? as *const Elf64_Sym,
            strings,
            versions: address(DT_VERSYM).map(|it| it as *const u16),
            is_complete: entries.clone().all(|(tag, it)| tag != DT_NEEDED || is_glibc(it)),
        })
    }

    /// The definition that `dlsym` would take: the default version, if there are several.
    fn find(&self, name: &CStr) -> Option<&Elf64_Sym> {
        let step = |hash: u32, &byte: &u8| hash.wrapping_mul(33).wrapping_add(byte.into());
        let hash = name.to_bytes().iter().fold(5381, step);

        // SAFETY: these are the reads that the loader makes to look a name up in this library.
        unsafe {
            let [bucket_count, first, bloom_words, _] = *self.header.cast::<[u32; 4]>();
            let buckets = self.header.add(4 + 2 * bloom_words as usize);
            let chains = buckets.add(bucket_count as usize);
            let mut index = *buckets.add(hash.checked_rem(bucket_count)? as usize) as usize;
            while index != 0 {
                let link = *chains.add(index.checked_sub(first as usize)?);
                let symbol = &*self.symbols.add(index);
                if link | 1 == hash | 1
                    && symbol.st_shndx != 0
                    && self.versions.is_none_or(|it| *it.add(index) & VERSYM_HIDDEN == 0)
                    && CStr::from_ptr(self.strings.add(symbol.st_name as usize)) == name
                {
                    return Some(symbol);
                }
                index = if link & 1 == 0 { index + 1 } else { 0 };
            }
        }
        None
    }
}
