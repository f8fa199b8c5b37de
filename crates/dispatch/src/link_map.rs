//! The loader's record of an object, and the tags of the dynamic section that it points to.

use core::ffi::{CStr, c_char, c_void};
use core::ptr::{self, NonNull};

pub const DT_NEEDED: u64 = 1;
pub const DT_HASH: u64 = 4;
pub const DT_STRTAB: u64 = 5;
pub const DT_SYMTAB: u64 = 6;
pub const DT_RELA: u64 = 7;
pub const DT_STRSZ: u64 = 10;
pub const DT_SYMENT: u64 = 11;
pub const DT_SONAME: u64 = 14;
pub const DT_RPATH: u64 = 15;
pub const DT_JMPREL: u64 = 23;
pub const DT_RUNPATH: u64 = 29;
pub const DT_GNU_HASH: u64 = 0x6fff_fef5;
pub const DT_VERSYM: u64 = 0x6fff_fff0;
pub const DT_AUXILIARY: u64 = 0x7fff_fffd;
pub const DT_FILTER: u64 = 0x7fff_ffff;

/// The public start of glibc's `struct link_map`. Only the loader makes these.
#[repr(C)]
#[non_exhaustive]
pub struct LinkMap {
    /// What was added to the file's addresses.
    pub bias: usize,
    pub name: *const c_char,
    dynamic: *const [u64; 2],
    /// It changes, under the loader's lock, as objects come and go.
    pub next: Option<NonNull<LinkMap>>,
}

impl LinkMap {
    /// # Safety
    ///
    /// `handle` is from `dlopen`, and its object stays loaded for `'a`.
    pub unsafe fn of<'a>(handle: NonNull<c_void>) -> Option<&'a LinkMap> {
        let mut map: *const LinkMap = ptr::null();
        // SAFETY: this request writes a pointer to the object's link map, or fails and does not.
        unsafe {
            libc::dlinfo(handle.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            map.as_ref()
        }
    }

    /// The tags and values of the dynamic section.
    pub fn entries(&self) -> impl Iterator<Item = [u64; 2]> + Clone {
        // SAFETY: the loader has walked this same array, which ends with a zero tag.
        let entries = (0..).map(|index| unsafe { *self.dynamic.add(index) });
        entries.take_while(|&[tag, _]| tag != 0)
    }

    pub fn path(&self) -> &CStr {
        // SAFETY: the loader keeps the name, a C string, for as long as the object.
        unsafe { CStr::from_ptr(self.name) }
    }

    pub fn soname(&self) -> Option<&CStr> {
        let value = |wanted| self.entries().find(|&[tag, _]| tag == wanted).map(|[_, value]| value);
        let name = self.address(value(DT_STRTAB)?) + value(DT_SONAME)? as usize;
        // SAFETY: the loader has read this string, which is in the object's table of strings.
        Some(unsafe { CStr::from_ptr(name as *const c_char) })
    }

    /// Where the table is that an entry such as `DT_STRTAB` has this value for.
    pub fn address(&self, value: u64) -> usize {
        // glibc adds the bias in place, unless the dynamic section is read-only.
        let value = value as usize;
        if value < self.bias { value + self.bias } else { value }
    }
}
