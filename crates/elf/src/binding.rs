//! What the loader binds an import by: its name and its version.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use goblin::elf::dynamic::{DT_VERDEF, DT_VERNEED, DT_VERSYM};
use goblin::elf::section_header::SHN_UNDEF;
use goblin::elf::sym::{STB_LOCAL, STB_WEAK, Sym};
use goblin::elf::symver::{VER_FLG_BASE, VER_FLG_WEAK, VERSYM_HIDDEN, VERSYM_VERSION};

use crate::source::Record;
use crate::versions::WHAT;
use crate::{Elf, Result, limits};

/// The versions that a file defines or requires, by the numbers that its symbols carry.
pub type SymbolVersions = BTreeMap<u16, SymbolVersion>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SymbolVersion {
    pub name: String,
    /// The library that it is required of. `None` if the file defines it.
    pub library: Option<OsString>,
    /// The file loads even if that library lacks the version.
    pub weak: bool,
}

/// A dynamic symbol that the file defines.
#[derive(Clone, Copy, Debug)]
pub struct Export<'a> {
    pub name: &'a [u8],
    pub address: u64,
    /// A key of [`SymbolVersions`], unless the symbol has no version.
    pub version: u16,
    /// Whether it serves only those who ask for that version.
    pub hidden: bool,
}

/// A dynamic symbol that the file leaves undefined.
#[derive(Clone, Copy, Debug)]
pub struct Reference<'a> {
    pub name: &'a [u8],
    /// A key of [`SymbolVersions`], unless the symbol has no version.
    pub version: u16,
    pub weak: bool,
}

/// A symbol, before its name is read.
struct Unnamed {
    name: u32,
    version: u16,
    weak: bool,
    address: u64,
}

impl Elf<'_> {
    pub fn symbol_versions(&self) -> Result<SymbolVersions> {
        let mut versions = SymbolVersions::new();
        let (mut strings, mut text_size, mut records) = (self.strings(), 0, 0);
        let mut text = |index| -> Result<OsString> {
            let bytes = strings.get(index)?;
            text_size = limits::IMPORT_TEXT.check(text_size + bytes.len() as u64)?;
            Ok(OsStr::from_bytes(bytes).into())
        };
        if let Some(address) = self.tag(DT_VERNEED) {
            let start = self.file_range(address, 0, WHAT)?.start;
            for (offset, [_, file, aux, _]) in self.chain(start, &mut records)? {
                for (_, [_, fields, name, _]) in self.chain(offset + aux, &mut records)? {
                    let (flags, number) = (fields as u16, (fields >> 16) as u16);
                    let version = SymbolVersion {
                        name: text(name)?.to_string_lossy().into_owned(),
                        library: Some(text(file)?),
                        weak: flags & VER_FLG_WEAK != 0,
                    };
                    versions.insert(number & VERSYM_VERSION, version);
                }
            }
        }
        if let Some(address) = self.tag(DT_VERDEF) {
            let start = self.file_range(address, 0, WHAT)?.start;
            for (offset, [head, number, _, aux, _]) in self.chain(start, &mut records)? {
                // The first definition names the file, and symbols that carry it have no version.
                if (head >> 16) as u16 & VER_FLG_BASE != 0 {
                    continue;
                }
                let [name] = self.reader.words(offset + aux, WHAT)?;
                let name = text(name.into())?.to_string_lossy().into_owned();
                let version = SymbolVersion { name, library: None, weak: false };
                versions.insert(number as u16 & VERSYM_VERSION, version);
            }
        }
        Ok(versions)
    }

    /// Shows `visit` each export, in no particular order.
    pub fn each_export(&self, mut visit: impl FnMut(Export)) -> Result<()> {
        let is_export =
            |symbol: &Sym| symbol.st_shndx != SHN_UNDEF as usize && symbol.st_bind() != STB_LOCAL;
        self.each_named(is_export, |name, symbol| {
            visit(Export {
                name,
                address: symbol.address,
                version: symbol.version & VERSYM_VERSION,
                hidden: symbol.version & VERSYM_HIDDEN != 0,
            });
        })
    }

    /// Shows `visit` each import, in no particular order.
    pub fn each_reference(&self, mut visit: impl FnMut(Reference)) -> Result<()> {
        self.each_named(
            |symbol| symbol.st_shndx == SHN_UNDEF as usize,
            |name, symbol| {
                let version = symbol.version & VERSYM_VERSION;
                visit(Reference { name, version, weak: symbol.weak });
            },
        )
    }

    fn each_named(
        &self,
        wanted: impl Fn(&Sym) -> bool,
        mut visit: impl FnMut(&[u8], &Unnamed),
    ) -> Result<()> {
        let numbers = self.version_numbers()?;
        let mut numbers = numbers.as_chunks().0.iter().map(|number| u16::from_le_bytes(*number));
        let mut symbols = Vec::new();
        self.each_symbol(|symbol| {
            let version = numbers.next().unwrap_or(0);
            if symbol.st_name != 0 && wanted(&symbol) {
                let (name, weak) = (symbol.st_name as u32, symbol.st_bind() == STB_WEAK);
                symbols.push(Unnamed { name, version, weak, address: symbol.st_value });
            }
            Ok(())
        })?;
        // In this order the names take one pass over their table.
        symbols.sort_unstable_by_key(|symbol| symbol.name);

        // Names may share their tails, but a file must not have one read over and over.
        let most = limits::IMPORT_TEXT.most + 4 * (self.dynstr.end - self.dynstr.start);
        let limit = limits::Limit { most, what: "bytes of symbols' names" };
        let (mut strings, mut total) = (self.strings(), 0);
        for symbol in &symbols {
            let name = strings.get(symbol.name.into())?;
            total = limit.check(total + name.len() as u64)?;
            visit(name, symbol);
        }
        Ok(())
    }

    /// Two bytes for each symbol, or nothing if the file has no versions.
    fn version_numbers(&self) -> Result<Vec<u8>> {
        let Some(address) = self.tag(DT_VERSYM) else { return Ok(Vec::new()) };
        let table = self.symbol_table()?;
        let size = 2 * (table.end - table.start) / <Sym as Record>::size();
        self.reader.bytes(self.file_range(address, size, WHAT)?.start, size, WHAT)
    }
}
