//! The program and its libraries, as they lie in memory.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::marker::PhantomData;
use core::ops::{ControlFlow, Range};
use core::{ptr, slice};

use cushim_dispatch::link_map::{DT_GNU_HASH, DT_HASH, DT_STRSZ, DT_STRTAB, DT_SYMTAB, DT_VERSYM};
use libc::{Elf64_Phdr, Elf64_Sym, PF_R, PF_W, PF_X, PT_DYNAMIC, PT_LOAD};

/// An object that stays loaded for `'a`.
pub(super) struct Object<'a> {
    pub(super) is_program: bool,
    /// How many objects the process has ever loaded.
    pub(super) loads: u64,
    info: &'a libc::dl_phdr_info,
}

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

type Visit<'a> = &'a mut dyn FnMut(&Object<'_>) -> ControlFlow<()>;

/// Shows `visit` each object, in the order in which they were loaded.
///
/// It must not allocate. The loader holds a lock here that `fork` does not reset, and a thread that
/// waits for `malloc` while another forks would leave it held in the child.
pub(super) fn each(mut visit: impl FnMut(&Object<'_>) -> ControlFlow<()>) {
    unsafe extern "C" fn call(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes an object, with a name, that stays loaded during this call.
        // `visit` is what `each` passed.
        let (info, name, visit) =
            unsafe { (&*info, *(*info).dlpi_name, &mut *visit.cast::<Visit<'_>>()) };
        visit(&Object { is_program: name == 0, loads: info.dlpi_adds, info }).is_break().into()
    }
    let mut visit: Visit<'_> = &mut visit;
    // SAFETY: `call` takes its last argument for what is passed here.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

impl<'a> Object<'a> {
    pub(super) fn path(&self) -> &'a [u8] {
        // SAFETY: the loader keeps the name, a C string, for as long as the object.
        unsafe { CStr::from_ptr(self.info.dlpi_name) }.to_bytes()
    }

    /// The loaded segment that holds `address`.
    pub(super) fn segment_of(&self, address: usize) -> Option<&'a Elf64_Phdr> {
        self.segments(PT_LOAD).find(|segment| self.range(segment).contains(&address))
    }

    pub(super) fn tables(&self) -> Option<Tables<'a>> {
        let bias = self.info.dlpi_addr as usize;
        let mut entry = self.range(self.segments(PT_DYNAMIC).next()?).start as *const [u64; 2];
        let mut tables = Tables {
            gnu_hash: ptr::null(),
            old_hash: ptr::null(),
            symbols: ptr::null(),
            strings: ptr::null(),
            strings_size: 0,
            versions: ptr::null_mut(),
            object: PhantomData,
        };
        loop {
            // SAFETY: the loader has walked this same array, which ends with a zero tag.
            let [tag, value] = unsafe { *entry };
            let value = value as usize;
            // glibc adds the bias in place, unless the dynamic section is read-only.
            let address = if value < bias { value + bias } else { value };
            match tag {
                0 => break,
                DT_GNU_HASH => tables.gnu_hash = address as _,
                DT_HASH => tables.old_hash = address as _,
                DT_SYMTAB => tables.symbols = address as _,
                DT_STRTAB => tables.strings = address as _,
                DT_STRSZ => tables.strings_size = value,
                DT_VERSYM => tables.versions = address as _,
                _ => {}
            }
            entry = entry.wrapping_add(1);
        }
        (!tables.symbols.is_null() && !tables.strings.is_null()).then_some(tables)
    }

    /// Where its string literals are. The names of its imports and exports are left out.
    pub(super) fn constants(&self) -> impl Iterator<Item = &'a [u8]> {
        let with = |flags| {
            let segments = self.segments(PT_LOAD);
            segments.filter(move |segment| segment.p_flags & (PF_R | PF_W | PF_X) == flags)
        };
        // Some linkers put constants with the code, and others give their own tables a segment.
        let count = with(PF_R).count();
        let segments = with(if count == 0 { PF_R | PF_X } else { PF_R });
        let segments = segments.filter(move |segment| count < 2 || segment.p_offset != 0);

        let names = self.tables().map_or(0..0, |tables| {
            tables.strings.addr()..tables.strings.addr() + tables.strings_size
        });
        let parts = segments.flat_map(move |segment| {
            let Range { start, end } = self.range(segment);
            [start..end.min(names.start), start.max(names.end)..end]
        });
        parts.filter(|part| !part.is_empty()).map(|part| {
            // SAFETY: the part is within a segment that is mapped for reading, and not for writing.
            unsafe { slice::from_raw_parts(part.start as *const u8, part.len()) }
        })
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &'a Elf64_Phdr> + use<'a> {
        // SAFETY: the loader keeps that many program headers for as long as the object.
        let all =
            unsafe { slice::from_raw_parts(self.info.dlpi_phdr, self.info.dlpi_phnum.into()) };
        all.iter().filter(move |segment| segment.p_type == kind)
    }

    fn range(&self, segment: &Elf64_Phdr) -> Range<usize> {
        let start = self.info.dlpi_addr.wrapping_add(segment.p_vaddr) as usize;
        start..start + segment.p_filesz as usize
    }
}

impl Tables<'_> {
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
