//! The kernels that a file holds.

use std::collections::BTreeSet;

use anyhow::Result;
use cushim_elf::{Elf, Source};
use cushim_fatbin::{Entry, Fatbin, Fatbins, Kind, Ptx, Role};

use crate::constants;

#[derive(Debug, Default)]
pub struct Kernels {
    pub fatbins: Fatbins,
    /// What `nvcc -rdc` linked its cubins from. The driver links these anew if no cubin suits.
    pub relocatable: Fatbins,
    /// PTX that is in no fatbin: a file of its own, or a string.
    pub ptx: BTreeSet<Ptx>,
}

impl Kernels {
    /// `bin2c` and `incbin` put a fatbin among a program's other data. `has_embedded` says whether
    /// to look there.
    pub(super) fn of_elf(elf: &Elf, has_embedded: bool) -> Result<Kernels> {
        let mut kernels = Kernels { relocatable: Fatbins::relocatable(), ..Kernels::default() };
        if elf.has_sections() {
            for range in constants::ranges(elf, &[".nv_fatbin"])? {
                kernels.fatbins.add_section(elf.source(), range)?;
            }
            for range in constants::ranges(elf, &["__nv_relfatbin"])? {
                kernels.relocatable.add_section(elf.source(), range)?;
            }
        }
        if has_embedded {
            for range in constants::data(elf)? {
                kernels.fatbins.add_embedded(elf.source(), range)?;
            }
        }
        Ok(kernels)
    }

    pub(super) fn of_fatbin(source: &dyn Source) -> Result<Kernels> {
        let mut kernels = Kernels::default();
        kernels.fatbins.add_section(source, 0..source.size()?)?;
        Ok(kernels)
    }

    /// Adds PTX from among the file's strings, where that of an uncompressed fatbin shows too.
    pub(super) fn add_ptx(&mut self, mut found: BTreeSet<Ptx>) {
        let entries: BTreeSet<_> =
            self.fatbins.iter().flat_map(|(fatbin, _)| &fatbin.entries).collect();
        found.retain(|ptx| !entries.contains(&ptx.entry()));
        self.ptx.append(&mut found);
    }

    pub fn is_empty(&self) -> bool {
        self.ptx.is_empty()
            && with_code(&self.fatbins).next().is_none()
            && self.units().next().is_none()
    }

    /// The units of an `nvcc -rdc` build that have code, but for the device runtime.
    pub(crate) fn units(&self) -> impl Iterator<Item = &Fatbin> {
        let units = with_code(&self.relocatable).map(|(fatbin, _)| fatbin);
        units.filter(|unit| unit.role != Some(Role::DeviceRuntime))
    }

    /// The entries that stand for code.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let linked = with_code(&self.fatbins).flat_map(|(fatbin, _)| &fatbin.entries);
        let sources = self.units().flat_map(|unit| &unit.entries);
        let linked = linked.filter(|entry| entry.kind != Kind::Index);
        let sources = sources.filter(|entry| entry.kind == Kind::Ptx);
        linked.chain(sources).copied().chain(self.ptx.iter().map(|ptx| ptx.entry()))
    }
}

pub(crate) fn with_code(fatbins: &Fatbins) -> impl Iterator<Item = (&Fatbin, usize)> {
    fatbins.iter().filter(|(fatbin, _)| fatbin.has_code)
}
