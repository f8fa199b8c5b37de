//! The strings that the symbol version tables refer to.

use goblin::elf::dynamic::{DT_VERDEF, DT_VERNEED};

use crate::{Elf, Result, limits};

pub(crate) const WHAT: &str = "a symbol version table";

#[derive(Default)]
pub(crate) struct Versions {
    /// The names of versions, as indexes into the string table.
    pub(crate) names: Vec<u64>,
    /// The libraries that versions are required of.
    pub(crate) files: Vec<RequiredFile>,
}

pub(crate) struct RequiredFile {
    /// Where in the file the `vn_file` field is.
    pub(crate) field: u64,
    pub(crate) name: u64,
}

impl Elf<'_> {
    pub(crate) fn versions(&self) -> Result<Versions> {
        let mut versions = Versions::default();
        // Counted over all chains, which in a damaged file can share their tails.
        let mut total = 0;
        if let Some(address) = self.tag(DT_VERNEED) {
            let start = self.file_range(address, 0, WHAT)?.start;
            for (offset, [_, file, aux, _]) in self.chain(start, &mut total)? {
                versions.files.push(RequiredFile { field: offset + 4, name: file });
                let names = self.chain(offset + aux, &mut total)?;
                versions.names.extend(names.iter().map(|(_, [_, _, name, _])| name));
            }
        }
        if let Some(address) = self.tag(DT_VERDEF) {
            let start = self.file_range(address, 0, WHAT)?.start;
            for (offset, [_, _, _, aux, _]) in self.chain(start, &mut total)? {
                let names = self.chain(offset + aux, &mut total)?;
                versions.names.extend(names.iter().map(|(_, [name, _])| name));
            }
        }
        Ok(versions)
    }

    /// A list of records of `N` words, the last of which is the distance to the next record.
    /// The loader, too, follows these links and ignores the counts.
    pub(crate) fn chain<const N: usize>(
        &self,
        mut offset: u64,
        total: &mut u64,
    ) -> Result<Vec<(u64, [u64; N])>> {
        let mut records = Vec::new();
        loop {
            *total = limits::VERSIONS.check(*total + 1)?;
            let words = self.reader.words::<N>(offset, WHAT)?.map(u64::from);
            records.push((offset, words));
            match words[N - 1] {
                0 => return Ok(records),
                distance => offset += distance,
            }
        }
    }
}
