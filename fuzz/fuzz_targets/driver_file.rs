//! A candidate's file: its headers, hash tables, dependencies and note.

#![no_main]

use std::borrow::Cow;

use cushim_locate::elf::{Image, Library};
use cushim_locate::note::Note;

struct File<'a>(&'a [u8]);

impl Image for File<'_> {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn fetch(&self, offset: u64, _: u64, length: usize) -> Option<Cow<'_, [u8]>> {
        // The real file allocates this much before it reads.
        assert!(length <= 64 * 1024);
        let rest = self.0.get(usize::try_from(offset).ok()?..)?;
        Some(rest[..length.min(rest.len())].into())
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(library) = Library::parse(&File(bytes)) {
        _ = library.identify();
        let says_something = |note: Note| note.offers.is_some() || note.own_branch().is_some();
        assert!(library.note().is_none_or(says_something));
        library.each_needed(|_| {});
    }
});
