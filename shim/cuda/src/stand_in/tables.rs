//! The symbols and the string literals of a loaded object.

use core::ffi::{CStr, c_char};
use core::marker::PhantomData;
use core::ops::Range;
use core::{ptr, slice};

use cushim_dispatch::link_map::{DT_GNU_HASH, DT_HASH, DT_STRSZ, DT_STRTAB, DT_SYMTAB, DT_VERSYM};
use cushim_dispatch::objects::Object;
use libc::{Elf64_Sym, PF_R, PF_W, PF_X, PT_LOAD};

/// Where an object's dynamic symbols are. A table that it lacks is null.
pub(super) struct Tables<'a> {
    pub(super) gnu_hash: *const u32,
    old_hash: *const u32,
    pub(super) symbols: *const Elf64_Sym,
    pub(super) strings: *const c_char,
    strings_size: usize,
    pub(super) versions: *mut u16,
    object: PhantomData<&'a ()>,
}

impl<'a> Tables<'a> {
    pub(super) fn of(object: Object<'a>) -> Option<Tables<'a>> {
        let dynamic = object.dynamic()?;
        let mut tables = Tables {
            gnu_hash: ptr::null(),
            old_hash: ptr::null(),
            symbols: ptr::null(),
            strings: ptr::null(),
            strings_size: 0,
            versions: ptr::null_mut(),
            object: PhantomData,
        };
        for [tag, value] in dynamic.entries() {
            let address = dynamic.address(value);
            match tag {
                DT_GNU_HASH => tables.gnu_hash = address as _,
                DT_HASH => tables.old_hash = address as _,
                DT_SYMTAB => tables.symbols = address as _,
                DT_STRTAB => tables.strings = address as _,
                DT_STRSZ => tables.strings_size = value as usize,
                DT_VERSYM => tables.versions = address as _,
                _ => {}
            }
        }
        (!tables.symbols.is_null() && !tables.strings.is_null()).then_some(tables)
    }

    pub(super) fn imports(&self, name: &CStr) -> bool {
        // The second word of a GNU table counts the symbols that it leaves out, which are the
        // imports. That of an old table counts them all.
        let table = if self.gnu_hash.is_null() { self.old_hash } else { self.gnu_hash };
        if table.is_null() {
            return false;
        }
        // SAFETY: either table has a second word, and the object has at least that many symbols.
        let symbols = unsafe { slice::from_raw_parts(self.symbols, *table.add(1) as usize) };
        symbols.iter().filter(|symbol| symbol.st_shndx == 0).any(|symbol| {
            // SAFETY: a symbol's name is a C string in the object's table of strings.
            unsafe {
                let theirs = self.strings.add(symbol.st_name as usize);
                *theirs == *name.as_ptr() && libc::strcmp(theirs, name.as_ptr()) == 0
            }
        })
    }
}

/// Where an object's string literals are. The names of its imports and exports are left out.
pub(super) fn constants(object: Object<'_>) -> impl Iterator<Item = &[u8]> {
    let with = move |flags| {
        let segments = object.segments(PT_LOAD);
        segments.filter(move |segment| segment.p_flags & (PF_R | PF_W | PF_X) == flags)
    };
    // Some linkers put constants with the code, and others give their own tables a segment.
    let count = with(PF_R).count();
    let segments = with(if count == 0 { PF_R | PF_X } else { PF_R });
    let segments = segments.filter(move |segment| count < 2 || segment.p_offset != 0);

    let names = Tables::of(object)
        .map_or(0..0, |tables| tables.strings.addr()..tables.strings.addr() + tables.strings_size);
    let parts = segments.flat_map(move |segment| {
        let Range { start, end } = object.range(segment);
        [start..end.min(names.start), start.max(names.end)..end]
    });
    parts.filter(|part| !part.is_empty()).map(|part| {
        // SAFETY: the part is within a segment that is mapped for reading, and not for writing.
        unsafe { slice::from_raw_parts(part.start as *const u8, part.len()) }
    })
}
