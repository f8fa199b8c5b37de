//! The dynamic symbol table.

use std::ops::Range;

use goblin::elf::dynamic::*;
use goblin::elf::section_header::{SHN_UNDEF, SHT_DYNSYM};
use goblin::elf::sym::{STB_WEAK, Sym};

use crate::error::malformed;
use crate::source::Record;
use crate::{Elf, Result, limits};

const SYMBOL_TABLE: &str = "the dynamic symbol table";

/// A dynamic symbol that another file must define.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    pub name: String,
    /// The file loads even if nothing defines the symbol.
    pub weak: bool,
}

impl Elf<'_> {
    /// The undefined dynamic symbols whose names are `wanted`, sorted by name.
    pub fn imports(&self, mut wanted: impl FnMut(&str) -> bool) -> Result<Vec<Import>> {
        let mut undefined = Vec::new();
        self.each_symbol(|symbol| {
            if symbol.st_shndx == SHN_UNDEF as usize && symbol.st_name != 0 {
                undefined.push((symbol.st_name as u32, symbol.st_bind() == STB_WEAK));
            }
            limits::IMPORTS.check(undefined.len() as u64).map(drop)
        })?;
        // In this order the names take one pass over their table.
        undefined.sort_unstable();
        undefined.dedup_by_key(|(index, _)| *index);

        let mut strings = self.strings();
        let mut imports = Vec::new();
        let mut total = 0;
        for (index, weak) in undefined {
            let name = String::from_utf8_lossy(strings.get(index.into())?);
            total = limits::IMPORT_TEXT.check(total + name.len() as u64)?;
            if wanted(&name) {
                imports.push(Import { name: name.into_owned(), weak });
            }
        }
        imports.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(imports)
    }

    pub(crate) fn each_symbol(&self, visit: impl FnMut(Sym) -> Result<()>) -> Result<()> {
        let table = self.symbol_table()?;
        let count = (table.end - table.start) / <Sym as Record>::size();
        self.reader.each_record(table.start, count, SYMBOL_TABLE, visit)
    }

    /// Where the table is in the file.
    pub(crate) fn symbol_table(&self) -> Result<Range<u64>> {
        let Some(address) = self.tag(DT_SYMTAB) else { return Ok(0..0) };
        self.file_range(address, self.symbol_count()? * <Sym as Record>::size(), SYMBOL_TABLE)
    }

    /// No dynamic entry gives this number. Without section headers it follows from the tables
    /// that refer to symbols.
    fn symbol_count(&self) -> Result<u64> {
        let section = self.sections.iter().find(|section| {
            section.sh_type == SHT_DYNSYM && Some(section.sh_addr) == self.tag(DT_SYMTAB)
        });
        let count = if let Some(section) = section {
            section.sh_size / <Sym as Record>::size()
        } else if let Some(hash) = self.sysv_hash()? {
            hash.symbols
        } else {
            self.gnu_hash()?.map_or(0, |hash| hash.symbols).max(self.relocated_symbols()?)
        };
        limits::SYMBOLS.check(count)
    }

    pub(crate) fn hash_tables(&self) -> Result<impl Iterator<Item = Range<u64>>> {
        Ok(self.sysv_hash()?.into_iter().chain(self.gnu_hash()?).map(|table| table.range))
    }

    fn sysv_hash(&self) -> Result<Option<HashTable>> {
        const WHAT: &str = "the hash table";
        let Some(address) = self.tag(DT_HASH) else { return Ok(None) };
        let start = self.file_range(address, 8, WHAT)?.start;
        let [buckets, symbols] = self.reader.words(start, WHAT)?.map(u64::from);
        let range = self.file_range(address, 4 * (2 + buckets + symbols), WHAT)?;
        Ok(Some(HashTable { range, symbols }))
    }

    fn gnu_hash(&self) -> Result<Option<HashTable>> {
        const WHAT: &str = "the GNU hash table";
        let Some(address) = self.tag(DT_GNU_HASH) else { return Ok(None) };
        let start = self.file_range(address, 16, WHAT)?.start;
        let [buckets, first, bloom, _] = self.reader.words(start, WHAT)?.map(u64::from);
        let buckets_start = start + 16 + 8 * bloom;
        let chains_start = buckets_start + 4 * limits::SYMBOLS.check(buckets)?;

        let mut last_chain = 0;
        self.reader.each_entry(buckets_start, (buckets, 4), WHAT, |bucket| {
            last_chain = last_chain.max(word_at(bucket, 0));
            Ok(())
        })?;
        let mut symbols = first;
        if last_chain != 0 {
            // The low bit marks the end of a chain, and the last chain ends with the last symbol.
            let skipped = last_chain.checked_sub(first);
            let skipped = skipped.ok_or_else(|| malformed("a hash chain is outside its table"))?;
            let mut length = 1;
            while self.reader.words::<1>(chains_start + 4 * (skipped + length - 1), WHAT)?[0] & 1
                == 0
            {
                length = limits::HASH_CHAIN.check(length + 1)?;
            }
            symbols = last_chain + length;
        }
        let range = self.file_range(address, chains_start + 4 * (symbols - first) - start, WHAT)?;
        Ok(Some(HashTable { range, symbols }))
    }

    /// One more than the highest symbol that a relocation names. GNU hash tables leave imports out.
    fn relocated_symbols(&self) -> Result<u64> {
        const WHAT: &str = "a relocation table";
        const RELA_SIZE: u64 = 24;
        const SYMBOL_FIELD: usize = 12;
        let mut symbols = 0;
        for (address, size) in [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)] {
            let (Some(address), Some(size @ 1..)) = (self.tag(address), self.tag(size)) else {
                continue;
            };
            let count = limits::RELOCATIONS.check(size / RELA_SIZE)?;
            let table = self.file_range(address, size, WHAT)?;
            self.reader.each_entry(table.start, (count, RELA_SIZE), WHAT, |relocation| {
                symbols = symbols.max(word_at(relocation, SYMBOL_FIELD) + 1);
                Ok(())
            })?;
        }
        Ok(symbols)
    }
}

struct HashTable {
    range: Range<u64>,
    /// One more than the highest symbol that the table covers.
    symbols: u64,
}

fn word_at(entry: &[u8], offset: usize) -> u64 {
    u32::from_le_bytes(entry[offset..].as_chunks().0[0]).into()
}
